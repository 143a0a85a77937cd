package launcher

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Config describes a Sandbox. Its fields mean what those of Spec do.
type Config struct {
	// Name is put in every record, as its session.
	Name string
	// Tool narrows the sandbox to what one of the policy's named tools declares.
	// Each command is then judged as a call of that tool.
	Tool string
	// Agent is that of each command that names none.
	Agent string

	Policy  *policies.Policy
	Workdir string
	Env     []string
	Hosts   map[string][]netip.Addr
	// Records receives the records of every command that has no writer of its own.
	// Commands write to it side by side, one whole line at a time.
	Records io.Writer
	Reload  func() (*policies.Policy, error)
	Grants  *Grants
	Rates   *Rates

	CgroupParent string
	FixedWorkdir bool
	NoFallback   bool
}

// Command describes one command in a Sandbox. Fields without a comment mean what
// those of Spec do.
type Command struct {
	// Argv starts in the workdir, with the sandbox's own variables.
	Argv []string
	// Script is run by bash, or by sh if there is no bash, in place of Argv. It starts
	// in the directory, and with the exported variables, that earlier scripts left.
	Script string
	// Args are those of the call, if the sandbox has a Tool. Argv or Script is still what runs.
	Args json.RawMessage
	// Dir is where it starts, taken from the workdir. It grants nothing.
	Dir string
	// Env is added to the variables, for this command alone.
	Env         []string
	Task        string
	Agent       string
	RunID       string
	TraceParent string
	// Timeout takes the place of the policy's limits.timeout.
	Timeout time.Duration

	// Stdout and Stderr are written to until the command returns, and never after.
	Stdin              io.Reader
	Stdout, Stderr     io.Writer
	DefaultOutputLimit int64
	ShortensOutput     bool
	// Records is written to until the command's last process has ended.
	Records io.Writer

	// Terminal gives the command a terminal of its own, whose output goes to Stdout.
	Terminal *TerminalSize
	// KeepInput keeps stdin open for Process.Input. A terminal always is.
	KeepInput bool
	// Unattended says that nobody waits for the command, so each of its violations
	// also goes in the sandbox's next result.
	Unattended bool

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
		Session:      config.Name,
		Tool:         config.Tool,
		Agent:        config.Agent,
		Policy:       config.Policy,
		Workdir:      config.Workdir,
		FixedWorkdir: config.FixedWorkdir,
		Env:          config.Env,
		Hosts:        config.Hosts,
		Reload:       config.Reload,
		CgroupParent: config.CgroupParent,
		NoFallback:   config.NoFallback,
		Records:      config.Records,
		Rates:        config.Rates,
		Grants:       config.Grants.unwrap(),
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
	inner, err := s.inner.Start(ctx, s.commandOf(command))
	if err != nil {
		return nil, err
	}
	return &Process{inner}, nil
}

func (s *Sandbox) commandOf(command Command) sandbox.Command {
	if command.Records == nil {
		command.Records = s.records
	}
	return sandbox.Command{
		Argv:               command.Argv,
		Script:             command.Script,
		Args:               command.Args,
		ShortensOutput:     command.ShortensOutput,
		Terminal:           command.Terminal,
		Unattended:         command.Unattended,
		KeepInput:          command.KeepInput,
		Dir:                command.Dir,
		Env:                command.Env,
		Task:               command.Task,
		Agent:              command.Agent,
		RunID:              command.RunID,
		TraceParent:        command.TraceParent,
		Timeout:            command.Timeout,
		Stdin:              command.Stdin,
		Stdout:             command.Stdout,
		Stderr:             command.Stderr,
		DefaultOutputLimit: command.DefaultOutputLimit,
		Records:            command.Records,
		OnViolation:        command.OnViolation,
		OnWarning:          command.OnWarning,
		OnApproval:         command.OnApproval,
	}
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

// Processes returns the commands that still have a process, and up to 64 that
// have ended, oldest first.
func (s *Sandbox) Processes() []*Process {
	var all []*Process
	for _, inner := range s.inner.Processes() {
		all = append(all, &Process{inner})
	}
	return all
}

// Process returns the one of Processes that has a run id, or nil.
func (s *Sandbox) Process(runID string) *Process {
	inner := s.inner.Process(runID)
	if inner == nil {
		return nil
	}
	return &Process{inner}
}

// Dir returns the directory in which the next Script will start.
func (s *Sandbox) Dir() string { return s.inner.ShellDir() }

// ReadFile copies a regular file to w, if the policy lets a tool read it. A
// relative path is taken from the workdir. The Result has any violation, and is
// never nil. An error about the file is an *os.PathError.
func (s *Sandbox) ReadFile(ctx context.Context, path string, w io.Writer) (*Result, error) {
	return s.inner.ReadFile(ctx, sandbox.Transfer{Path: path, Records: s.records}, w)
}

// WriteFile makes a file hold what r does, up to 1 GiB, if the policy lets a tool
// write it. It makes any directories above the file, and touches nothing until
// all of r has been read.
func (s *Sandbox) WriteFile(ctx context.Context, path string, r io.Reader) (*Result, error) {
	return s.inner.WriteFile(ctx, sandbox.Transfer{Path: path, Records: s.records}, r)
}
