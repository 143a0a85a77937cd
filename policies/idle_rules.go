package policies

// This file finds endpoint rules that are written in some other product's
// notation, or that for another reason cannot match what their author meant.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

const (
	letters        = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	nameCharacters = letters + "0123456789_"
)

// mistake is what is wrong with a pattern. The zero value is none.
type mistake struct{ message, hint string }

func (m mistake) reportAt(d *decoder, at position) {
	if m.message != "" {
		d.fail(at, m.message, m.hint)
	}
}

// foreignPattern finds negation and placeholders, which a glob takes literally.
func foreignPattern(pattern string) mistake {
	if rest, negated := strings.CutPrefix(pattern, "!"); negated {
		return mistake{fmt.Sprintf("%.200q does not mean \"anything but\"", pattern),
			fmt.Sprintf(`list what is allowed, or put %.200q in deny_rules; a literal ! is \!`, rest)}
	}
	if mended := withoutPlaceholders(pattern); mended != pattern {
		return mistake{fmt.Sprintf("%.200q has a placeholder, which would match only its own name", pattern), fmt.Sprintf("write %.200q", mended)}
	}
	return mistake{}
}

// withoutPlaceholders puts "*" for each pair of braces that offers no choice.
func withoutPlaceholders(pattern string) string {
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' {
			i++
			continue
		}
		if pattern[i] != '{' {
			continue
		}
		name, rest, closed := strings.Cut(pattern[i+1:], "}")
		if closed && name != "" && !strings.ContainsAny(name, ",{") {
			return pattern[:i] + "*" + withoutPlaceholders(rest)
		}
	}
	return pattern
}

// isRoutePlaceholder reports whether a path's segment is written as :name or <name>.
func isRoutePlaceholder(segment string) bool {
	if len(segment) < 2 {
		return false
	}
	if segment[0] == ':' {
		return strings.Contains(letters+"_", segment[1:2])
	}
	return segment[0] == '<' && strings.HasSuffix(segment, ">")
}

// foreignPath also finds the notations of routers and regular expressions.
func foreignPath(pattern string) mistake {
	if m := foreignPattern(pattern); m.message != "" {
		return m
	}
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		if isRoutePlaceholder(segment) {
			segments[i] = "*"
		}
	}
	if mended := strings.Join(segments, "/"); mended != pattern {
		return mistake{fmt.Sprintf("%.200q has a placeholder, which would match only its own name", pattern),
			fmt.Sprintf(`write %.200q; a literal colon there is \:`, mended)}
	}
	if strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") && !strings.HasSuffix(pattern, `\$`) {
		mended := strings.NewReplacer("[^/]+", "*", "[^/]*", "*", ".*", "**", ".+", "**").Replace(strings.Trim(pattern, "^$"))
		return mistake{fmt.Sprintf("%.200q is a regular expression, and paths are globs", pattern), fmt.Sprintf("write %.200q", mended)}
	}
	return mistake{}
}

// valuePatterns returns the rule's globs, other than its path.
func (r Rule) valuePatterns() []string {
	patterns := append([]string{r.Name}, r.Fields...)
	for _, key := range slices.Sorted(maps.Keys(r.Query)) {
		patterns = append(patterns, r.Query[key].Any...)
	}
	if r.Tool != nil {
		patterns = append(patterns, r.Tool.Any...)
	}
	return patterns
}

// checkNotation refuses a deny rule in a foreign notation. Such an allow rule
// only allows less than was meant, and OpenShell runs it, so it draws a warning.
func (e *Endpoint) checkNotation(d *decoder) {
	for _, r := range e.allowRules() {
		for _, m := range r.foreignNotations() {
			d.warn(r.at, m.message, m.hint)
		}
	}
	for _, r := range e.DenyRules {
		for _, m := range r.foreignNotations() {
			m.reportAt(d, r.at)
		}
	}
}

func (r Rule) foreignNotations() []mistake {
	found := []mistake{foreignPath(r.Path)}
	for _, pattern := range r.valuePatterns() {
		found = append(found, foreignPattern(pattern))
	}
	for _, key := range slices.Sorted(maps.Keys(r.Query)) {
		if strings.ContainsAny(key, "*=&?") || strings.HasPrefix(key, "!") {
			found = append(found, mistake{fmt.Sprintf("the query key %.80q is compared as it is written", key), `name one parameter, as in query: {force: "*"}`})
		}
	}
	if strings.HasPrefix(r.Method, "!") {
		found = append(found, foreignPattern(r.Method))
	}
	return slices.DeleteFunc(found, func(m mistake) bool { return m.message == "" })
}

// checkDenyRules refuses one that cannot match. Such an allow rule shows at the
// first request, but this would let through what it seems to refuse.
func (e *Endpoint) checkDenyRules(d *decoder) {
	for _, r := range e.DenyRules {
		for _, pattern := range r.valuePatterns() {
			if _, err := glob.Compile(pattern, '.'); err != nil {
				d.fail(r.at, fmt.Sprintf("%.200q matches nothing, because %v", pattern, err), "put a backslash before a character that is meant literally")
			}
		}
		switch e.Protocol {
		case GraphQL:
			impossibleName(append([]string{r.Name}, r.Fields...), nameCharacters,
				"GraphQL operation or root field", "give one name for each item; only root fields are seen").reportAt(d, r.at)
		case MCP:
			misspeltMCPMethod(r.Method).reportAt(d, r.at)
			if r.Tool != nil && e.StrictToolNames() {
				impossibleName(r.Tool.Any, nameCharacters+".-", "tool", "for several, write {any: [a, b]}").reportAt(d, r.at)
			}
		}
	}
}

func impossibleName(patterns []string, characters, what, hint string) mistake {
	for _, pattern := range patterns {
		alternatives, _ := glob.ExpandBraces(pattern) // reported already
		for _, alternative := range alternatives {
			if strings.Trim(glob.Outline(alternative), characters+"*") != "" && !strings.HasPrefix(pattern, "!") {
				return mistake{fmt.Sprintf("no %s has the name %.200q", what, pattern), hint}
			}
		}
	}
	return mistake{}
}

func misspeltMCPMethod(method string) mistake {
	known := []string{"initialize", "ping", "tools/call", "tools/list", "prompts/get", "prompts/list", "resources/list", "resources/read",
		"resources/subscribe", "resources/unsubscribe", "resources/templates/list", "completion/complete", "tasks/get", "tasks/list", "tasks/cancel"}
	if method == "" || strings.ContainsAny(method, globCharacters) || slices.Contains(known, method) {
		return mistake{}
	}
	if meant := nearest(method, known); meant != "" {
		return mistake{fmt.Sprintf("MCP has no method %.80q", method), fmt.Sprintf("did you mean %q?", meant)}
	}
	return mistake{}
}

// impossibleMethod finds a list or a word for "any", which is no request's method.
func impossibleMethod(method string) mistake {
	switch upper := strings.ToUpper(method); {
	case upper == "ANY" || upper == "ALL" || upper == "**":
		return mistake{fmt.Sprintf("no request has the method %q", method), `write "*" for any method`}
	case upper != "*" && strings.Trim(upper, nameCharacters+"-") != "":
		return mistake{fmt.Sprintf("no request has the method %.80q", method), `write one rule for each method, or "*" for any`}
	}
	return mistake{}
}

// misspeltMethod takes a method that is not a usual one.
func misspeltMethod(method string, usual []string) mistake {
	upper := strings.ToUpper(method)
	if upper == "WEBSOCKET_TEXT" {
		return mistake{"only protocol websocket has the method WEBSOCKET_TEXT", `add "protocol: websocket"`}
	}
	rare := strings.Fields("CONNECT TRACE QUERY COPY MOVE LOCK UNLOCK MKCOL PROPFIND PROPPATCH REPORT SEARCH MERGE LINK UNLINK PURGE LIST BAN ACL")
	lower := strings.Fields(strings.ToLower(strings.Join(usual[1:], " ")))
	if meant := nearest(method, lower); meant != "" && !slices.Contains(rare, upper) {
		return mistake{fmt.Sprintf("no request has the method %.80q", method), fmt.Sprintf("did you mean %q?", strings.ToUpper(meant))}
	}
	return mistake{}
}
