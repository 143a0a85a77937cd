package toolrules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
	cedarast "github.com/cedar-policy/cedar-go/ast"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// Outline is what a rule does, for comparing it with another policy's.
type Outline struct {
	ID, Source string
	// Text is the rule without annotations, comments or layout.
	Text     string
	Forbid   bool
	Kinds    []Kind // those that it takes part in deciding
	Approval bool
	Role     string
	Wait     time.Duration
	// OfChanges means that the approval comes after a dry run, and not before the action.
	OfChanges bool
	ByOther   bool // than whoever started the run
	// ReadsAgent is set if the principal's name can change the outcome.
	ReadsAgent bool
}

// Outlines describes the rules and then the guardrails, in order.
func (r *Rules) Outlines() (all []Outline) {
	for _, each := range r.all {
		bare := *each.tree()
		bare.Annotations = nil
		_, anyAgent := bare.Principal.(ast.ScopeTypeAll)
		o := Outline{ID: string(each.id), Source: fmt.Sprintf("%s:%d", each.Position().Filename, each.Position().Line),
			// A line break inside a string is escaped, so these are only layout.
			Text:   strings.NewReplacer("(\n    ", "(", "\n    ", " ", "\n)", ")", "\n", " ").Replace(string((*cedarast.Policy)(&bare).MarshalCedar())),
			Kinds:  slices.DeleteFunc(each.kinds(), func(k Kind) bool { return r.sets[k][each.id] == nil }),
			Forbid: each.Effect() == cedar.Forbid, Approval: each.approval, Role: each.role, Wait: each.wait,
			OfChanges: each.ofChanges, ByOther: each.byOther, ReadsAgent: !anyAgent}
		each.inspect(func(n ast.IsNode) {
			switch n := n.(type) {
			case ast.NodeTypeVariable:
				o.ReadsAgent = o.ReadsAgent || n.Name == "principal"
			case ast.NodeValue:
				uid, _ := n.Value.(cedar.EntityUID)
				o.ReadsAgent = o.ReadsAgent || uid.Type == agentType
			}
		})
		all = append(all, o)
	}
	return all
}

// NeedsPermit reports whether an action of that kind is refused unless a rule permits it.
func (r *Rules) NeedsPermit(k Kind) bool { return r.needsPermit[k] }

// ReasonOf returns the @reason of the rule with an id, or "".
func (r *Rules) ReasonOf(id string) string {
	if each := r.byID[cedar.PolicyID(id)]; each != nil {
		return each.reason
	}
	return ""
}
