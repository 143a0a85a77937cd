package sandbox

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// A lasting sandbox can be narrowed to one named tool. Each of its commands is
// then a call of that tool, and passes the tool policy as one.

func (p *Prepared) narrowTo(config Config) error {
	switch {
	case p.Plan.Policy.Tool(config.Tool) == nil:
		return fmt.Errorf("there is no tool called %.200q", config.Tool)
	case config.Reload != nil:
		// The new rules would not be narrowed.
		return fmt.Errorf("a call of %.200q takes no reload", config.Tool)
	}
	p.Plan.Narrow(config.Tool)
	return nil
}

// prepareCall settles which call the command is, if it is one.
func (p *Process) prepareCall() error {
	s := p.sandbox
	if s.config.Tool == "" || p.errand != nil {
		return nil
	}
	action, verdict := s.Gate.Prepare(s.config.Tool, p.command.Args)
	action.Argv = p.command.Argv // an approver must see what really runs
	p.call = gate.Attempt{Action: action}
	if verdict.Decision == records.Deny {
		return p.recordRefusal(refusal{p.call.Event(verdict)})
	}
	return nil
}

// PassInput judges text that is about to be typed into a command, as the call
// with these arguments that has the text as its script. The records are the
// command's. It may wait for a person until ctx ends, or the command does.
func (p *Process) PassInput(ctx context.Context, text string, args json.RawMessage) records.Answer {
	s := p.sandbox
	<-p.started
	if s.config.Tool == "" || p.attached.Load() == nil {
		return records.Answer{Decision: records.Deny, Reason: "The command is not a call that has started."}
	}
	ctx, cancel := p.untilGone(ctx)
	defer cancel()

	action, verdict := s.Gate.Prepare(s.config.Tool, args)
	action.Argv = []string{s.shell.program, "-c", text}
	// The detail is part of what is approved, so an approval covers no other command.
	detail := fmt.Sprintf("This is not run by itself. It is typed into run %s: %q", p.id, p.command.Argv)
	call := gate.Attempt{Action: action, Dir: p.dir, Detail: func() string { return detail }}
	if verdict.Decision == records.Deny {
		p.report(call.Event(verdict))
		return answerTo(call, verdict)
	}
	program := p.programAttempt()
	program.Argv = action.Argv
	for _, attempt := range p.inOrder(call, program) {
		verdict = p.gate.Pass(ctx, attempt)
		if verdict.Decision != records.Allow {
			return answerTo(attempt, verdict)
		}
	}
	return answerTo(call, verdict)
}

func answerTo(attempt gate.Attempt, verdict toolrules.Verdict) records.Answer {
	return records.Answer{Decision: verdict.Decision, Policies: verdict.Policies, Reason: verdict.Reason, Target: attempt.Target()}
}

func (p *Process) untilGone(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-p.gone:
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// TakeViolations returns what the next result's BackgroundViolations would have held.
func (s *Sandbox) TakeViolations() []records.Violation { return s.takeUnreported() }

// Home returns the commands' HOME.
func (s *Sandbox) Home() string { return s.dirs.Home }
