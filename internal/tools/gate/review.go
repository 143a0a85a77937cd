package gate

import (
	"context"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// A rule can ask for approval of an action's changes. The action then passes only
// in a dry run, and the question is put once that is over.

// reviews are the questions that a dry run has put off.
type reviews struct {
	mu sync.Mutex
	// first is the action that the questions are about. Later ones only add to verdict.
	first   Attempt
	verdict toolrules.Verdict
}

// ReviewsChanges reports whether some rule asks for approval of changes.
func (g *Gate) ReviewsChanges() bool { return g.rules.ReviewsChanges() }

// putOff turns a verdict that asks for approval of changes into one about the action itself.
func (g *Gate) putOff(a Attempt, v toolrules.Verdict) toolrules.Verdict {
	if a.Kind == toolrules.HTTP || a.Server != "" {
		return refuseReview(v, "What a server does cannot be tried in a dry run.")
	}
	if g.Original == nil {
		return refuseReview(v, "Its changes must be approved, which takes a dry run. Start it as a run's own command, outside any session or shell.")
	}
	g.reviews.add(a, v)
	if len(v.Roles) == 0 {
		v.Decision = records.Allow
		v.Reason += " It may run in a copy of the workdir, and its changes wait for that approval."
	}
	return v
}

func refuseReview(v toolrules.Verdict, why string) toolrules.Verdict {
	return toolrules.Verdict{Decision: records.Deny, Policies: v.Policies, Reason: v.Reason + " " + why}
}

func (r *reviews) add(a Attempt, v toolrules.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := &r.verdict
	if all.Roles == nil {
		r.first = a
		*all = toolrules.Verdict{Decision: records.RequiresApproval, Reason: v.Reason, Wait: v.Wait}
	}
	all.Roles = appendNew(all.Roles, v.Reviewers)
	all.OtherApprover = all.OtherApprover || v.OtherApprover
	all.Policies = appendNew(all.Policies, v.Policies)
}

func appendNew(list, items []string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// AwaitsReview reports whether the run's changes need approval. It takes nil for no tool policy.
func (g *Gate) AwaitsReview() bool {
	if g == nil {
		return false
	}
	g.reviews.mu.Lock()
	defer g.reviews.mu.Unlock()
	return g.reviews.verdict.Roles != nil
}

// Review asks for approval of a dry run's changes, once its processes have ended. The
// approval is bound to changes, and not to note. It returns the outcome, which it has recorded.
func (g *Gate) Review(ctx context.Context, changes, note string) (Attempt, toolrules.Verdict) {
	g.reviews.mu.Lock()
	a := g.reviews.first
	v := g.reviews.verdict
	g.reviews.mu.Unlock()
	a.Detail = func() string { return changes }
	a.Prompt = false // the tool has had the terminal, and could have left an answer waiting in it
	asked := v
	asked.Reason += " " + note
	g.Events(a.Event(v))
	outcome := g.approve(ctx, a, asked)
	if outcome.Decision == records.Deny {
		outcome.Reason = v.Reason + outcome.Reason[len(asked.Reason):] + " Nothing was changed."
	}
	g.Events(a.Event(outcome))
	return a, outcome
}
