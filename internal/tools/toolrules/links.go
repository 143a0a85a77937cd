package toolrules

import (
	"path"
	"strings"

	"github.com/cedar-policy/cedar-go"
	cedarast "github.com/cedar-policy/cedar-go/ast"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// FollowLinks makes the rules match a program by any name that leads to it. A
// program is judged by its real path, so a rule on /bin/rm or on "python3"
// would otherwise match nothing on most hosts. Call it before Decide.
//
// Links are followed once, here, so one that a tool makes later changes nothing.
func (r *Rules) FollowLinks(resolve func(path string) string) {
	for id := range r.sets[Exec] {
		each := r.byID[id]
		links := linkFollower(resolve)
		followed := *each.tree()
		followed.Resource = links.scope(followed.Resource)
		followed.Conditions = each.mapTests(links.test)
		r.sets[Exec][id] = cedar.NewPolicyFromAST((*cedarast.Policy)(&followed))
	}
}

type linkFollower func(path string) string

func (resolve linkFollower) scope(scope ast.IsResourceScopeNode) ast.IsResourceScopeNode {
	switch scope := scope.(type) {
	case ast.ScopeTypeEq:
		scope.Entity = resolve.entity(scope.Entity)
		return scope
	case ast.ScopeTypeIn:
		scope.Entity = resolve.entity(scope.Entity)
		return scope
	case ast.ScopeTypeIsIn:
		scope.Entity = resolve.entity(scope.Entity)
		return scope
	}
	return scope
}

func (resolve linkFollower) entity(uid cedar.EntityUID) cedar.EntityUID {
	if uid.Type == programType {
		uid.ID = cedar.String(resolve.path(string(uid.ID)))
	}
	return uid
}

func (resolve linkFollower) path(written string) string {
	if !path.IsAbs(written) {
		return written
	}
	return resolve(written)
}

// test widens a test by the other spellings of what it names.
func (resolve linkFollower) test(test ast.IsNode, lean leaning) ast.IsNode {
	for _, c := range comparisonsOf(test) {
		switch {
		case c.name == "resource" || c.name == "resource.binary":
			test = either(test, resolve.comparison(c).node())
		case c.name == "resource.name" && lean == restricts:
			// A tool chooses the name that it starts a program by, so that can only restrict.
			c.subject = ast.Resource().Access(invokedAs).AsIsNode()
			test = either(test, c.node())
		}
	}
	return test
}

func (resolve linkFollower) comparison(c comparison) comparison {
	switch value := c.value.(type) {
	case cedar.EntityUID:
		c.value = resolve.entity(value)
	case cedar.String:
		c.value = cedar.String(resolve.path(string(value)))
	case nil:
		c.pattern = resolve.pattern(c.pattern)
	}
	return c
}

// pattern follows the links in the directories before the first wildcard.
func (resolve linkFollower) pattern(parts []any) []any {
	if len(parts) == 0 {
		return parts
	}
	start, literal := parts[0].(string)
	switch {
	case !literal || !path.IsAbs(start):
		return parts
	case len(parts) == 1:
		return []any{resolve(start)}
	}
	dir, rest := path.Split(start)
	start = strings.TrimSuffix(resolve(dir), "/") + "/" + rest
	return append([]any{start}, parts[1:]...)
}

func (c comparison) node() ast.IsNode {
	if c.value == nil {
		return ast.NodeTypeLike{Arg: c.subject, Value: types.NewPattern(c.pattern...)}
	}
	return ast.NodeTypeEquals{BinaryNode: ast.BinaryNode{Left: c.subject, Right: ast.NodeValue{Value: c.value}}}
}

func either(a, b ast.IsNode) ast.IsNode {
	return ast.NodeTypeOr{BinaryNode: ast.BinaryNode{Left: a, Right: b}}
}
