package policydiff

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/policies"
)

// splitRules gives each alternative of a path, and each tool, a rule of its own,
// so that several rules can cover one. Query values and GraphQL fields stay
// together, since one rule must allow all of those that a request has.
func splitRules(rules []policies.Rule) (all []policies.Rule) {
	for _, rule := range rules {
		for _, rule.Path = range expandBraces(rule.Path) {
			if rule.Tool == nil {
				all = append(all, rule)
				continue
			}
			for _, tools := range rule.Tool.Any {
				for _, tool := range expandBraces(tools) {
					one := rule
					one.Tool = &policies.Matcher{Any: []string{tool}}
					all = append(all, one)
				}
			}
		}
	}
	return all
}

// family is the same for protocols whose rules speak of the same actions.
func family(e *endpoint) policies.Protocol {
	if e.Protocol == policies.WebSocket {
		return policies.REST
	}
	return e.Protocol
}

// anyRuleCovers reports whether one of rules, which belong to o, matches all that e's rule does.
func (g globs) anyRuleCovers(o *endpoint, rules []policies.Rule, e *endpoint, rule policies.Rule) bool {
	// A request matches both the rule's path and its endpoint's, so covering either will do.
	pathCovered := func(outer string) bool {
		return outer == "**" || outer == "/**" || g.coversScope(outer, e) ||
			family(e) == policies.REST && g.covered('/', rule.Path, outer)
	}
	if len(rules) == 0 || family(o) != family(e) {
		return false
	}
	ruleWithin := family(e) == policies.REST && g.covered('/', rule.Path, o.scope(), strings.TrimSuffix(o.scope(), "/**"))
	if !ruleWithin && !g.scopeWithin(e, o) {
		return false
	}
	return slices.ContainsFunc(rules, func(outer policies.Rule) bool {
		switch family(e) {
		case policies.REST:
			return methodCovers(outer.Method, rule.Method) && pathCovered(outer.Path) && g.queryCovers(outer, rule)
		case policies.GraphQL:
			return g.operationCovers(outer.Operation, rule.Operation)
		}
		return g.callCovers(e.Protocol, outer, rule)
	})
}

// scopeWithin reports whether o's path surely holds each request that e's does.
func (g globs) scopeWithin(e, o *endpoint) bool {
	return e.liesWithin(o) || g.coversScope(o.scope(), e)
}

// coversScope reports whether a rule's glob surely matches all that e's path holds.
// There a wildcard crosses slashes, and "/a/**" takes in "/a".
func (g globs) coversScope(outer string, e *endpoint) bool {
	stem, isTree := strings.CutSuffix(e.scope(), "/**")
	reach := []string{stem}
	wildcard := strings.IndexAny(stem, `*?[{\`)
	switch {
	case wildcard >= 0:
		reach = []string{stem[:wildcard] + "*", stem[:wildcard] + "*/**"}
	case isTree:
		reach = append(reach, e.scope())
	}
	return every(reach, func(inner string) bool { return g.covered('/', inner, outer) })
}

func methodCovers(outer, inner string) bool {
	return outer == "*" || strings.EqualFold(outer, inner) || strings.EqualFold(outer, "GET") && strings.EqualFold(inner, "HEAD")
}

func (g globs) valuesCovered(inner, outer []string) bool {
	return len(inner) > 0 && every(inner, func(value string) bool { return g.covered('.', value, outer...) })
}

func (g globs) queryCovers(outer, inner policies.Rule) bool {
	for key, values := range outer.Query {
		if !g.valuesCovered(inner.Query[key].Any, values.Any) {
			return false
		}
	}
	return true
}

func (g globs) operationCovers(outer, inner policies.Operation) bool {
	return outer.Type == inner.Type &&
		(outer.Name == "" || inner.Name != "" && g.covered('.', inner.Name, outer.Name)) &&
		(len(outer.Fields) == 0 || g.valuesCovered(inner.Fields, outer.Fields))
}

func anyMethod(r policies.Rule) bool { return r.Tool == nil && (r.Method == "*" || r.Method == "") }

func (g globs) callCovers(protocol policies.Protocol, outer, inner policies.Rule) bool {
	method := inner.Method
	if inner.Tool != nil {
		method = jsonrpc.ToolsCall
	}
	switch {
	case outer.Tool != nil:
		return inner.Tool != nil && g.valuesCovered(inner.Tool.Any, outer.Tool.Any)
	case outer.ExceptToolCalls:
		return inner.ExceptToolCalls || !anyMethod(inner) && !g.compile(method, '.').Match(jsonrpc.ToolsCall)
	case anyMethod(outer) || anyMethod(inner):
		return anyMethod(outer)
	}
	return outer.Method == method || protocol == policies.MCP && g.covered('.', method, outer.Method)
}

// rulesMayOverlap errs towards true. Both rules are of e's family.
func rulesMayOverlap(e *endpoint, a, b policies.Rule) bool {
	switch family(e) {
	case policies.REST:
		methods := methodCovers(a.Method, b.Method) || methodCovers(b.Method, a.Method)
		// A deny rule, which b is, also refuses its path with a final slash.
		return methods && (glob.MayOverlap(a.Path, b.Path) || glob.MayOverlap(a.Path, b.Path+"/"))
	case policies.GraphQL:
		return a.Type == b.Type
	}
	if a.Tool != nil && b.Tool != nil {
		return glob.MayOverlap(a.Tool.Any[0], b.Tool.Any[0])
	}
	return a.Tool != nil || b.Tool != nil || anyMethod(a) || anyMethod(b) || glob.MayOverlap(a.Method, b.Method)
}
