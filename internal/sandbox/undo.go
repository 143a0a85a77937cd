package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/history/patch"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/records"
)

// A lasting sandbox offers the history of its own session, within its policy.

// UndoRequest says what to take back. Package launcher documents the fields.
type UndoRequest struct {
	RunID string
	Since bool
	Paths []string
}

func (s *Sandbox) ownRun(runID string) (*history.Run, error) {
	if s.untilClosed.Err() != nil {
		return nil, ErrClosed
	}
	return s.History().FindIn(s.config.Session, runID)
}

// Changes lists what one of the session's runs changed.
func (s *Sandbox) Changes(runID string) (*records.Changes, error) {
	run, err := s.ownRun(runID)
	if err != nil {
		return nil, err
	}
	return s.changesOf(run), nil
}

// ChangesSince lists the session's runs that changed a file, newest first.
func (s *Sandbox) ChangesSince(since time.Time) (all []*records.Changes, err error) {
	err = s.History().Each(func(run *history.Run) bool {
		if run.Started.Before(since) {
			return false
		}
		if run.Session != s.config.Session || run.DryRun {
			return true
		}
		if changes := s.changesOf(run); changes.ChangeCount > 0 {
			all = append(all, changes)
		}
		return true
	})
	return all, err
}

func (s *Sandbox) changesOf(run *history.Run) *records.Changes {
	all := run.Changes()
	changes := &records.Changes{RunID: run.RunID, Undoes: run.Undoes, Changes: s.listed(all), ChangeCount: len(all), UndoComplete: run.Complete()}
	if len(run.Records) == 0 {
		return changes
	}
	for first, err := range records.Read(bytes.NewReader(run.Records[0])) {
		if err == nil && first.Start != nil {
			changes.Argv = first.Start.Argv
			changes.Tool = first.Start.Tool
		}
	}
	return changes
}

func (s *Sandbox) listed(all []history.Change) []records.Change {
	listed := []records.Change{}
	for _, c := range all[:min(len(all), maxListedChanges)] {
		listed = append(listed, records.Change{Path: s.secrets.Redact(c.Path), Kind: c.Kind, From: s.secrets.Redact(c.From)})
	}
	return listed
}

// Diff writes the patch of one of the session's runs.
func (s *Sandbox) Diff(runID string, w io.Writer) error {
	run, err := s.ownRun(runID)
	if err != nil {
		return err
	}
	// The run may have had another policy, or a named tool's part of this one.
	hides := func(path string) bool { return !s.filesInForce().Decide(fsrules.Read, path).Allowed }
	return patch.Write(w, run, patch.Options{Hides: hides, UTF8: true})
}

// Undo takes back runs of the session, and writes the records of that to out.
func (s *Sandbox) Undo(request UndoRequest, out io.Writer) (*records.Undone, error) {
	if _, err := s.ownRun(request.RunID); err != nil {
		return nil, err
	}
	confined := history.UndoRequest{
		RunID: request.RunID, Since: request.Since,
		Session: s.config.Session, Sessionless: s.config.Session == "", Allow: s.refusedSteps,
	}
	for _, name := range request.Paths {
		confined.Paths = append(confined.Paths, s.restoredPath(name))
	}
	var undone *history.Undone
	var err error
	// Or a process in the background could change what a step means, once it has been judged.
	s.betweenCalls(func() { undone, err = s.History().Undo(confined) })
	if err != nil {
		return nil, err
	}
	if undone.RunID != "" {
		s.recordUndo(undone, out)
	}
	return &records.Undone{
		RunID: undone.RunID, Undoes: undone.Undoes,
		Changes: s.listed(undone.Changes), ChangeCount: len(undone.Changes), UndoComplete: undone.Complete,
	}, nil
}

// restoredPath does not follow the last name: a link there may be what the run made.
func (s *Sandbox) restoredPath(name string) string {
	absolute := filepath.Clean(plan.Absolute(fsrules.Resolve(s.Plan.Host.Workdir), name))
	return filepath.Join(fsrules.Resolve(filepath.Dir(absolute)), filepath.Base(absolute))
}

// betweenCalls runs work while no command of the sandbox can change a name.
func (s *Sandbox) betweenCalls(work func()) {
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	c := s.cell
	s.mu.Unlock()
	if c == nil {
		work()
		return
	}
	c.broker.BetweenCalls(work)
}

// recordUndo makes an undo a run in the records too. It has been done, so it
// stands even if they cannot be written.
func (s *Sandbox) recordUndo(undone *history.Undone, out io.Writer) {
	p := s.newDeed(Command{Argv: append([]string{"undo"}, undone.Undoes...), RunID: undone.RunID, Records: out})
	defer p.callbacks.close()
	err := p.writeFirstRecord()
	p.recordChanges(undone.Outcome, nil)
	_, _ = p.conclude(err)
}

// newDeed returns a run that has records and no process.
func (s *Sandbox) newDeed(command Command) *Process {
	p := newProcess(s, command)
	p.journal.Hide(s.secrets)
	p.result.Reason = records.Exited
	return p
}

// PassCall judges a call of the sandbox's tool that the caller carries out itself.
func (s *Sandbox) PassCall(ctx context.Context, command Command, preview string) (*records.Result, error) {
	command.Argv = []string{s.config.Tool}
	command.Routine = true
	p := s.newDeed(command)
	defer p.callbacks.close()
	defer p.closeHistory()
	return p.conclude(p.passAlone(ctx, preview))
}

func (p *Process) passAlone(ctx context.Context, preview string) error {
	if p.sandbox.config.Tool == "" {
		return errors.New("the sandbox has no tool whose call could be judged")
	}
	if err := p.prepareCall(); err != nil {
		return err
	}
	p.beginHistory()
	if err := p.writeFirstRecord(); err != nil {
		return err
	}
	p.openGate()
	p.call.Detail = func() string { return preview }
	verdict := p.gate.Pass(ctx, p.call)
	if verdict.Decision != records.Allow {
		return refusal{p.call.Event(verdict)}
	}
	return nil
}
