// Package files answers the calls that open, make, rename or change a file. It
// resolves each path as the tool's own call would, holds what it found, and acts
// on that very file.
package files

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// Config is what decides about a sandbox's files.
type Config struct {
	Rules  *fsrules.Rules // the broker's turn guards it
	Ledger *scratch.Ledger
	Tmp    *scratch.Tmp
	// Authority is the certificate of the run's authority as PEM, if it has one.
	Authority []byte
	Own       *scratch.OwnFiles
}

// Sandbox is what is known of one sandbox's files.
type Sandbox struct {
	*trap.Sandbox
	Config

	ownFDs   int     // our /proc/self/fd
	umask    *uint32 // read on first use
	ptys     ptys
	inotify  inotifyCopies
	nameless namelessFiles
	drafts   []draft

	handing [64]sync.Mutex // by inode; see handForReading

	mu       sync.Mutex
	commands map[*Command]bool
}

// New returns the state for a sandbox.
func New(sandbox *trap.Sandbox, config Config) (*Sandbox, error) {
	ownFDs, err := unix.Open("/proc/self/fd", pathOnly, 0)
	if err != nil {
		return nil, err
	}
	return &Sandbox{Sandbox: sandbox, Config: config, ownFDs: ownFDs, ptys: ptys{}, commands: map[*Command]bool{}}, nil
}

// Sweep closes our copies of the terminals and inotify instances that have closed.
func (sb *Sandbox) Sweep() {
	if len(sb.inotify.byMark) > 0 {
		sb.sweepInotify()
	}
	sb.ptys.prune()
}

// Close releases all that is held, once every command has been closed.
func (sb *Sandbox) Close() {
	for _, instance := range sb.inotify.byMark {
		instance.Close()
	}
	sb.ptys.close()
	sb.Own.Close()
	unix.Close(sb.ownFDs)
}

// Command is what is known of one command's files.
type Command struct {
	*trap.Command
	sandbox *Sandbox
	streams streams
	written writtenFiles
	history *history.Recorder
	probes  refusedProbes
}

// Attach adds a command. afterRuleset says that Landlock has no rule for its
// streams. Any goroutine may call it.
func (sb *Sandbox) Attach(command *trap.Command, inherited []fsrules.Stream, afterRuleset bool, changes *history.Recorder) *Command {
	cmd := &Command{Command: command, sandbox: sb, history: changes}
	cmd.streams.afterRuleset = afterRuleset
	cmd.noteStreams(inherited)
	sb.mu.Lock()
	defer sb.mu.Unlock()
	sb.commands[cmd] = true
	return cmd
}

// Close settles what the command left unfinished, once it has ended.
func (cmd *Command) Close() {
	cmd.sandbox.settleDraftsOf(cmd)
	cmd.written.checkAll(cmd)
	cmd.streams.close()
	cmd.sandbox.mu.Lock()
	defer cmd.sandbox.mu.Unlock()
	delete(cmd.sandbox.commands, cmd)
}

// Call is a trapped call that may name files.
type Call struct {
	*trap.Call
	sandbox *Sandbox
	command *Command

	lastPath relativePath // the one being resolved
	via      []string     // the symlinks in it so far

	confinement confinement
	isProbe     bool // the call only asks whether it could
	// refusals have no record yet, as a person may be asked about them.
	refusals []events.Verdict
}

// Handle prepares to answer one of the command's calls.
func (cmd *Command) Handle(trapped *trap.Call) Call {
	return Call{Call: trapped, sandbox: cmd.sandbox, command: cmd}
}
