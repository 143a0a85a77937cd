// Package sandbox runs commands under a policy. With the packages beneath it,
// it is what stands between a hostile tool and the host.
//
// A Sandbox owns what lasts: the plan, the private directories, the limits and
// the broker. A Process is one command in it, with its own streams, records and
// result. Run is a sandbox with one process.
//
// The commands are not trusted. The policy, the Config and the calling program are.
package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/rates"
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

// Config describes a sandbox. Package launcher documents the fields.
type Config struct {
	Policy       *policies.Policy
	Workdir      string
	FixedWorkdir bool
	Env          []string
	Hosts        map[string][]netip.Addr
	Reload       func() (*policies.Policy, error)
	CgroupParent string
	NoFallback   bool
	Dedicated    bool
	DryRun       bool
	Task         string
	Agent        string
	Session      string

	// Call narrows the sandbox to one named tool, and supplies its command.
	Call *Call
	// Tool does the same for a lasting sandbox, whose commands are all calls of it.
	Tool string
	// Beside is a sandbox whose private directories this one may use too.
	Beside *Sandbox
	// Grants are shared with the session's other sandboxes. If it is nil, this one has its own.
	Grants *asking.Grants
	// Rates counts requests and calls. If it is nil, the session's meter does.
	Rates *rates.Meter
	// Gated asks for a gate even if the policy needs none.
	Gated bool
	// Records is where the commands' records go, if that is known. No tool may change it.
	Records io.Writer
}

// Call is a call of one of the policy's named tools.
type Call struct {
	Tool    string
	Args    json.RawMessage
	Preview string
}

// Command describes a process. Package launcher documents the fields.
type Command struct {
	Argv        []string
	Script      string
	Args        json.RawMessage
	Dir         string
	Env         []string
	Task        string
	Agent       string
	TraceParent string
	RunID       string
	Timeout     time.Duration

	Stdin              io.Reader
	Stdout, Stderr     io.Writer
	DefaultOutputLimit int64
	ShortensOutput     bool
	Records            io.Writer
	Terminal           *TerminalSize
	Unattended         bool
	KeepInput          bool
	Routine            bool

	OnViolation func(records.Violation)
	OnWarning   func(string)
	OnApproval  func(records.Approval)
	Mediate     func(context.Context, PassCall)
}
