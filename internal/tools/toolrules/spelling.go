package toolrules

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/spelling"
	"github.com/sandboxd/sandboxd/internal/base/urlpath"
	"github.com/sandboxd/sandboxd/policies"
)

// checkSpelling finds comparisons with a constant that no request has.
func (l *linter) checkSpelling() {
	l.eachComparison(func(c comparison, _ leaning) {
		if text, ok := c.text(); ok && c.name == "resource.path" {
			l.paths = append(l.paths, text)
		}
	})
	l.eachComparison(func(c comparison, lean leaning) {
		hint := l.respell(c)
		if hint == "" {
			return
		}
		// An approval's exceptions narrow what it permits.
		if l.approval {
			lean = restricts
		}
		l.neverMatches(lean, fmt.Sprintf("%s will not match %.200s as meant", c.name, c.constant()), hint)
	})
}

func (c comparison) constant() string {
	if text, ok := c.text(); ok {
		return fmt.Sprintf("%q", text)
	}
	return string(c.value.MarshalCedar())
}

// respell returns how to mend a comparison, or "" if it may match.
func (l *linter) respell(c comparison) (hint string) {
	text, isText := c.text()
	switch c.name {
	case "resource":
		return l.respellResource(c)
	case "action", "principal":
		if isText && c.value != nil {
			return fmt.Sprintf("write %s::%.80q", map[string]string{"action": "Action", "principal": agentType}[c.name], text)
		}
	case "resource.port", "context.uid", "context.hour", "context.minute":
		if isText {
			return "it is a number; compare it with one, without quotes"
		}
	case "resource.method", "resource.host", "resource.path", "resource.query", "resource.binary", "resource.name", "resource.server",
		"resource.capabilities", "resource.argv", "context.weekday", "context.phase", "context.user", "context.groups":
		if !isText {
			return "it holds text; compare it with a string"
		}
		return l.respellText(c, text)
	}
	return ""
}

func (l *linter) respellResource(c comparison) string {
	uid, isEntity := c.value.(cedar.EntityUID)
	kind, typed := map[cedar.EntityType]Kind{programType: Exec, toolType: Call, requestType: HTTP}[uid.Type]
	switch {
	case !isEntity:
		return "compare one of its attributes, such as resource.name or resource.path"
	case uid.Type == serverType && !c.member:
		return fmt.Sprintf("write resource in Server::%.80q", string(uid.ID))
	case typed && !slices.Contains(l.kinds(), kind):
		return fmt.Sprintf("a %s is the resource of Action::%q", uid.Type, kind)
	case uid.Type == programType && strings.Contains(string(uid.ID), "*"):
		return fmt.Sprintf("write resource.binary like %.200q", string(uid.ID))
	case uid.Type == programType:
		return respellBinary(string(uid.ID))
	case uid.Type == toolType && strings.Contains(string(uid.ID), "*"):
		return fmt.Sprintf("write resource.name like %.200q", string(uid.ID))
	case uid.Type == requestType && !regexp.MustCompile(`^[^/]+:\d+/`).MatchString(string(uid.ID)):
		return "compare resource.host and resource.path"
	}
	return ""
}

func (l *linter) respellText(c comparison, text string) string {
	exact := c.value != nil || !strings.Contains(text, "*")
	switch c.name {
	case "resource.argv":
		return ""
	case "resource.capabilities":
		return oneOf(text, policies.FilesystemRead, policies.FilesystemWrite, policies.NetworkRead, policies.NetworkWrite, policies.Shell)
	}
	if c.value != nil && strings.Contains(text, "*") {
		return fmt.Sprintf("* is a wildcard only after like: write %s like %.200q", c.name, text)
	}
	switch {
	case c.name == "resource.method":
		return respellMethod(text)
	case c.name == "resource.host":
		return respellHost(text, exact)
	case c.name == "resource.path":
		return l.respellPath(text, exact)
	case c.name == "resource.query" && strings.HasPrefix(strings.TrimLeft(text, "*"), "?"):
		return fmt.Sprintf("a query is given without its ?: write %.200q", strings.Replace(text, "?", "", 1))
	case c.name == "resource.binary" && !strings.HasPrefix(text, "*"):
		return respellBinary(text)
	case c.name == "resource.name" && strings.HasPrefix(text, "/"):
		return fmt.Sprintf("a name has no directory: write %.200q, or compare resource.binary", path.Base(text))
	case c.name == "resource.server" && exact:
		return l.respellServer(text)
	case c.name == "context.weekday" && exact:
		return oneOf(text, "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
	case c.name == "context.phase" && exact:
		return oneOf(text, "call", "list")
	}
	return ""
}

func oneOf[T ~string](text string, valid ...T) string {
	if slices.Contains(valid, T(text)) {
		return ""
	}
	return fmt.Sprintf("write one of %q", valid)
}

// respellServer lets a name that is unlike any listed one pass.
func (l *linter) respellServer(name string) string {
	var listed []string
	for _, server := range l.policy.Servers {
		listed = append(listed, server.Name)
	}
	if meant := spelling.Meant(name, listed); meant != "" {
		return fmt.Sprintf("write %q, or list this one in tool_policy.servers", meant)
	}
	return ""
}

func respellBinary(text string) string {
	switch {
	case path.IsAbs(text):
		return ""
	case strings.Contains(text, "/"):
		return "write the program's absolute path; ~ and variables are not expanded"
	}
	return fmt.Sprintf("write the program's absolute path, or compare resource.name with %.200q", text)
}

func respellMethod(text string) string {
	upper := strings.ToUpper(text)
	switch meant := spelling.Method(upper); {
	case strings.ContainsAny(text, " ,|/"):
		return `name one method; for several, write ["PUT", "POST"].contains(resource.method)`
	case meant != "" && !strings.Contains(text, "*"):
		return fmt.Sprintf("write %q", meant)
	case upper != text:
		return fmt.Sprintf("write %.80q", upper)
	}
	return ""
}

func respellHost(text string, exact bool) string {
	host := strings.ToLower(text)
	if _, err := glob.CanonicalHost(host); err != nil && strings.ContainsAny(host, ":/") && !strings.Contains(host, "::") {
		if !strings.Contains(host, "://") {
			host = "//" + host
		}
		address, err := url.Parse(host)
		if err != nil {
			return "write the host alone; resource.port and resource.path have the rest"
		}
		host = address.Hostname()
	}
	if exact {
		canonical, err := glob.CanonicalHost(host)
		if err != nil {
			return "it is not a host, because " + err.Error()
		}
		host = canonical
	}
	host = strings.TrimSuffix(host, ".")
	if host == text {
		return ""
	}
	return fmt.Sprintf("write %.200q", host)
}

func (l *linter) respellPath(text string, exact bool) string {
	placeholder := regexp.MustCompile(`\{[^/,]*\}|<[^/]*>|(/):\w+`)
	switch {
	case !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*"):
		return "a path starts with /, and has no host"
	case placeholder.MatchString(text):
		return fmt.Sprintf("write resource.path like %.200q", placeholder.ReplaceAllString(text, "$1*"))
	case strings.ContainsAny(text, "?[{"):
		return "the only wildcard is *, and the query is in resource.query"
	case exact && text != "/" && strings.HasSuffix(text, "/") && !l.meansThisPathAlone(text):
		return fmt.Sprintf("for what lies beneath it, write resource.path like %.200q; for this path alone, write [%.200q, %.200q].contains(resource.path)",
			text+"*", strings.TrimSuffix(text, "/"), text)
	}
	rooted := "/" + strings.TrimPrefix(text, "/")
	// An error may come from a wildcard within an escape, which can match.
	switch canonical, _, err := urlpath.Canonical(rooted); {
	case err != nil && exact:
		return err.Error()
	case err == nil && canonical != rooted:
		return fmt.Sprintf("write %.200q, the form in which requests are judged", canonical[len(rooted)-len(text):])
	}
	return ""
}

// meansThisPathAlone reports whether the rule shows that its author did not take "/a/" for a prefix.
func (l *linter) meansThisPathAlone(slashed string) bool {
	return slices.Contains(l.paths, strings.TrimSuffix(slashed, "/")) || slices.Contains(l.paths, slashed+"*")
}

// CheckTools refuses a restriction on a near miss of one of the policy's named
// tools. Any other name, and any in a rule that names a server, may be a server's.
func (r *Rules) CheckTools(tools []policies.Tool) error {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	var problems policies.Problems
	for _, each := range r.all {
		servers, restricted := each.named(restricts)
		if each.guardrail || servers != nil {
			continue
		}
		for _, name := range restricted {
			if meant := spelling.Meant(name, names); meant != "" {
				problems = append(problems, each.problem(fmt.Sprintf("no tool is called %.200q", name),
					fmt.Sprintf("write %q, or name the server whose tool it is", meant)))
			}
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}
