package sandbox

import (
	"cmp"
	"context"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// passGate judges the command while the tool waits in its execve, before its
// first instruction. Until then the terminal is ours, and can be asked.
func (p *Process) passGate(ctx context.Context) error {
	s := p.sandbox
	if s.Gate == nil || p.errand != nil {
		return nil
	}
	p.openGate()
	if err := p.keepToRates(); err != nil {
		return err
	}
	ctx, stop := p.signals.until(ctx)
	defer stop()
	for _, attempt := range p.attempts() {
		attempt.Prompt = s.config.Dedicated && !s.lasting && isTerminal(fsrules.Stream{FD: unix.Stdin})
		verdict := p.gate.Pass(ctx, attempt)
		if verdict.Decision != records.Allow {
			// Ctrl-C at the question must stop the caller's loop, whether or not the tool's death is seen.
			p.signals.sawInterrupt = p.signals.interrupted()
			p.result.Interrupted = p.signals.sawInterrupt
			return refusal{attempt.Event(verdict)}
		}
	}
	return nil
}

// openGate gives the command a gate that records to its own journal.
func (p *Process) openGate() {
	s := p.sandbox
	own := s.Gate.For(p.task())
	own.Recorder = gate.Recorder{State: s.Plan.Host.State, Hide: s.secrets.Hide, Events: p.handle, Grants: s.grants, Session: s.config.Session, RunID: p.id}
	if s.dry != nil {
		own.Original = s.dry.original
	}
	p.gate = own
}

func (p *Process) task() string { return cmp.Or(p.command.Task, p.sandbox.config.Task) }

// attempts lists what must pass before the command starts, in order.
func (p *Process) attempts() []gate.Attempt {
	if p.call.Tool == "" {
		return []gate.Attempt{p.programAttempt()}
	}
	call := p.call
	call.Dir = p.otherDir() // an earlier cd gives the same words another meaning
	return p.inOrder(call, p.programAttempt())
}

func (p *Process) programAttempt() gate.Attempt {
	return gate.Attempt{Action: toolrules.Action{Kind: toolrules.Exec, Binary: fsrules.Resolve(p.programPath()), Argv: p.command.Argv}}
}

// inOrder lists a call and the program that it starts.
func (p *Process) inOrder(call, program gate.Attempt) []gate.Attempt {
	program.Nested = true
	// Nobody is asked about a call whose program would then be refused.
	if p.gate.Judge(program).Decision == records.Deny && p.gate.Judge(call).Decision != records.Deny {
		return []gate.Attempt{program, call}
	}
	return []gate.Attempt{call, program}
}
