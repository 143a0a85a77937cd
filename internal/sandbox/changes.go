package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/records"
)

// maxListedChanges bounds those in a result. The history has them all.
const maxListedChanges = 10_000

// History returns the store of the runs in the sandbox's workdir.
func (s *Sandbox) History() history.Store {
	return history.For(s.Plan.Host.State, fsrules.Resolve(s.Plan.Host.Workdir))
}

// beginHistory comes before the command's first record.
func (p *Process) beginHistory() {
	s := p.sandbox
	undo := s.Plan.Policy.Undo
	var private string
	if s.dirs != nil { // a call that is refused has none
		private = s.dirs.Dir
	}
	// Root's store can read a file that the tool could only remove. We ask who we are
	// here, since the broker's threads have the tool's identity.
	var isClosed func(path string) bool
	if os.Geteuid() == 0 {
		isClosed = func(path string) bool { return isClosedTo(s.Plan.User, path) }
	}
	p.history = s.History().Begin(history.Config{
		Header: history.Header{
			RunID:   p.id,
			Session: s.config.Session,
			Workdir: history.Text(fsrules.Resolve(s.Plan.Host.Workdir)),
			Limits:  history.Limits{NoContents: undo.Off && s.dry == nil, Keep: undo.KeepFor(), MaxBytes: undo.MaxBytes()},
			DryRun:  s.config.DryRun || s.dry != nil,
			Private: history.Text(private),
		},
		Hides:    s.hides,
		IsClosed: isClosed,
	})
	p.journal.SetTrail(p.history.Trail)
}

// hides goes by the path alone, so it also covers a harmless file with a secret's name.
func (s *Sandbox) hides(path string) bool {
	files := s.filesInForce()
	return files.Sealed() && !files.Decide(fsrules.Read, s.dry.inCopy(path)).Allowed
}

// isClosedTo reports whether a file's mode, or its directory's, keeps a user from reading it.
func isClosedTo(user plan.User, path string) bool {
	lacks := func(name string, right uint32) bool {
		var stat unix.Stat_t
		if unix.Lstat(name, &stat) != nil || int(stat.Uid) == user.UID {
			return false
		}
		if int(stat.Gid) == user.GID {
			right <<= 3
		}
		return stat.Mode&right == 0
	}
	return lacks(path, unix.S_IROTH) || lacks(filepath.Dir(path), unix.S_IXOTH)
}

// noteChanges puts what the command has changed in its result.
func (p *Process) noteChanges() {
	outcome := p.changesSoFar()
	p.recordChanges(outcome, nil)
	result := &p.result
	result.DryRun = p.sandbox.config.DryRun || p.sandbox.dry != nil && !p.applied
	result.UndoComplete = outcome.Complete
	result.ChangeCount = len(outcome.Changes)
	result.Changes = []records.Change{}
	for _, change := range outcome.Changes[:min(len(outcome.Changes), maxListedChanges)] {
		result.Changes = append(result.Changes, p.masked(change.Change))
	}
	if !outcome.Complete && result.DryRun {
		p.warn("this dry run cannot be applied, as its changes could not all be kept: they pass undo.max_size, the disk is full, or you changed the same files meanwhile")
	} else if !outcome.Complete && !p.sandbox.Plan.Policy.Undo.Off {
		p.warn(whyIncomplete(outcome, p.id))
	}
}

func (p *Process) changesSoFar() (outcome history.Outcome) {
	switch {
	case p.history == nil:
		return history.Outcome{Complete: true} // it never ran
	case p.leftProcesses:
		p.attached.Load().BetweenCalls(func() { outcome = p.history.Returned() })
		return outcome
	}
	return p.history.Ended()
}

func whyIncomplete(outcome history.Outcome, runID string) string {
	for _, change := range outcome.Changes {
		if change.Unsaved != "" {
			return fmt.Sprintf("this run cannot be undone in full, as %q was not saved: %s; see: sandboxd log %s", change.Path, change.Unsaved, runID)
		}
	}
	return "this run cannot be undone in full, as some of its changes could not be recorded"
}

// closeHistory comes once no process of the command is left, and its last record is made.
func (p *Process) closeHistory() {
	switch {
	case p.history == nil:
	case p.command.Routine && p.wasUneventful():
		p.history.Discard()
	default:
		p.history.Close()
	}
}

func (p *Process) wasUneventful() bool {
	result := &p.result
	return result.ChangeCount == 0 && result.UndoComplete && len(result.Violations) == 0 && len(result.Approvals) == 0 && !result.LeftRunning
}
