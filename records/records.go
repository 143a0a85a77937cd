// Package records defines what a run reports: one JSON object for its start,
// one for each distinct thing that it blocked or did, and one for its end.
package records

import (
	"encoding/json"
	"time"
)

// Header holds the fields that every record has.
type Header struct {
	V     int       `json:"v"`
	Type  string    `json:"type"`
	Time  time.Time `json:"time"`
	RunID string    `json:"run_id"`
	Seq   int       `json:"seq"`
	// Session names the session that the run is a command of, if any.
	Session string `json:"session,omitempty"`
}

// Mechanism says what enforces a protection.
type Mechanism string

// The mechanisms, strongest first.
const (
	Kernel     Mechanism = "kernel"
	Supervisor Mechanism = "supervisor"
	None       Mechanism = "none"
)

// Enforcement maps files, syscalls, network, signals and the key of each
// requested limit to its mechanism.
type Enforcement map[string]Mechanism

// RunStart is written before the tool's first instruction runs.
type RunStart struct {
	Header
	// User runs sandboxd, on Host. Agent and Task are as the caller gave them.
	User  string `json:"user,omitempty"`
	Host  string `json:"host,omitempty"`
	Agent string `json:"agent,omitempty"`
	Task  string `json:"task,omitempty"`
	// TraceParent is the caller's place in a trace, in the form of W3C Trace Context.
	TraceParent string `json:"traceparent,omitempty"`

	Argv         []string        `json:"argv"`
	Tool         string          `json:"tool,omitempty"`
	Workdir      string          `json:"workdir"`
	Cwd          string          `json:"cwd,omitempty"` // where it starts, if not in the workdir
	Policy       json.RawMessage `json:"policy"`
	PolicySHA256 string          `json:"policy_sha256"`
	// PolicyFile is the last of the policy's own files, where a fix would go.
	PolicyFile  string      `json:"policy_file,omitempty"`
	Warnings    []string    `json:"warnings"`
	Enforcement Enforcement `json:"enforcement"`
	// DryRun says that the files of its activity records were changed only in a copy.
	DryRun bool `json:"dry_run,omitempty"`
}

// Decision is the verdict on an action.
type Decision string

// The verdicts.
const (
	Allow Decision = "allow"
	Warn  Decision = "warn" // allowed, but it would be denied if the rule were enforced
	Deny  Decision = "deny"

	RequiresApproval Decision = "requires_approval"
)

// Kind is the protection that a violation ran into.
type Kind string

// The kinds of violation.
const (
	File    Kind = "file"
	Exec    Kind = "exec"
	Network Kind = "network"
	HTTP    Kind = "http"
	Syscall Kind = "syscall"
	Process Kind = "process"
	Limit   Kind = "limit"
	Tool    Kind = "tool"
)

// Violation is something that the sandbox blocked. A record of the type
// "decision" has the same fields, for what the tool policy let through or held up.
type Violation struct {
	Header
	Decision  Decision `json:"decision"`
	Kind      Kind     `json:"kind"`
	Operation string   `json:"operation"`
	Target    string   `json:"target"`
	Binary    string   `json:"binary"`
	PID       int      `json:"pid"`
	Policies  []string `json:"policies"`
	Reason    string   `json:"reason"`
	Fix       string   `json:"fix,omitempty"`
	// Count is how often it happened. Only a finished run's result has it.
	Count int `json:"count,omitempty"`
}

// Outcome is what became of a request for approval.
type Outcome string

// The outcomes.
const (
	Pending    Outcome = "pending"
	Approved   Outcome = "approved" // for this once
	Remembered Outcome = "remembered"
	Granted    Outcome = "granted" // for the session, or for good
	Denied     Outcome = "denied"
	Expired    Outcome = "expired"
	Withdrawn  Outcome = "withdrawn" // the tool or the run ended first
)

// Approval is written when a person is asked, and again with the outcome.
type Approval struct {
	Header
	ID       string          `json:"id"`
	Outcome  Outcome         `json:"outcome"`
	By       string          `json:"by,omitempty"`
	Role     string          `json:"role,omitempty"`
	For      string          `json:"for,omitempty"`     // "session" or "good", if it was granted
	Comment  string          `json:"comment,omitempty"` // why it was denied
	Action   json.RawMessage `json:"action"`
	Shown    string          `json:"shown"`
	Policies []string        `json:"policies"`
	Reason   string          `json:"reason"`
	// Expires is when the request, or a remembered approval, runs out.
	Expires time.Time `json:"expires"`
}

// PolicyReload is written when a running sandbox's policy files change.
type PolicyReload struct {
	Header
	// Policy is the one now in force. It is absent if Error says why nothing changed.
	Policy       json.RawMessage `json:"policy,omitempty"`
	PolicySHA256 string          `json:"policy_sha256"`
	Warnings     []string        `json:"warnings"`
	Error        string          `json:"error,omitempty"`
}

// Reason says why a run ended.
type Reason string

// The ways in which a run ends.
const (
	Exited          Reason = "exited"
	Signaled        Reason = "signaled"
	Timeout         Reason = "timeout"
	CPUTime         Reason = "cpu_time"
	Memory          Reason = "memory"
	PolicyViolation Reason = "policy_violation"
	Error           Reason = "error"
)

// Usage is what the whole process tree consumed.
type Usage struct {
	WallMS          int64 `json:"wall_ms"`
	CPUMS           int64 `json:"cpu_ms"`
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

// RunEnd is written after the last process has gone.
type RunEnd struct {
	Header
	ExitCode int    `json:"exit_code"`
	Reason   Reason `json:"reason"`
	Error    string `json:"error,omitempty"`
	Usage    Usage  `json:"usage"`
	// ViolationCount is the number of violation records.
	ViolationCount int `json:"violation_count"`
	// Repeats maps the seq of each violation that happened more than once to
	// how often it did.
	Repeats map[int]int `json:"repeats"`
	// RecordsComplete is false when something blocked may have no record.
	RecordsComplete bool `json:"records_complete"`
	// ActivityComplete is false when something allowed may have no record.
	ActivityComplete bool `json:"activity_complete"`
	// Killed names the first 32 of the processes that outlived the command and
	// did not finish in the moment they were given. KilledCount counts them all.
	Killed      []KilledProcess `json:"killed,omitempty"`
	KilledCount int             `json:"killed_count,omitempty"`
}

// KilledProcess is one that a command left running.
type KilledProcess struct {
	PID    int    `json:"pid"`
	Binary string `json:"binary"`
}
