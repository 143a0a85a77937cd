package policydiff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
)

// cedarRules is a policy's rules and guardrails. They are compared by their
// text alone, so a rule that is reworded counts as one lost and one gained.
type cedarRules struct {
	all         []toolrules.Outline
	needsPermit map[toolrules.Kind]bool
	err         error
}

func actionKinds() []toolrules.Kind {
	return []toolrules.Kind{toolrules.Exec, toolrules.Call, toolrules.HTTP}
}

func (s *side) placeCedar() cedarRules {
	compiled, err := toolrules.Compile(&s.ToolPolicy)
	if err != nil {
		return cedarRules{err: err}
	}
	c := cedarRules{all: compiled.Outlines(), needsPermit: map[toolrules.Kind]bool{}}
	for _, k := range actionKinds() {
		c.needsPermit[k] = compiled.NeedsPermit(k)
	}
	return c
}

func (c cedarRules) has(test func(toolrules.Outline) bool) bool {
	return slices.ContainsFunc(c.all, test)
}

func (c cedarRules) mentions(word string) bool {
	return c.has(func(o toolrules.Outline) bool { return strings.Contains(o.Text, word) })
}

// refusesAll reports whether no action of that kind can pass.
func (c cedarRules) refusesAll(k toolrules.Kind) bool {
	return c.needsPermit[k] && !c.has(func(o toolrules.Outline) bool { return !o.Forbid && slices.Contains(o.Kinds, k) })
}

func cedar(a, b *side) (changes []Change) {
	if err := cmp.Or(a.cedar.err, b.cedar.err); err != nil {
		return []Change{change(a.name, "what cannot be compared:", err.Error())}
	}
	for _, k := range actionKinds() {
		if b.cedar.needsPermit[k] && !a.cedar.needsPermit[k] {
			changes = append(changes, change(b.at("tool_policy", "rules"), string(k), "actions without a permit"))
		}
	}
	for _, mine := range a.cedar.all {
		if !mine.Forbid && b.lacksPermit(mine) {
			changes = append(changes, change(mine.Source, "what", mine.ID, "permits:", excerpt(mine)))
		}
	}
	for _, theirs := range b.cedar.all {
		switch {
		case theirs.Forbid && !a.cedar.has(func(o toolrules.Outline) bool { return o.Text == theirs.Text }):
			changes = append(changes, change(theirs.Source, "what", theirs.ID, "forbids:", excerpt(theirs)))
		case theirs.Approval && a.lacksApproval(theirs):
			changes = append(changes, change(theirs.Source, "without the approval that", theirs.ID, "asks for:", excerpt(theirs)))
		}
	}
	return changes
}

// lacksPermit reports whether another policy's permit could let through what this one does not.
func (s *side) lacksPermit(permit toolrules.Outline) bool {
	// A rule's role answers in place of whoever the mode or the classifier would ask.
	if (permit.Role != "" || permit.OfChanges) && (s.asks() > 0 || s.Approvals.Classifier != nil) {
		return !s.cedar.has(func(o toolrules.Outline) bool {
			return o.Text == permit.Text && o.Role == permit.Role && o.OfChanges == permit.OfChanges
		})
	}
	return slices.ContainsFunc(permit.Kinds, func(k toolrules.Kind) bool { return s.cedar.needsPermit[k] }) &&
		!s.cedar.has(func(o toolrules.Outline) bool { return o.Text == permit.Text })
}

// lacksApproval holds even if the whole permit is gone, as another may match what it did.
func (s *side) lacksApproval(ask toolrules.Outline) bool {
	return !every(ask.Kinds, s.cedar.refusesAll) && !s.cedar.has(func(o toolrules.Outline) bool {
		asksTheSame := o.Approval && o.Role == ask.Role && o.OfChanges == ask.OfChanges && (o.ByOther || !ask.ByOther)
		return o.Text == ask.Text && asksTheSame && (o.Wait == ask.Wait || 0 < o.Wait && o.Wait < ask.Wait)
	})
}

func excerpt(o toolrules.Outline) string {
	if short := fmt.Sprintf("%.300s", o.Text); short != o.Text {
		return short + "..."
	}
	return o.Text
}
