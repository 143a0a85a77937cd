package toolrules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/sandboxd/sandboxd/policies"
)

// linter finds what no request has. Where that leaves a restriction idle it is
// an error. Elsewhere the rule fails closed, and it is a warning.
type linter struct {
	*rule
	policy           *policies.ToolPolicy
	errors, warnings policies.Problems

	tested   []cedar.String // with "has"
	branches bool           // a condition looks at the action or the resource's type
	paths    []string       // that resource.path is compared with
}

func (l *linter) warn(message, hint string) {
	if problem := l.problem(message, hint); !slices.Contains(l.warnings, problem) {
		l.warnings = append(l.warnings, problem)
	}
}

func (l *linter) neverMatches(lean leaning, message, hint string) {
	if lean == loosens {
		l.warn(message, hint)
	} else if problem := l.problem(message, hint); !slices.Contains(l.errors, problem) {
		l.errors = append(l.errors, problem)
	}
}

func (l *linter) check() {
	l.checkScope()
	_, anyResource := l.tree().Resource.(ast.ScopeTypeAll)
	l.branches = !anyResource
	l.eachNode(func(n ast.IsNode, lean leaning) {
		switch n := n.(type) {
		case ast.NodeTypeHas:
			l.tested = append(l.tested, n.Value)
		case ast.NodeTypeIs:
			l.branches = true
			l.checkType(n.EntityType, lean)
		case ast.NodeTypeIsIn:
			l.checkType(n.EntityType, lean)
		case ast.NodeValue:
			if uid, ok := n.Value.(cedar.EntityUID); ok {
				l.branches = true
				l.checkEntity(uid, lean)
			}
		}
	})
	l.eachNode(func(n ast.IsNode, lean leaning) {
		switch n := n.(type) {
		case ast.NodeTypeHas:
			l.checkAttribute(n.StrOpNode, lean)
		case ast.NodeTypeAccess:
			l.checkAttribute(n.StrOpNode, loosens) // failing to evaluate lets nothing through
		}
	})
	l.checkSpelling()
}

// eachNode visits every node of the conditions, with the leaning of the test that it is in.
func (l *linter) eachNode(visit func(ast.IsNode, leaning)) {
	l.mapTests(func(test ast.IsNode, lean leaning) ast.IsNode {
		ast.Inspect(ast.NewNode(test), func(n ast.IsNode) bool {
			visit(n, lean)
			return true
		})
		return test
	})
}

func (l *linter) checkScope() {
	lean := l.leaning()
	for _, uid := range l.actions() {
		l.checkEntity(uid, lean)
	}
	for _, scope := range []ast.IsScopeNode{l.tree().Principal, l.tree().Resource} {
		switch scope := scope.(type) {
		case ast.ScopeTypeEq:
			l.checkEntity(scope.Entity, lean)
		case ast.ScopeTypeIn:
			l.checkEntity(scope.Entity, lean)
		case ast.ScopeTypeIs:
			l.checkType(scope.Type, lean)
		case ast.ScopeTypeIsIn:
			l.checkType(scope.Type, lean)
			l.checkEntity(scope.Entity, lean)
		}
	}
}

func (l *linter) checkType(kind cedar.EntityType, lean leaning) {
	const known = "Agent, Action, Program, Tool, Request, Server"
	if !slices.Contains(strings.Split(known, ", "), string(kind)) {
		l.neverMatches(lean, fmt.Sprintf("no request has the type %.80s", kind), "the types are "+known)
	}
}

func (l *linter) checkEntity(uid cedar.EntityUID, lean leaning) {
	l.checkType(uid.Type, lean)
	listed := func(s policies.Server) bool { return s.Name == string(uid.ID) }
	switch {
	case uid.Type == "Action" && !slices.Contains([]Kind{Exec, Call, HTTP}, Kind(uid.ID)):
		l.neverMatches(lean, fmt.Sprintf("no request has the action %.80q", uid.ID), "the actions are exec, call and http")
	case uid.Type == serverType && !slices.ContainsFunc(l.policy.Servers, listed):
		l.checkUnlistedServer(string(uid.ID), lean)
	}
}

func (l *linter) checkUnlistedServer(name string, lean leaning) {
	message := fmt.Sprintf("no server is called %.80q", name)
	switch slip := l.respellServer(name); {
	case slip != "":
		l.neverMatches(lean, message, slip)
	case l.guardrail || slices.Contains(l.kinds(), Call):
		// A guardrail serves many policies, and a server on stdio need not be listed.
		l.warn(message, "list it in tool_policy.servers")
	default:
		l.neverMatches(lean, message, "list it in tool_policy.servers, or compare resource.host")
	}
}

func (l *linter) checkAttribute(n ast.StrOpNode, lean leaning) {
	variable, ok := n.Arg.(ast.NodeTypeVariable)
	if !ok || len(l.kinds()) == 0 {
		return
	}
	var known, lacking []string
	for _, k := range l.kinds() {
		attributes := attributesOf(variable.Name, k)
		if _, has := attributes.Get(n.Value); !has {
			lacking = append(lacking, string(k))
		}
		for name := range attributes.Keys() {
			known = append(known, string(name))
		}
	}
	slices.Sort(known)
	name := fmt.Sprintf("%s.%.80s", variable.Name, string(n.Value))
	switch {
	case len(lacking) == len(l.kinds()):
		if someRequestHas(variable.Name, n.Value) {
			lean = loosens // asking for another action's attribute is a way to tell them apart
		}
		l.neverMatches(lean, "no request that this rule matches has "+name, "there are: "+strings.Join(slices.Compact(known), ", "))
	case lacking != nil && l.Effect() == cedar.Forbid && !l.branches && !slices.Contains(l.tested, n.Value):
		l.warn(fmt.Sprintf("%s requests have no %s, so this forbids them all", strings.Join(lacking, " and "), name), "name the action in the rule's scope")
	}
}

func attributesOf(variable cedar.String, k Kind) cedar.Record {
	switch variable {
	case "principal":
		return Setting{}.principal().Attributes
	case "resource":
		return Action{Kind: k}.resource().Attributes
	case "context":
		return Action{Kind: k}.context(Setting{}, time.Time{})
	}
	return cedar.Record{}
}

func someRequestHas(variable, attribute cedar.String) bool {
	return slices.ContainsFunc([]Kind{Exec, Call, HTTP}, func(k Kind) bool {
		_, has := attributesOf(variable, k).Get(attribute)
		return has
	})
}
