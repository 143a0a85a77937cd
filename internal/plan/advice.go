package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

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

// Advise turns what the rules found lacking into the fix that a person is offered.
func (p *Plan) Advise(v *records.Violation) {
	if p.adviseCall(v) {
		return
	}
	adviser := &p.adviser
	adviser.once.Do(func() { adviser.Adviser = advice.New(p.Policy, p.Host.Workdir, p.Host.Home) })
	offered := adviser.Advise(*v)
	v.Reason = offered.Reason
	v.Fix = offered.Fix
}

// AdviseConnection gives the answer about a connection the fix that a run would.
func (p *Plan) AdviseConnection(c netrules.Connection, answer records.Answer) records.Answer {
	v := records.Violation{Kind: records.Network, Operation: "connect", Target: answer.Target, Binary: c.Binary,
		Policies: answer.Policies, Reason: answer.Reason, Fix: answer.Fix}
	p.Advise(&v)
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
	v.Policies, v.Fix = []string{cmp.Or(tool.Source, "tools")}, ""
	v.Reason = fmt.Sprintf("The tool %s does not declare the capability %s, so it cannot %s %q.", tool.Name, needs, v.Operation, v.Target)
	return true
}
