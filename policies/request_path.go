package policies

import (
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/urlpath"
)

// checkPaths finds globs that no request can match, since paths are compared in
// one spelling. Such a deny rule would let through what it seems to refuse.
func (e *Endpoint) checkPaths(s *section) {
	e.checkScope(s.peek("path"))
	if e.Protocol != REST && e.Protocol != WebSocket {
		return
	}
	for _, r := range e.allowRules() {
		reportUnmatchable(s.d.advise, r.at, r.Path)
	}
	for _, r := range e.DenyRules {
		if _, err := glob.Compile(r.Path, '/'); err != nil {
			s.d.fail(r.at, fmt.Sprintf("this deny rule's path cannot be used, because %v", err), "split it into several rules, or put a backslash before a literal bracket")
			continue
		}
		reportUnmatchable(s.d.fail, r.at, r.Path)
		if e.scoped() && r.Path != "" && !glob.MayOverlap(r.Path, e.Path) && !glob.MayOverlap(r.Path, strings.TrimSuffix(e.Path, "/**")) {
			s.d.fail(r.at, fmt.Sprintf("%.200q is outside the endpoint's path, %.200q", r.Path, e.Path), "give the whole path, from its first /")
		}
	}
}

func (e *Endpoint) checkScope(scope value) {
	report := scope.d.advise
	if len(e.DenyRules) > 0 {
		report = scope.d.fail // they hold only within it
	}
	reportUnmatchable(report, scope.at, e.Path)
	if _, err := glob.Compile(e.Path, '/'); err != nil && len(e.DenyRules) > 0 {
		scope.fail(fmt.Sprintf("this path cannot be used, because %v", err), "")
	}
	if e.Protocol == REST && endsInSlash(e.Path) {
		scope.fail(fmt.Sprintf("path %.200q covers nothing below itself", e.Path),
			fmt.Sprintf(`write %.200q, or '%.200s\/' for that one path`, e.Path+"**", strings.TrimSuffix(e.Path, "/")))
	}
}

func endsInSlash(pattern string) bool {
	return strings.HasSuffix(pattern, "/") && !strings.HasSuffix(pattern, `\/`)
}

// deniedPath makes "/admin/" cover what is below it, as whoever denies a directory expects.
func deniedPath(pattern string) string {
	if endsInSlash(pattern) {
		return pattern + "**"
	}
	return pattern
}

func reportUnmatchable(report func(at position, message, hint string), at position, pattern string) {
	// A foreign notation has its own error.
	if hint := unmatchable(pattern); hint != "" && foreignPath(pattern).message == "" {
		report(at, fmt.Sprintf("no request has the path %.200q", pattern), hint)
	}
}

// unmatchable returns how to mend a path glob, or "" if it may match.
func unmatchable(pattern string) (hint string) {
	alternatives, _ := glob.ExpandBraces(pattern) // warnGlob has reported an error
	for _, alternative := range alternatives {
		if alternative == "" || alternative == "**" {
			continue
		}
		if _, query, _ := strings.Cut(alternative, "?"); strings.Contains(query, "=") && !strings.Contains(query, "/") {
			return "match a query under the key query"
		}
		first, rest, slash := strings.Cut(glob.Outline(alternative), "/")
		if !slash || strings.Trim(first, "*") != "" {
			return `start it with /; "**" is any path`
		}
		// An error may come from a wildcard within an escape, which can match.
		switch canonical, _, err := urlpath.Canonical("/" + rest); {
		case err != nil && !strings.Contains(rest, "*"):
			return err.Error()
		case err == nil && canonical != "/"+rest:
			return fmt.Sprintf("requests are judged in the form %.200q", first+canonical)
		}
	}
	return ""
}
