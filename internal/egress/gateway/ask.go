package gateway

import (
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/records"
)

// ask puts a request that no rule grants to a person, and waits. It returns false once it
// has refused the request. Any other is still to be judged.
func (x *exchange) ask() bool {
	if x.link.Asker == nil {
		return true
	}
	d := x.current()
	v := d.DecideRequest(x.request)
	if v.Passes() || v.Lacks.Empty() {
		return true
	}
	if granted := d.With(v.Lacks.Entries()).DecideRequest(x.request); !granted.Passes() || x.isForbidden(granted) {
		return true
	}
	waiter := x.link.Asker.Ask(x.violation(x.r.Method, v))
	if waiter == nil {
		return true
	}
	select {
	case <-waiter.Done():
	case <-x.abandoned.Done():
		waiter.Leave()
		return false
	}

	answer := waiter.Answer()
	if answer.Once != nil {
		x.once = answer.Once.Network
	}
	if answer.Refusal == "" {
		return true
	}
	x.verdict = v
	x.verdict.Reason = answer.Refusal
	x.answerDenial(errorPolicy)
	return false
}

// isForbidden reports whether the tool policy would refuse the request, even if it were granted.
func (x *exchange) isForbidden(granted netrules.Verdict) bool {
	for _, action := range gate.RequestActions(x.link.Decision.Connection(), granted, x.r.URL.RawQuery) {
		if x.link.Gate.Judge(gate.Attempt{Action: action}).Decision == records.Deny {
			return true
		}
	}
	return false
}
