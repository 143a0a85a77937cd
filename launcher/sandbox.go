package launcher

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Config describes a Sandbox. Its fields mean what those of Spec do.
type Config struct {
	Policy  *policies.Policy
	Workdir string
	Env     []string
	Hosts   map[string][]netip.Addr
	// Records receives the records of every command that has no writer of its own.
	// Commands write to it side by side, one whole line at a time.
	Records io.Writer
	Reload  func() (*policies.Policy, error)

	CgroupParent string
	FixedWorkdir bool
	NoFallback   bool
}

// Command describes one command in a Sandbox. Fields without a comment mean what
// those of Spec do.
type Command struct {
	Argv []string
	// Dir is where it starts, taken from the workdir. It grants nothing.
	Dir string
	// Env is added to the sandbox's variables.
	Env   []string
	Task  string
	RunID string
	// Timeout takes the place of the policy's limits.timeout.
	Timeout time.Duration

	// Stdout and Stderr are written to until the command returns, and never after.
	Stdin              io.Reader
	Stdout, Stderr     io.Writer
	DefaultOutputLimit int64
	// Records is written to until the command's last process has ended.
	Records io.Writer

	OnViolation func(records.Violation)
	OnWarning   func(string)
	OnApproval  func(records.Approval)
}

// Sandbox is a sandbox that lasts. Its commands share their private directories,
// their listeners and their limits on memory, processes and processors, and can
// signal each other. It is safe for concurrent use.
type Sandbox struct {
	inner   *sandbox.Sandbox
	records io.Writer
}

// Open makes a sandbox, which lasts until Close or until this program ends.
func Open(config Config) (*Sandbox, error) {
	inner, err := sandbox.Open(sandbox.Config{
		Policy:       config.Policy,
		Workdir:      config.Workdir,
		FixedWorkdir: config.FixedWorkdir,
		Env:          config.Env,
		Hosts:        config.Hosts,
		Reload:       config.Reload,
		CgroupParent: config.CgroupParent,
		NoFallback:   config.NoFallback,
		Records:      config.Records,
	})
	if err != nil {
		return nil, err
	}
	return &Sandbox{inner: inner, records: config.Records}, nil
}

// Start starts a command and does not wait for it. The error says that the
// sandbox is closed or full; one that the command meets comes from Wait. If ctx
// ends before the command returns, all the command's processes are killed.
func (s *Sandbox) Start(ctx context.Context, command Command) (*Process, error) {
	if command.Records == nil {
		command.Records = s.records
	}
	inner, err := s.inner.Start(ctx, sandbox.Command{
		Argv:               command.Argv,
		Dir:                command.Dir,
		Env:                command.Env,
		Task:               command.Task,
		RunID:              command.RunID,
		Timeout:            command.Timeout,
		Stdin:              command.Stdin,
		Stdout:             command.Stdout,
		Stderr:             command.Stderr,
		DefaultOutputLimit: command.DefaultOutputLimit,
		Records:            command.Records,
		OnViolation:        command.OnViolation,
		OnWarning:          command.OnWarning,
		OnApproval:         command.OnApproval,
	})
	if err != nil {
		return nil, err
	}
	return &Process{inner}, nil
}

// Run is Start and then Wait. The Result is never nil.
func (s *Sandbox) Run(ctx context.Context, command Command) (*Result, error) {
	process, err := s.Start(ctx, command)
	if err != nil {
		return sandbox.NotStarted(nil, sandbox.Command{RunID: command.RunID}, err), err
	}
	return process.Wait()
}

// Close kills every process in the sandbox, and removes its private directories.
func (s *Sandbox) Close() error { return s.inner.Close() }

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
