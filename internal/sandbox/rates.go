package sandbox

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/rates"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func (s *Sandbox) meter() *rates.Meter { return cmp.Or(s.config.Rates, &s.grants.Rates) }

// keepToRates counts a call of a named tool. It comes before the tool policy, so that a
// flood of calls does not reach an approver.
func (p *Process) keepToRates() error {
	s := p.sandbox
	name := p.call.Tool
	counting := []*policies.Policy{s.Plan.Policy}
	for _, ceiling := range s.Plan.Policy.Ceilings() {
		counting = append(counting, ceiling.Policy)
	}
	var limits []rates.Limit
	for _, policy := range counting {
		if tool := policy.Tool(name); tool != nil && tool.Rate != "" {
			limits = append(limits, rates.Limit{Key: name, Rate: tool.Rate, Source: tool.Source})
		}
	}
	if limits != nil && s.config.Dedicated {
		p.warn(fmt.Sprintf("the rate of %s holds only under serve and mcp; this call knows of no other", name))
	}
	excess := s.meter().Take(time.Now(), limits...)
	if excess == nil {
		return nil
	}
	p.result.RetryAfter = excess.RetryAfter
	event := p.call.Event(toolrules.Verdict{Decision: records.Deny, Policies: []string{excess.Source}, Reason: excess.Reason("The call of " + name)})
	p.handle(event)
	return refusal{event}
}
