package toolrules

import (
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

// Unlisted reports whether the action is a request to a host that is not one
// of the policy's servers. Only forbids judge it.
func (a Action) Unlisted() bool { return a.Kind == HTTP && a.Server == "" }

// OnlyRequestForbids returns the rules that judge unlisted requests, or nil if there are none.
func (r *Rules) OnlyRequestForbids() *Rules {
	forbids := &Rules{sets: map[Kind]cedar.PolicyMap{HTTP: {}}}
	for _, each := range r.all {
		if policy := r.sets[HTTP][each.id]; policy != nil && each.Effect() == cedar.Forbid {
			forbids.all = append(forbids.all, each)
			forbids.sets[HTTP][each.id] = policy
		}
	}
	if forbids.all == nil {
		return nil
	}
	return forbids
}

// CouldMatch returns the ids of the rules that some request to an unlisted host
// and port could match, at any time. It errs towards naming a rule, because a
// connection that no rule could match is carried unread.
func (r *Rules) CouldMatch(host string, port uint16, s Setting) []string {
	request := Action{Kind: HTTP, Host: host, Port: port}
	principal := s.principal()
	resource := request.resource()
	known := destination{address: request.Target(), env: eval.Env{
		Entities:  cedar.EntityMap{principal.UID: principal, resource.UID: resource},
		Principal: principal.UID,
		Action:    HTTP.uid(),
		Resource:  resource.UID,
		Context:   request.context(s, time.Time{}),
	}}
	var ids []string
	for _, each := range r.all {
		if known.truthOf(eval.PolicyToNode(each.tree()).AsIsNode()) != never {
			ids = append(ids, string(each.id))
		}
	}
	return ids
}

// truth is ordered so that "and" is the minimum, and "or" the maximum.
type truth int

const (
	never truth = iota - 1
	sometimes
	always
)

// destination is what all the requests on one connection share.
type destination struct {
	address string
	env     eval.Env
}

func (d destination) truthOf(condition ast.IsNode) truth {
	switch n := condition.(type) {
	case ast.NodeTypeAnd:
		return min(d.truthOf(n.Left), d.truthOf(n.Right))
	case ast.NodeTypeOr:
		return max(d.truthOf(n.Left), d.truthOf(n.Right))
	case ast.NodeTypeNot:
		return -d.truthOf(n.Arg)
	}
	if !d.settles(condition) {
		return sometimes
	}
	value, err := eval.Eval(condition, d.env)
	switch {
	case err == nil && value.Equal(cedar.True):
		return always
	case err == nil && value.Equal(cedar.False):
		return never
	}
	return sometimes // a forbid that fails to evaluate denies
}

// settles reports whether an expression has one value for every request. That
// is so if each use of resource and context is one that is known to.
func (d destination) settles(expression ast.IsNode) bool {
	unexplained := 0
	ast.Inspect(ast.NewNode(expression), func(n ast.IsNode) bool {
		if namesVariable(n, "resource") || namesVariable(n, "context") {
			unexplained++
		} else if d.isSettledUse(n) {
			unexplained--
		}
		return true
	})
	return unexplained == 0
}

func (d destination) isSettledUse(node ast.IsNode) bool {
	switch n := node.(type) {
	case ast.NodeTypeAccess:
		return namesVariable(n.Arg, "resource") && slices.Contains([]cedar.String{"host", "port", "server"}, n.Value) ||
			namesVariable(n.Arg, "context") && slices.Contains([]cedar.String{"user", "uid", "groups", "workdir", "task"}, n.Value)
	case ast.NodeTypeHas:
		return namesVariable(n.Arg, "resource") || namesVariable(n.Arg, "context")
	case ast.NodeTypeIs:
		return namesVariable(n.Left, "resource")
	case ast.NodeTypeIsIn:
		return namesVariable(n.Left, "resource") && !d.mayNameRequest(n.Entity)
	case ast.NodeTypeIn:
		return namesVariable(n.Left, "resource") && !d.mayNameRequest(n.Right)
	case ast.NodeTypeEquals:
		return namesVariable(n.Left, "resource") && !d.mayNameRequest(n.Right)
	case ast.NodeTypeNotEquals:
		return namesVariable(n.Left, "resource") && !d.mayNameRequest(n.Right)
	}
	return false
}

// mayNameRequest reports whether an expression holds the id of a request to the destination.
func (d destination) mayNameRequest(expression ast.IsNode) bool {
	found := false
	ast.Inspect(ast.NewNode(expression), func(n ast.IsNode) bool {
		if literal, ok := n.(ast.NodeValue); ok {
			found = found || strings.Contains(literal.Value.String(), `"`+d.address+"/")
		}
		return true
	})
	return found
}

func namesVariable(n ast.IsNode, name cedar.String) bool {
	variable, ok := n.(ast.NodeTypeVariable)
	return ok && variable.Name == name
}
