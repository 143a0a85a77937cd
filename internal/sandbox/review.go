package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history/patch"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// Where a rule asks for approval of a command's changes, Run makes it a dry run,
// shows the approver its patch, and applies that. The gate refuses such a command
// outside a dry run, so no other route can start it.

// maxReviewedBytes bounds the patch that an approver is shown.
const maxReviewedBytes = 4 << 20

// expectsReview reports whether the gate will ask for approval of the changes of the
// sandbox's one command. That must be known before the command has a process.
func (s *Sandbox) expectsReview() bool {
	// A server of tools would keep its changes back until its client left.
	if s.lasting || s.config.Gated || s.Gate == nil || !s.Gate.ReviewsChanges() {
		return false
	}
	command := s.processes[0].command
	judge := s.Gate.For(s.processes[0].task())
	if s.config.Call != nil {
		command.Argv = s.Call.Argv
		if judge.Judge(s.Call).Reviewers != nil {
			return true
		}
	}
	env := s.Plan.Environment(s.dirs.Home, s.dirs.Tmp)
	env.Add(s.config.Env)
	dir := plan.Absolute(s.Plan.Host.Workdir, command.Dir)
	program, err := s.Plan.FindProgram(command.Argv, env["PATH"], dir)
	action := toolrules.Action{Kind: toolrules.Exec, Binary: fsrules.Resolve(plan.Absolute(dir, program)), Argv: command.Argv}
	return err == nil && judge.Judge(gate.Attempt{Action: action}).Reviewers != nil
}

// review applies the changes of a run that only the policy made a dry one, if they are approved.
func (p *Process) review(ctx context.Context) {
	s := p.sandbox
	switch {
	case s.dry == nil || p.history == nil:
	case s.config.DryRun && p.gate.AwaitsReview():
		p.warn("the policy asks for approval of these changes, so apply will refuse them; run the command without --dry-run to ask")
	case s.config.DryRun || p.isStopped() || p.result.Interrupted || p.signals.passedEnd:
	default:
		if err := p.applyIfApproved(ctx); err != nil {
			p.stop(failure(err))
		}
	}
}

func (p *Process) applyIfApproved(ctx context.Context) error {
	outcome := p.history.Ended()
	switch {
	case !outcome.Complete:
		return errors.New("nothing was changed, as the command's changes could not all be kept for approval")
	case len(outcome.Changes) == 0:
		return nil
	case !p.gate.AwaitsReview():
		return errors.New("nothing was changed, as the rule that asks for approval of the changes no longer matched when the command started")
	}
	kept := p.history.Kept()
	digest, err := kept.Digest()
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	var shown strings.Builder
	fmt.Fprintf(&shown, "# The command exited with %d. The SHA-256 of its changes is %s.\n", p.result.ExitCode, digest)
	err = patch.Write(&shown, kept, patch.Options{Terminal: true, MaxBytes: maxReviewedBytes})
	if err != nil {
		return fmt.Errorf("nothing was changed, as an approver cannot be shown the changes in %d MiB: %w", maxReviewedBytes>>20, err)
	}
	if err := p.askAbout(ctx, shown.String()); err != nil {
		return err
	}
	_, err = p.history.ApplyHeld(digest)
	p.applied = err == nil
	return err
}

func (p *Process) askAbout(ctx context.Context, changes string) error {
	ctx, stop := p.signals.until(ctx)
	defer stop()
	asked := time.Now()
	note := "It has run in a copy of the workdir. Approving makes the changes below; to take them back: sandboxd undo " + p.id
	attempt, verdict := p.gate.Review(ctx, changes, note)
	if !p.deadline.IsZero() {
		p.deadline = p.deadline.Add(time.Since(asked)) // the time limit is the command's, not the approver's
	}
	if verdict.Decision != records.Allow {
		return refusal{attempt.Event(verdict)}
	}
	return nil
}
