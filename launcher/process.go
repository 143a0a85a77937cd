package launcher

import (
	"context"
	"errors"
	"syscall"

	"github.com/sandboxd/sandboxd/internal/sandbox"
)

type (
	// TerminalSize is the size of a terminal, in characters. Zero is 24 by 80.
	TerminalSize = sandbox.TerminalSize
	// Output is a part of what a command has written.
	Output = sandbox.Output
	// Info describes a command.
	Info = sandbox.Info
)

// Errors of a Sandbox and its processes, for errors.Is.
var (
	ErrClosed     = sandbox.ErrClosed
	ErrBusy       = sandbox.ErrBusy
	ErrGone       = sandbox.ErrGone
	ErrNoInput    = sandbox.ErrNoInput
	ErrNoTerminal = sandbox.ErrNoTerminal
	ErrTooLarge   = sandbox.ErrTooLarge
)

// Process is one command in a Sandbox, with all that it starts.
type Process struct{ inner *sandbox.Process }

// RunID returns the id that the command's records have.
func (p *Process) RunID() string { return p.inner.ID() }

// Wait returns when the command's first process has ended. What that started
// lives on. The Result is never nil, and the error is as for Run.
func (p *Process) Wait() (*Result, error) { return p.inner.Wait() }

// Done is closed once no process of the command is left.
func (p *Process) Done() <-chan struct{} { return p.inner.Gone() }

// Signal sends a signal to each of the command's processes.
func (p *Process) Signal(signal syscall.Signal) error { return p.inner.Signal(signal) }

// Kill ends all the command's processes, and returns once they have ended.
func (p *Process) Kill() {
	p.inner.Kill(errors.New("the command was killed"))
	<-p.inner.Gone()
}

// Started is closed once the command is let run, or has failed to get that far.
func (p *Process) Started() <-chan struct{} { return p.inner.Started() }

// Returned is closed once Wait would return.
func (p *Process) Returned() <-chan struct{} { return p.inner.Returned() }

// Info describes the command as it is now.
func (p *Process) Info() Info { return p.inner.Info() }

// Output returns what the command has written to either stream, from offset on.
// The last MiB is kept. If there is nothing yet, it waits until ctx is done.
func (p *Process) Output(ctx context.Context, offset int64) Output {
	return p.inner.Output(ctx, offset)
}

// Input writes to the stdin of a command that has KeepInput or a Terminal. It
// waits while the command does not read, until ctx is done.
func (p *Process) Input(ctx context.Context, data []byte) error { return p.inner.Input(ctx, data) }

// CloseInput ends that stdin. On a terminal it types Ctrl-D.
func (p *Process) CloseInput(ctx context.Context) error { return p.inner.CloseInput(ctx) }

// Resize changes the size of the command's terminal.
func (p *Process) Resize(size TerminalSize) error { return p.inner.Resize(size) }
