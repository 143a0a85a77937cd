// Package launcher runs commands in a sandbox.
//
// [Run] is the short way: a Spec goes in, a Result comes out, and nothing of the
// run remains afterwards. [Open] gives a [Sandbox] that lasts, in which any
// number of commands can be started, each a [Process].
//
// The commands are not trusted. The policy, the Spec and the calling program are.
package launcher

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/rates"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Exit codes that are not the tool's own.
const (
	ExitTimeLimit   = sandbox.ExitTimeLimit   // 124
	ExitCannotStart = sandbox.ExitCannotStart // 125
	ExitRefused     = sandbox.ExitRefused     // 126
	ExitNotFound    = sandbox.ExitNotFound    // 127
)

// Spec describes one run.
type Spec struct {
	Policy  *policies.Policy
	Argv    []string
	Call    *Call                   // a named tool, in place of Argv
	Task    string                  // what the user asked the agent for; shown to the classifier and to approvers
	Agent   string                  // who runs the command, for the records; no rule reads it
	Workdir string                  // default: the current directory
	Dir     string                  // where the command starts, taken from the workdir; it grants nothing
	Env     []string                // KEY to pass or KEY=VALUE to set, after the policy's
	Hosts   map[string][]netip.Addr // pins names to addresses; grants nothing

	// An *os.File is handed to the tool itself, unless limits.output needs a
	// pipe. Nil means /dev/null.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// DefaultOutputLimit caps each stream, in bytes, if the policy does not.
	DefaultOutputLimit int64
	// ShortensOutput says that Stdout and Stderr keep to the limit themselves, and
	// get all of the output. An excess is still a violation.
	ShortensOutput bool
	// Records receives JSON Lines as the run goes. If it fails, the run stops.
	Records io.Writer

	// Reload, if set, loads the policy again whenever one of its files changes.
	// Its network sections then replace those of the running sandbox.
	Reload func() (*policies.Policy, error)

	// The On functions are optional. They are called one at a time, in the order
	// of events, and the tool does not wait for them. Run does: the last has
	// returned when Run returns.
	//
	// OnViolation hears of each violation when it first happens. The Result has
	// the count of repeats.
	OnViolation func(records.Violation)
	// OnWarning hears of each warning that arises while the tool runs.
	OnWarning func(string)
	// OnApproval hears when a person is asked, and of the outcome.
	OnApproval func(records.Approval)
	// Mediate, if set, runs beside a command that is a server of tools, and has
	// their calls judged by pass. It must return once ctx is done.
	Mediate func(ctx context.Context, pass PassCall)

	// Beside is an open sandbox whose HOME and TMPDIR the run may use, besides its own.
	Beside *Sandbox

	// Grants, if set, are shared with the other runs and sandboxes that have them.
	Grants *Grants
	// Rates, if set, makes the runs and sandboxes that have it share the policy's rates.
	Rates *Rates
	// TraceParent goes in the first record, so that an export puts the run under that span.
	TraceParent string
	// Session puts the run among those of the Sandbox with this Name, in the records and for Undo.
	Session string
	// Routine leaves the run out of the history, unless it changes a file, is refused
	// something or needs approval. Records still gets it.
	Routine bool

	RunID        string // default: a random one
	CgroupParent string
	// FixedWorkdir says that the caller has resolved Workdir and judged the result.
	// The run does not start if a link has since been put in its path.
	FixedWorkdir bool
	// DryRun runs the command in a private copy of the workdir, with no other tree
	// writable and only reading requests allowed. "sandboxd apply" makes its changes.
	DryRun bool
	// NoFallback refuses to start if a limit could only be watched.
	NoFallback bool
	// Dedicated says that the calling process exists for this run alone. Run
	// then passes its signals on to the tool, follows the tool's job control,
	// and becomes a subreaper.
	Dedicated bool
}

// Call is a call of one of the policy's named tools.
type Call struct {
	Tool string
	Args json.RawMessage // an object, or empty
	// Preview is shown to whoever approves the call, and is part of what they approve.
	Preview string
}

// Rates counts requests and calls against a policy's rates. The zero value is ready.
type Rates = rates.Meter

// Result is how a run went.
type Result = records.Result

// Answer is what the tool policy decides about a call.
type Answer = records.Answer

// PassCall takes a call of a server's tool through a run's tool policy, and
// into its records. It allows or denies, and may wait for a person until ctx ends.
type PassCall func(ctx context.Context, server, tool string, args json.RawMessage) Answer

// Init must be the first call in main. If this process was started to clear up
// after a supervisor that died, Init does that and exits.
func Init() { sandbox.Init() }

// Run runs the command to its end, or until ctx is done. The Result is never
// nil. The error says why the command did not start or the run broke off; a
// tool that fails, or meets a limit, is no error.
func Run(ctx context.Context, spec Spec) (*Result, error) {
	return sandbox.Run(ctx, spec.config(), spec.command())
}

// NotStarted returns the Result of a run that failed before Run could be called.
func NotStarted(spec Spec, cause error) *Result {
	return sandbox.NotStarted(spec.Policy, spec.command(), cause)
}

func (s Spec) config() sandbox.Config {
	return sandbox.Config{
		Policy:       s.Policy,
		Workdir:      s.Workdir,
		FixedWorkdir: s.FixedWorkdir,
		Env:          s.Env,
		Hosts:        s.Hosts,
		Reload:       s.Reload,
		CgroupParent: s.CgroupParent,
		NoFallback:   s.NoFallback,
		Dedicated:    s.Dedicated,
		DryRun:       s.DryRun,
		Task:         s.Task,
		Agent:        s.Agent,
		Session:      s.Session,
		Call:         (*sandbox.Call)(s.Call),
		Beside:       s.Beside.unwrap(),
		Grants:       s.Grants.unwrap(),
		Rates:        s.Rates,
		Gated:        s.Mediate != nil,
		Records:      s.Records,
	}
}

func (s Spec) command() sandbox.Command {
	command := sandbox.Command{
		Argv:               s.Argv,
		Dir:                s.Dir,
		RunID:              s.RunID,
		TraceParent:        s.TraceParent,
		Routine:            s.Routine,
		Stdin:              s.Stdin,
		Stdout:             s.Stdout,
		Stderr:             s.Stderr,
		DefaultOutputLimit: s.DefaultOutputLimit,
		ShortensOutput:     s.ShortensOutput,
		Records:            s.Records,
		OnViolation:        s.OnViolation,
		OnWarning:          s.OnWarning,
		OnApproval:         s.OnApproval,
	}
	if s.Mediate != nil {
		command.Mediate = func(ctx context.Context, pass sandbox.PassCall) { s.Mediate(ctx, PassCall(pass)) }
	}
	return command
}
