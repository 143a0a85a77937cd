// Package process answers the calls that start a program, or that signal or
// adjust a process. It also knows which programs a process descends from.
package process

import (
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/netrules"
)

// Config is what decides about a sandbox's processes.
type Config struct {
	Rules *fsrules.Rules
	// KernelJudgesSignals is set where a signal can reach only members.
	KernelJudgesSignals bool
	// HoldsSignals is set where a signal cannot restart a call that we have received.
	HoldsSignals bool

	Network *netrules.Rules // at the start
	Reloads bool            // the network rules may change
}

// Sandbox is what is known of one sandbox's processes.
type Sandbox struct {
	*trap.Sandbox
	Config
	lineage lineage // what each command's starts from
}

// New returns the state for a sandbox.
func New(sandbox *trap.Sandbox, config Config) *Sandbox {
	sb := &Sandbox{Sandbox: sandbox, Config: config}
	sb.lineage.init(config.Network, config.Reloads)
	return sb
}

// Command is what is known of one command's processes.
type Command struct {
	*trap.Command
	sandbox        *Sandbox
	sharesTerminal bool
	judgesPrograms bool // its gate does
	lineage        lineage
}

// Attach adds a command. sharesTerminal says that it can reach a terminal that
// is not its own. Any goroutine may call it.
func (sb *Sandbox) Attach(command *trap.Command, sharesTerminal bool) *Command {
	return &Command{
		Command: command, sandbox: sb, sharesTerminal: sharesTerminal,
		judgesPrograms: command.Gate != nil && command.Gate.JudgesPrograms(),
		lineage:        sb.lineage.forCommand(),
	}
}

// Call is a trapped call that may start a program or reach a process.
type Call struct {
	*files.Call
	sandbox *Sandbox
	command *Command
}

// Handle prepares to answer one of the command's calls.
func (cmd *Command) Handle(trapped *files.Call) Call {
	return Call{Call: trapped, sandbox: cmd.sandbox, command: cmd}
}
