package toolrules

import (
	"encoding/json"
	"slices"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// leaning says what a test's being true does to an action.
type leaning int

const (
	loosens   leaning = -1
	eitherWay leaning = 0
	restricts leaning = 1
)

func (l leaning) opposite() leaning { return -l }

// leaning is that of the rule's scope, and of a plain test under "when".
func (r *rule) leaning() leaning {
	if r.Effect() == cedar.Forbid || r.approval {
		return restricts
	}
	return loosens
}

// replaceTest returns what is to stand in place of one test.
type replaceTest func(test ast.IsNode, lean leaning) ast.IsNode

// mapTests returns the rule's conditions with each of their tests replaced.
func (r *rule) mapTests(replace replaceTest) []ast.ConditionType {
	conditions := slices.Clone(r.tree().Conditions)
	for i, condition := range conditions {
		lean := r.leaning()
		if condition.Condition == ast.ConditionUnless {
			lean = lean.opposite()
		}
		conditions[i].Body = replace.within(condition.Body, lean)
	}
	return conditions
}

func (replace replaceTest) within(n ast.IsNode, lean leaning) ast.IsNode {
	both := func(sides ast.BinaryNode) ast.BinaryNode {
		return ast.BinaryNode{Left: replace.within(sides.Left, lean), Right: replace.within(sides.Right, lean)}
	}
	negated := func(test ast.IsNode) ast.IsNode {
		return ast.NodeTypeNot{UnaryNode: ast.UnaryNode{Arg: replace.within(test, lean.opposite())}}
	}
	switch n := n.(type) {
	case ast.NodeTypeAnd:
		return ast.NodeTypeAnd{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeOr:
		return ast.NodeTypeOr{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeNot:
		return negated(n.Arg)
	case ast.NodeTypeNotEquals:
		return negated(ast.NodeTypeEquals(n))
	case ast.NodeTypeIfThenElse:
		return ast.NodeTypeIfThenElse{If: replace.within(n.If, eitherWay), Then: replace.within(n.Then, lean), Else: replace.within(n.Else, lean)}
	}
	return replace(n, lean)
}

// comparison is a test of one part of a request against one constant.
type comparison struct {
	subject ast.IsNode
	name    string // of the subject, as in "resource" or "resource.path"
	// value is nil for "like", which has a pattern.
	value   cedar.Value
	pattern []any // strings and wildcards
	member  bool  // the test is "in"
}

// comparisonsOf returns those that a test is made of, or none if it is of another form.
func comparisonsOf(test ast.IsNode) []comparison {
	switch n := test.(type) {
	case ast.NodeTypeLike:
		return []comparison{{subject: n.Arg, name: nameOf(n.Arg), pattern: partsOf(n.Value)}}
	case ast.NodeTypeEquals:
		return append(compared(n.Left, n.Right), compared(n.Right, n.Left)...)
	case ast.NodeTypeContains:
		return append(compared(n.Left, n.Right), compared(n.Right, itemsOf(n.Left)...)...)
	case ast.NodeTypeContainsAny:
		return comparedSets(n.BinaryNode)
	case ast.NodeTypeContainsAll:
		return comparedSets(n.BinaryNode)
	case ast.NodeTypeIn:
		all := compared(n.Left, append(itemsOf(n.Right), n.Right)...)
		for i := range all {
			all[i].member = true
		}
		return all
	}
	return nil
}

func comparedSets(sides ast.BinaryNode) []comparison {
	return append(compared(sides.Left, itemsOf(sides.Right)...), compared(sides.Right, itemsOf(sides.Left)...)...)
}

func compared(subject ast.IsNode, others ...ast.IsNode) (all []comparison) {
	name := nameOf(subject)
	for _, other := range others {
		if constant, ok := other.(ast.NodeValue); ok && name != "" {
			all = append(all, comparison{subject: subject, name: name, value: constant.Value})
		}
	}
	return all
}

func itemsOf(n ast.IsNode) []ast.IsNode {
	set, _ := n.(ast.NodeTypeSet)
	return slices.Clip(set.Elements)
}

// nameOf spells a variable or one of its attributes, and gives "" for anything else.
func nameOf(n ast.IsNode) string {
	switch n := n.(type) {
	case ast.NodeTypeVariable:
		return string(n.Name)
	case ast.NodeTypeAccess:
		if variable, ok := n.Arg.(ast.NodeTypeVariable); ok {
			return string(variable.Name + "." + n.Value)
		}
	}
	return ""
}

// partsOf goes by way of JSON, the only form in which a pattern shows its parts.
func partsOf(pattern types.Pattern) (parts []any) {
	var items []any
	text, _ := pattern.MarshalJSON() // strings always encode
	_ = json.Unmarshal(text, &items)
	for _, item := range items {
		if literal, ok := item.(map[string]any); ok {
			parts = append(parts, literal["Literal"])
		} else {
			parts = append(parts, types.Wildcard{})
		}
	}
	return parts
}

// text returns the string, or the pattern with "*" for each wildcard.
func (c comparison) text() (text string, ok bool) {
	if c.value != nil {
		s, ok := c.value.(cedar.String)
		return string(s), ok
	}
	for _, part := range c.pattern {
		if literal, ok := part.(string); ok {
			text += literal
		} else {
			text += "*"
		}
	}
	return text, true
}

// scopeComparisons returns what the rule's scope asks of the resource.
func (r *rule) scopeComparisons() []comparison {
	switch scope := r.tree().Resource.(type) {
	case ast.ScopeTypeEq:
		return []comparison{{name: "resource", value: scope.Entity}}
	case ast.ScopeTypeIn:
		return []comparison{{name: "resource", value: scope.Entity, member: true}}
	case ast.ScopeTypeIsIn:
		return []comparison{{name: "resource", value: scope.Entity, member: true}}
	}
	return nil
}

// eachComparison visits those of the scope and of the conditions.
func (r *rule) eachComparison(visit func(comparison, leaning)) {
	for _, c := range r.scopeComparisons() {
		visit(c, r.leaning())
	}
	r.mapTests(func(test ast.IsNode, lean leaning) ast.IsNode {
		for _, c := range comparisonsOf(test) {
			visit(c, lean)
		}
		return test
	})
}

// Named returns the servers and the tools that the rules name.
func (r *Rules) Named() (servers, tools []string) {
	for _, each := range r.all {
		itsServers, itsTools := each.named(loosens)
		servers = append(servers, itsServers...)
		tools = append(tools, itsTools...)
	}
	return servers, tools
}

// named returns the servers that the rule names, and the tools in tests that
// lean at least so far towards restricting.
func (r *rule) named(atLeast leaning) (servers, tools []string) {
	r.eachComparison(func(c comparison, lean leaning) {
		uid, _ := c.value.(cedar.EntityUID)
		text, isText := c.value.(cedar.String)
		switch {
		case uid.Type == serverType:
			servers = append(servers, string(uid.ID))
		case isText && c.name == "resource.server":
			servers = append(servers, string(text))
		case lean < atLeast:
		case uid.Type == toolType:
			tools = append(tools, string(uid.ID))
		case isText && c.name == "resource.name" && slices.Contains(r.kinds(), Call):
			tools = append(tools, string(text))
		}
	})
	return servers, tools
}
