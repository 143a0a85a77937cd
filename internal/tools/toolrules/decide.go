package toolrules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/sandboxd/sandboxd/records"
)

// Verdict is the answer for one action. The zero value refuses.
type Verdict struct {
	Decision records.Decision
	Policies []string // the deciding rules' ids
	Reason   string
	// Roles each need an approval. The empty role is whoever started the run.
	Roles []string
	// Reviewers are roles too. Each must approve what the action changes in a dry run.
	Reviewers []string
	Wait      time.Duration // zero unless a rule says
	// OtherApprover means that whoever started the run counts for none of the roles.
	OtherApprover bool
}

// Decide judges an action.
func (r *Rules) Decide(a Action, s Setting, now time.Time) Verdict {
	what := fmt.Sprintf("%s %.300q", a.Operation(), a.Target())
	if !r.arguments.read {
		a.Args = nil
	} else if err := r.arguments.check(a); err != nil {
		return Verdict{Decision: records.Deny, Policies: []string{}, Reason: fmt.Sprintf("The rules cannot judge the arguments of %s: %v.", what, err)}
	}
	principal := s.principal()
	resource := a.resource()
	_, found := cedar.Authorize(r.sets[a.Kind], cedar.EntityMap{principal.UID: principal, resource.UID: resource},
		cedar.Request{Principal: principal.UID, Action: a.Kind.uid(), Resource: resource.UID, Context: a.context(s, now)})
	matched := map[cedar.PolicyID]bool{}
	failed := map[cedar.PolicyID]string{}
	for _, reason := range found.Reasons {
		matched[reason.PolicyID] = true
	}
	for _, err := range found.Errors {
		failed[err.PolicyID] = err.Message
	}
	var forbids, broken, asks, brokenAsks, permits []*rule
	for _, each := range r.all {
		switch forbid := each.Effect() == cedar.Forbid; {
		case forbid && matched[each.id]:
			forbids = append(forbids, each)
		case forbid && failed[each.id] != "":
			// Cedar skips it, so leaving out an argument would get round it.
			broken = append(broken, each)
		case matched[each.id] && each.approval:
			asks = append(asks, each)
		case failed[each.id] != "" && each.approval:
			brokenAsks = append(brokenAsks, each)
		case matched[each.id]:
			permits = append(permits, each)
		}
	}
	if asks != nil || permits != nil {
		// It permits nothing, but leaving out an argument must not get round the approval either.
		asks = append(asks, brokenAsks...)
	}
	switch {
	case forbids != nil:
		return verdict(records.Deny, forbids, "The rule %s forbids %s.", what)
	case broken != nil:
		v := verdict(records.Deny, broken, "The rule %s forbids %s.", what)
		v.Reason += fmt.Sprintf(" (It could not be evaluated, which counts as a match: %.300s.)", failed[broken[0].id])
		return v
	case asks != nil:
		// Over a plain permit too, so that a broad one cannot undo a narrow approval.
		return verdict(records.RequiresApproval, asks, "The rule %s asks for approval of %s.", what)
	case permits != nil:
		return verdict(records.Allow, permits, "The rule %s permits %s.", what)
	case r.needsPermit[a.Kind]:
		return Verdict{Decision: records.Deny, Policies: []string{}, Reason: fmt.Sprintf("No rule permits %s.", what)}
	}
	return Verdict{Decision: records.Allow, Policies: []string{}, Reason: fmt.Sprintf("No rule forbids %s.", what)}
}

func verdict(decision records.Decision, by []*rule, format, what string) Verdict {
	v := Verdict{Decision: decision}
	for _, each := range by {
		v.Policies = append(v.Policies, string(each.id))
		v.Reason = cmp.Or(v.Reason, each.reason)
		if each.ofChanges && !slices.Contains(v.Reviewers, each.role) {
			v.Reviewers = append(v.Reviewers, each.role)
		}
		if each.approval && !each.ofChanges && !slices.Contains(v.Roles, each.role) {
			v.Roles = append(v.Roles, each.role)
		}
		v.OtherApprover = v.OtherApprover || each.byOther
		if each.wait > 0 && (v.Wait == 0 || each.wait < v.Wait) {
			v.Wait = each.wait
		}
	}
	v.Reason = cmp.Or(v.Reason, fmt.Sprintf(format, strings.Join(v.Policies, ", "), what))
	return v
}
