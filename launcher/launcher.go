// Package launcher runs a command in a sandbox: a Spec goes in, a Result comes
// out, and nothing of the run remains afterwards.
//
// The command is not trusted. The policy, the Spec and the calling program are.
package launcher

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"os"

	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Exit codes that are not the tool's own.
const (
	ExitTimeLimit   = 124
	ExitCannotStart = 125
	ExitRefused     = 126
	ExitNotFound    = 127

	exitKilled = 128 + 9
)

// Spec describes one run.
type Spec struct {
	Policy  *policies.Policy
	Argv    []string
	Call    *Call                   // a named tool, in place of Argv
	Task    string                  // what the user asked the agent for; shown to the classifier and to approvers
	Workdir string                  // default: the current directory
	Env     []string                // KEY to pass or KEY=VALUE to set, after the policy's
	Hosts   map[string][]netip.Addr // pins names to addresses; grants nothing

	// An *os.File is handed to the tool itself, unless limits.output needs a
	// pipe. Nil means /dev/null.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// DefaultOutputLimit caps each stream, in bytes, if the policy does not.
	DefaultOutputLimit int64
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

	RunID        string // default: a random one
	CgroupParent string
	// FixedWorkdir says that the caller has resolved Workdir and judged the result.
	// The run does not start if a link has since been put in its path.
	FixedWorkdir bool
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

// Result is how a run went.
type Result struct {
	records.RunEnd
	PolicySHA256    string              `json:"policy_sha256"`
	Enforcement     records.Enforcement `json:"enforcement"`
	Warnings        []string            `json:"warnings"`
	StdoutTruncated bool                `json:"stdout_truncated"`
	StderrTruncated bool                `json:"stderr_truncated"`
	Violations      []records.Violation `json:"violations"`
	Approvals       []records.Approval  `json:"approvals,omitempty"`
	// Interrupted says that Ctrl-C killed the tool of a dedicated run.
	Interrupted bool `json:"-"`
}

var initialized bool

// Init must be the first call in main. If this process was started to clear up
// after a supervisor that died, Init does that and exits.
func Init() {
	if len(os.Args) == 2 && os.Args[0] == spawn.GuardianName {
		clearUpOrphans(os.Args[1])
		os.Exit(0)
	}
	initialized = true
}

// Run runs the command to its end, or until ctx is done. The Result is never
// nil. The error says why the command did not start or the run broke off; a
// tool that fails, or meets a limit, is no error.
func Run(ctx context.Context, spec Spec) (*Result, error) {
	r := newRun(spec)
	defer r.heard.close()
	return r.conclude(r.execute(ctx))
}

// NotStarted returns the Result of a run that failed before Run could be called.
func NotStarted(spec Spec, cause error) *Result {
	result, _ := newRun(spec).conclude(cause)
	return result
}
