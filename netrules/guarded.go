package netrules

import (
	"fmt"
	"strings"
)

// GuardedBy returns the same rules for a run whose tool policy can forbid
// requests to any host. forbids names the rules that could match a request on a
// connection. If there are any, its requests are all Governed, and it is refused
// where they could not be read.
func (r *Rules) GuardedBy(forbids func(Connection) []string) *Rules {
	guarded := *r
	guarded.forbids = forbids
	return &guarded
}

// Unreadable refuses an inspected connection that turned out not to carry HTTP
// that can be judged. cause is a sentence's start, without its full stop.
func (d Decision) Unreadable(cause string) Decision {
	if d.isDryRun() {
		return Decision{Policies: []string{dryRunRule}, Reason: fmt.Sprintf("%s; %s.", cause, whyDryRunReads)}
	}
	if len(d.forbids) == 0 {
		return Decision{Policies: d.Policies, Reason: cause + "."}
	}
	return Decision{Policies: d.forbids, Reason: fmt.Sprintf("%s; %s.", cause, d.whyGuarded())}
}

func (d Decision) whyGuarded() string {
	return fmt.Sprintf("the rule %s can forbid requests to it, unless that is narrowed by resource.host or resource.port", strings.Join(d.forbids, ", "))
}

// denyRaw refuses a connection that the tool policy must read, and the endpoint says not to.
func (d Decision) denyRaw() Decision {
	if d.isDryRun() {
		denied := d.deny(nil, whyDryRunReads+", and tls: skip and protocol: tcp keep them from being read")
		denied.Policies = []string{dryRunRule}
		return denied
	}
	const why = "the tool policy must read its requests, which tls: skip and protocol: tcp prevent"
	if len(d.forbids) == 0 {
		return d.deny(d.endpoints, why)
	}
	denied := d.deny(d.endpoints, why+"; "+d.whyGuarded())
	denied.Policies = append(denied.Policies, d.forbids...)
	return denied
}

func (r *Rules) forbidsOn(c Connection) []string {
	if r.forbids == nil {
		return nil
	}
	return r.forbids(c)
}
