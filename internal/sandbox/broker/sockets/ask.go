package sockets

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/netrules"
)

// Under on_violation: ask, a connection that no rule grants stays in progress while a
// person is asked, as if its server were slow to answer. Nothing is resolved or dialled
// until it is approved.

// mostSYNRetries is the kernel's highest. With the usual six, a connection that is kept
// in progress would time out after two minutes.
const mostSYNRetries = 127

// askToConnect reports whether a person is asked about a refused connection.
func (c *Call) askToConnect(s *socket, asked address, r route) (_ trap.Reply, isAsked bool) {
	denial := r.decision
	if c.command.Asker == nil || denial.Lacks.Empty() {
		return trap.Reply{}, false
	}
	// Who the caller is can be told only now. A program that would forfeit the grant,
	// as by preloading a library of the tool's, is not asked about.
	wider, err := c.sandbox.rules.Load().With(denial.Lacks.Entries())
	if err != nil {
		return trap.Reply{}, false
	}
	r.decision = c.process.DecideConnection(wider, r.host, r.port)
	if !r.decision.Allowed {
		return trap.Reply{}, false
	}
	r.waiter = c.command.Asker.Ask(events.Verdict{
		Attempt: events.Connect{Target: hostPort(r.host, r.port)}, By: r.caller.Process,
		Policies: denial.Policies, Reason: denial.Reason, Lacks: denial.Lacks,
	})
	if r.waiter == nil {
		return trap.Reply{}, false
	}
	select {
	case <-r.waiter.Done():
		if r.waiter.Answer().Refusal != "" {
			return trap.Result(unix.EACCES), true
		}
	default:
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_SYNCNT, mostSYNRetries) // else it only gives up sooner
	return c.relay(s, asked, r), true
}

// awaitApproval returns the route as it has been approved, if it needed to be.
func (r route) awaitApproval() (route, error) {
	if r.waiter == nil {
		return r, nil
	}
	answer := r.waiter.Answer()
	if answer.Refusal != "" {
		return r, unix.EACCES
	}
	if answer.Once != nil {
		r.once = answer.Once.Network
	}
	r.decision = r.decide(r.sandbox.rules.Load())
	if !r.decision.Allowed {
		r.deny(r.decision)
		return r, unix.EACCES
	}
	return r, nil
}

// decide judges the route's connection by other rules, with what was approved for it alone.
func (r route) decide(rules *netrules.Rules) netrules.Decision {
	if wider, err := rules.With(r.once); err == nil {
		rules = wider
	}
	return rules.Decide(r.decision.Connection())
}
