package netrules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// websocketText is the method under which rules see a client's text messages.
const websocketText = "WEBSOCKET_TEXT"

// requestRules is an endpoint's rules, with its access preset spelt out.
type requestRules struct {
	scope, looseScope glob.Pattern
	allow, deny       []rule
}

type rule struct {
	policies.Rule
	path          glob.Pattern
	query         map[string]patterns
	method, name  patterns
	fields, tools patterns
}

// patterns matches a value that any of its globs matches.
type patterns struct {
	dotted []glob.Pattern // "*" stops at a dot
	flat   []glob.Pattern // for the value with its dots hidden
}

// compileGlob gives a pattern that matches nothing for a malformed glob, which
// drew a warning when it was loaded.
func compileGlob(text string, separator byte) glob.Pattern {
	pattern, _ := glob.Compile(text, separator)
	return pattern
}

func compileValues(globs ...string) (all patterns) {
	for _, text := range globs {
		all.dotted = append(all.dotted, compileGlob(text, '.'))
	}
	return all
}

// compileDeniedValues lets "*" cross dots, or adding one to a value would get
// round a deny rule for "*".
func compileDeniedValues(globs ...string) patterns {
	all := compileValues(globs...)
	for _, text := range globs {
		all.flat = append(all.flat, compileGlob(hideDots(text), '.'))
	}
	return all
}

func hideDots(text string) string { return strings.ReplaceAll(text, ".", "\x01") }

func (ps patterns) match(value string) bool {
	return slices.ContainsFunc(ps.dotted, func(p glob.Pattern) bool { return p.Match(value) }) ||
		slices.ContainsFunc(ps.flat, func(p glob.Pattern) bool { return p.Match(hideDots(value)) })
}

// flatten lets "*" cross "/". No canonical path holds the stand-in.
func flatten(path string) string { return strings.ReplaceAll(path, "/", "\x01") }

func compileRequestRules(e *policies.Endpoint) *requestRules {
	scope := cmp.Or(e.Path, "**")
	r := &requestRules{scope: compileGlob(scope, '/'), looseScope: compileGlob(flatten(scope), '/')}
	for _, source := range e.Allows() {
		r.allow = append(r.allow, compileRule(source, compileValues))
	}
	for _, source := range e.DenyRules {
		r.deny = append(r.deny, compileRule(source, compileDeniedValues))
	}
	return r
}

func compileRule(source policies.Rule, compile func(globs ...string) patterns) rule {
	r := rule{
		Rule:   source,
		path:   compileGlob(source.Path, '/'),
		query:  map[string]patterns{},
		method: compile(source.Method),
		name:   compile(source.Name),
		fields: compile(source.Fields...),
	}
	for key, matcher := range source.Query {
		r.query[key] = compile(matcher.Any...)
	}
	if source.Tool != nil {
		r.tools = compile(source.Tool.Any...)
	}
	return r
}

// every reports whether all the items pass the test, as they do if there are none.
func every[T any](items []T, test func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}

// holds applies test to values: to all for an allow, to any for a deny. Either
// way, adding a value to a request never gets it past a rule.
func holds(values []string, test func(string) bool, deny bool) bool {
	if deny {
		return slices.ContainsFunc(values, test)
	}
	return every(values, test)
}

// action is one thing that a request does, as its protocol sees it.
type action interface {
	matches(r *rule, deny bool) bool
	// readBy reports whether a protocol's rules speak of such actions.
	readBy(policies.Protocol) bool
	// allowing returns the narrowest rule that allows it.
	allowing() policies.Rule
	String() string
}

type httpAction struct {
	method string // in upper case
	target
}

func (a httpAction) matches(r *rule, deny bool) bool {
	method := strings.ToUpper(r.Method)
	methodMatches := method == "*" || method == a.method || (method == "GET" && a.method == "HEAD")
	if !methodMatches || !r.path.Match(a.path) {
		return false
	}
	for key, allowed := range r.query {
		if values := a.query[key]; len(values) == 0 || !holds(values, allowed.match, deny) {
			return false
		}
	}
	return true
}

func (httpAction) readBy(p policies.Protocol) bool {
	return p == policies.REST || p == policies.WebSocket
}

func (a httpAction) allowing() policies.Rule {
	// Unescaped, these would be taken for a route template or a regular expression.
	path := strings.ReplaceAll(glob.Escape(a.path), "/:", `/\:`)
	if start, found := strings.CutSuffix(path, "$"); found {
		path = start + `\$`
	}
	return policies.Rule{Method: a.method, Path: path}
}

func (a httpAction) String() string { return a.method + " " + a.path }
