package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// lazyAdviser is made at the first violation, when the plan is complete.
type lazyAdviser struct {
	once sync.Once
	*advice.Adviser
}

// Record turns a verdict into its record. This is where what the rules found
// lacking becomes the fix that a person is offered.
func (p *Plan) Record(verdict events.Verdict) records.Violation {
	v := verdict.Record()
	if p.adviseCall(&v) {
		return v
	}
	offered := p.ownAdviser().Advise(v, verdict.Lacks)
	v.Reason = offered.Reason
	v.Fix = offered.Grant.Fix()
	return v
}

// Question says what a person may be asked to grant for a verdict. The advice has no
// grant where nobody may be asked.
func (p *Plan) Question(verdict events.Verdict) advice.Advice {
	v := verdict.Record()
	if p.adviseCall(&v) {
		return advice.Advice{Reason: v.Reason}
	}
	return p.ownAdviser().AdviseQuestion(v, verdict.Lacks)
}

func (p *Plan) ownAdviser() *advice.Adviser {
	adviser := &p.adviser
	adviser.once.Do(func() { adviser.Adviser = advice.New(p.Policy, p.Host.Workdir, p.Host.Home) })
	return adviser.Adviser
}

// AdviseConnection gives the answer about a connection the fix that a run would.
func (p *Plan) AdviseConnection(c netrules.Connection, answer records.Answer, lacks grant.Grant) records.Answer {
	v := p.Record(events.Verdict{
		Attempt: events.Connect{Target: answer.Target}, By: events.Process{Binary: c.Binary},
		Policies: answer.Policies, Reason: answer.Reason, Lacks: lacks,
	})
	answer.Reason = v.Reason
	answer.Fix = v.Fix
	return answer
}

// adviseCall explains a denial that a named tool's own declaration causes,
// which no grant would lift.
func (p *Plan) adviseCall(v *records.Violation) bool {
	if p.Bound == nil || p.Bound.Within == nil || v.Kind == records.Tool {
		return false
	}
	var needs policies.Capability
	switch {
	case v.Kind == records.File && v.Operation == string(fsrules.Read):
		needs = policies.FilesystemRead
	case v.Kind == records.File:
		needs = policies.FilesystemWrite
	case v.Kind == records.Network:
		needs = policies.NetworkRead
	case slices.Contains(v.Policies, "exec.shell"):
		needs = policies.Shell
	}
	tool := p.Bound.Within
	if needs == "" || tool.Can(needs) {
		return false
	}
	v.Policies = []string{cmp.Or(tool.Source, "tools")}
	v.Reason = fmt.Sprintf("The tool %s does not declare the capability %s, so it cannot %s %q.", tool.Name, needs, v.Operation, v.Target)
	return true
}
