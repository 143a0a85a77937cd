package launcher

import (
	"context"
	"io"
	"time"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/records"
)

// A Sandbox reaches the runs in its workdir whose session is its Name. Without a
// Name, those are the runs that had no session, such as Run's.

// Changes is what one run changed.
type Changes = records.Changes

// Undone is what an undo did.
type Undone = records.Undone

// Conflict is a path that stopped an undo.
type Conflict = history.Conflict

// ConflictError says that an undo changed nothing, and why.
type ConflictError = history.ConflictError

var (
	// ErrNoRun means that the sandbox reaches no run with that id.
	ErrNoRun = history.ErrNoRun
	// ErrNotChanged means that an undo names a path which its runs left alone.
	ErrNotChanged = history.ErrNotChanged
)

// UndoRequest says what to take back.
type UndoRequest struct {
	RunID string
	// Since takes back the later runs of the same session too.
	Since bool
	// Paths, if there are any, are the only ones to restore, with all beneath them.
	// A relative path is taken from the workdir.
	Paths []string
}

// Changes lists what a run changed.
func (s *Sandbox) Changes(runID string) (*Changes, error) { return s.inner.Changes(runID) }

// ChangesSince lists the runs that started since some time and changed a file, newest first.
func (s *Sandbox) ChangesSince(since time.Time) ([]*Changes, error) {
	return s.inner.ChangesSince(since)
}

// Diff writes what a run changed, as a patch that "git apply" takes. It leaves out
// the content of each file that the policy does not let a tool read.
func (s *Sandbox) Diff(runID string, w io.Writer) error { return s.inner.Diff(runID, w) }

// Undo takes back a run, and is a run itself. If a path has changed since, or the
// policy would not let a tool restore it, the error is a ConflictError.
func (s *Sandbox) Undo(request UndoRequest) (*Undone, error) {
	return s.inner.Undo(sandbox.UndoRequest(request), s.records)
}

// PassCall judges a call of Config.Tool that the caller will carry out itself, and
// records it as a run. Of the command, only Args and what describes the run count.
// Whoever approves it sees preview. The error is nil if the call may go ahead.
func (s *Sandbox) PassCall(ctx context.Context, command Command, preview string) (*Result, error) {
	return s.inner.PassCall(ctx, s.commandOf(command), preview)
}
