package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Run runs one command in a sandbox of its own, and leaves nothing of either.
// The Result is never nil.
func Run(ctx context.Context, config Config, command Command) (*records.Result, error) {
	s := newSandbox(config)
	p := newProcess(s, command)
	s.processes = []*Process{p}
	defer s.closeGrants() // after a review, which can be approved for the session
	defer p.callbacks.close()
	defer p.closeHistory()

	p.signals = catchSignals(config.Dedicated)
	err := p.runAlone(ctx)
	p.keepDryRun()
	if leftover := s.close(); leftover != nil {
		p.note(fmt.Sprintf("could not clear up: %v", leftover))
	}
	p.review(ctx)
	p.signals.release()
	return p.conclude(err)
}

// NotStarted returns the Result of a run that failed before Run could be called.
func NotStarted(policy *policies.Policy, command Command, cause error) *records.Result {
	result, _ := newProcess(newSandbox(Config{Policy: policy}), command).conclude(cause)
	return result
}

// runAlone opens the sandbox, and sees its only command through.
func (p *Process) runAlone(ctx context.Context) error {
	s := p.sandbox
	if call := s.config.Call; call != nil && (p.command.Argv != nil || s.config.Reload != nil) {
		return fmt.Errorf("a call of %.200q takes no command and no reload", call.Tool)
	}
	err := s.open()
	p.call = s.Call
	p.journal.Hide(s.secrets)
	if refused, ok := errors.AsType[refusal](err); ok {
		return p.recordRefusedCall(refused)
	}
	if err != nil {
		return err
	}
	if s.config.Call != nil {
		p.command.Argv = s.Call.Argv
	}
	defer p.finishStdio(ctx)
	if err := p.start(ctx); err != nil {
		return err
	}
	defer p.detach()
	defer p.mediate(ctx)()
	p.superviseAlone(ctx)
	return nil
}

// recordRefusedCall writes the records of a call that got no further than its arguments.
func (p *Process) recordRefusedCall(refused refusal) error {
	s := p.sandbox
	// Only to mask them in the reason.
	s.secrets, _ = secrets.NewKeeper(s.Plan.Policy.Credentials, secrets.Host{Workdir: s.Plan.Host.Workdir, Home: s.Plan.Host.Home})
	p.journal.Hide(s.secrets)
	return p.recordRefusal(refused)
}

func (p *Process) recordRefusal(refused refusal) error {
	p.beginHistory()
	err := p.writeFirstRecord()
	if err == nil {
		err = refused
	}
	p.stop(failure(err))
	p.report(refused.Verdict)
	return err
}
