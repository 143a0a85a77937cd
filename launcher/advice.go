package launcher

import (
	"sync"

	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/records"
)

// lazyAdviser is made at the first violation, when the plan is complete.
type lazyAdviser struct {
	once sync.Once
	*advice.Adviser
}

// advise turns what the rules found lacking into the fix that a person is offered.
func (p *plan) advise(v *records.Violation) {
	if p.adviseCall(v) {
		return
	}
	adviser := &p.adviser
	adviser.once.Do(func() { adviser.Adviser = advice.New(p.spec.Policy, p.host.Workdir, p.host.Home) })
	offered := adviser.Advise(*v)
	v.Reason = offered.Reason
	v.Fix = offered.Fix
}

// adviseConnection gives the answer about a connection the fix that a run would.
func (p *plan) adviseConnection(c netrules.Connection, answer Answer) Answer {
	v := records.Violation{Kind: records.Network, Operation: "connect", Target: answer.Target, Binary: c.Binary,
		Policies: answer.Policies, Reason: answer.Reason, Fix: answer.Fix}
	p.advise(&v)
	answer.Reason = v.Reason
	answer.Fix = v.Fix
	return answer
}
