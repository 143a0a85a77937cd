package trap

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
)

// Command is one program started in the sandbox, with all that descends from it.
type Command struct {
	Listener Listener
	Tree     proc.Tree // its guardian's
	First    int       // the pid of its first process
	// Path, Argv and Env are those of the first execve.
	Path      string
	Argv, Env []string
	Gate      *gate.Gate    // nil without a tool policy
	Asker     *asking.Asker // nil unless on_violation is ask
	Events    events.Sink
	// Strings, if set, stands in for the memory of a fork of ours.
	Strings map[uint64]string
	// Context ends when the command is closed.
	Context context.Context
	// Started is set once the first execve has been answered.
	Started bool

	Sandbox *Sandbox

	halted atomic.Bool
	// threadedPID is the last process to call from a thread other than its first.
	threadedPID atomic.Int32
	waiting     sync.WaitGroup // calls that are finished in goroutines
}

// Receive takes a call into c. It fails with ENOENT if a signal has withdrawn it.
func (cmd *Command) Receive(c *Call) error {
	c.sandbox = cmd.Sandbox
	c.command = cmd
	return cmd.Listener.Receive(&c.Notification)
}

// Halt leaves the command's calls unanswered from now on.
func (cmd *Command) Halt() { cmd.halted.Store(true) }

// Halted reports whether Halt has been called.
func (cmd *Command) Halted() bool { return cmd.halted.Load() }

// AwaitCalls returns once no call is being finished in a goroutine.
func (cmd *Command) AwaitCalls() { cmd.waiting.Wait() }

// Warn tells the user of something that blocked nothing.
func (cmd *Command) Warn(text string) { cmd.Events(events.Warning{Text: text}) }

// Caller is a process, with the command that answers for it.
type Caller struct {
	events.Process
	Command *Command
}

// Caller names the caller, for a violation that may come after the call.
func (c *Call) Caller() Caller {
	return Caller{events.Process{Binary: c.Binary(), PID: c.PID()}, c.command}
}

// firstProcess stands for the command, where no one process is the cause.
func (cmd *Command) firstProcess() Caller {
	return Caller{events.Process{Binary: cmd.Path, PID: cmd.First}, cmd}
}

// Report records a violation by the process. Any goroutine may call it.
func (who Caller) Report(v events.Verdict) {
	v.By = who.Process
	who.Command.Events(v)
}
