// Package sockets answers the calls that make, bind and connect sockets. It makes
// each socket for the tool and keeps a copy, so that it can act on the one that
// it judged.
package sockets

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/process"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/netrules"
)

// Config is what decides about a sandbox's sockets.
type Config struct {
	Network     *netrules.Rules // at the start
	Reloads     bool            // Reload may be called
	Gateway     *gateway.Gateway
	UnixSockets []string // sockets.unix, resolved
	SSHAgent    string   // its socket, under sockets.ssh_agent
	Dialer      relay.Dialer
}

// Sandbox is what is known of one sandbox's sockets.
type Sandbox struct {
	*trap.Sandbox
	Config
	rules   atomic.Pointer[netrules.Rules]
	copies  keeper
	network network
}

// network is the broker's state about sockets, beyond the keeper's copies.
type network struct {
	names       *relay.Names
	joiner      relay.Joiner
	connections atomic.Int32
	peers       sync.Map // socket inode to the address that the tool asked for
	datagrams   switchboard
	carried     carriedSet

	agentConnections atomic.Int32

	// The broker's turn guards these.
	listeners map[uint64]bool // the inodes of the sandbox's TCP listeners
	unix      unixListeners
}

func (n *network) init(rules *netrules.Rules) {
	n.names = relay.NewNames(rules)
	n.listeners = map[uint64]bool{}
	n.unix.epoll = -1
	n.carried.all = map[*carried]bool{}
}

func (n *network) close() {
	n.datagrams.readers.Wait()
	n.joiner.Close()
	n.unix.close()
}

// New returns the state for a sandbox.
func New(sandbox *trap.Sandbox, config Config) *Sandbox {
	sb := &Sandbox{Sandbox: sandbox, Config: config}
	sb.rules.Store(config.Network)
	sb.copies.init(sandbox)
	sb.network.init(config.Network)
	return sb
}

// Sweep closes our copies of the sockets that have closed.
func (sb *Sandbox) Sweep() {
	if sb.copies.count() > 0 {
		sb.copies.sweep()
	}
	sb.network.unix.prune()
}

// Close releases all that is held, once every command has been closed.
func (sb *Sandbox) Close() {
	sb.copies.close()
	sb.network.close()
}

// Command is what is known of one command's sockets.
type Command struct {
	*trap.Command
	sandbox  *Sandbox
	dialer   relay.Dialer
	sending  atomic.Int32   // connections with data still to pass on
	copying  atomic.Int32   // connections that are carried unread
	draining sync.WaitGroup // closed stand-ins that still hold datagrams
}

// Attach adds a command. Any goroutine may call it.
func (sb *Sandbox) Attach(command *trap.Command) *Command {
	cmd := &Command{Command: command, sandbox: sb, dialer: sb.Dialer}
	cmd.dialer.Budget = sb.Budget
	cmd.dialer.OverBudget = command.ReportDialRefused
	return cmd
}

// Drain waits until what the command wrote before it ended has been passed on,
// as the kernel would go on sending it, or until ctx ends.
func (cmd *Command) Drain(ctx context.Context) {
	pause := 50 * time.Microsecond
	for cmd.sending.Load() > 0 && ctx.Err() == nil {
		time.Sleep(pause)
		pause = min(2*pause, 10*time.Millisecond)
	}
}

// AwaitDatagrams returns once all that the command sent on sockets that have
// been swept is delivered, or has its record.
func (cmd *Command) AwaitDatagrams() { cmd.draining.Wait() }

// Call is a trapped call on a socket.
type Call struct {
	*files.Call // a Unix socket has a path
	process     *process.Call
	sandbox     *Sandbox
	command     *Command
}

// Handle prepares to answer one of the command's calls.
func (cmd *Command) Handle(trapped *process.Call) Call {
	return Call{Call: trapped.Call, process: trapped, sandbox: cmd.sandbox, command: cmd}
}
