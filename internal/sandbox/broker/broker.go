// Package broker answers the system calls that the filter traps.
//
// The tool can rewrite its memory and its descriptor table between our check
// and the kernel's use. So there are three answers, and each handler says why
// its choice is sound:
//
//   - proceed, only where the kernel enforces anyway, where no argument could
//     do harm, or where the decision rests on registers alone;
//   - act on the tool's behalf, from our own copy of the arguments, on
//     descriptors that we resolved and checked, with the tool's identity;
//   - fail. Any doubt or internal error ends here.
//
// Several threads answer, and take turns: see Broker.turn. Calls that can wait go
// to goroutines.
//
// Package syscalls has the table that gives each call its handler. The handlers
// are in files, process, sockets and ipc, and trap receives and answers for them.
package broker

import (
	"fmt"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/ipc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/process"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/sockets"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// Members is all of a sandbox's processes.
type Members = trap.Members

// Config is what the broker enforces for as long as the sandbox lasts.
type Config struct {
	Members  Members
	UID, GID int
	// HoldsSignals is set where a signal cannot restart a call that we have received.
	HoldsSignals bool
	// Dedicated is set where the process has no other use for its descriptors.
	Dedicated bool

	Policy      *policies.Policy
	Variant     syscalls.Variant
	Files       *fsrules.Rules
	Network     *netrules.Rules // at the start
	Reloads     bool            // Reload may be called
	Gateway     *gateway.Gateway
	UnixSockets []string // sockets.unix, resolved
	SSHAgent    string   // its socket, under sockets.ssh_agent
	Dialer      relay.Dialer
	Ledger      *scratch.Ledger
	Tmp         *scratch.Tmp
	Own         *scratch.OwnFiles

	Failed func(error) // the sandbox must end
}

// Broker serves one sandbox.
type Broker struct {
	sandbox  *trap.Sandbox
	commands commandSet
	users    sync.WaitGroup // the first thread, and commands that are closing
	rules    syscalls.Index // set before any call is received

	// turn is held while a call is answered, and guards the state of the handlers.
	// Quick handlers, which change nothing, share it. Any other has it alone, so no
	// change to a name can come between another call's check and its use.
	turn    sync.RWMutex
	files   *files.Sandbox
	process *process.Sandbox
	sockets *sockets.Sandbox
	ipc     *ipc.Sandbox
}

// Start makes a broker, which answers the commands that are attached to it.
func Start(config Config) (*Broker, error) {
	b := &Broker{}
	b.sandbox = &trap.Sandbox{
		Members: config.Members, UID: config.UID, GID: config.GID, Policy: config.Policy,
		Sweep: b.sweep, Failed: config.Failed,
	}
	var err error
	b.commands.changed, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b.files, err = files.New(b.sandbox, files.Config{
		Rules: config.Files, Ledger: config.Ledger, Tmp: config.Tmp, Own: config.Own, Authority: config.Gateway.AuthorityPEM(),
	})
	if err != nil {
		unix.Close(b.commands.changed)
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b.sandbox.Budget = descriptors.Open(config.Dedicated)
	b.process = process.New(b.sandbox, process.Config{
		Rules: config.Files, Network: config.Network, Reloads: config.Reloads,
		KernelJudgesSignals: config.Variant.KernelJudgesSignals(), HoldsSignals: config.HoldsSignals,
	})
	b.sockets = sockets.New(b.sandbox, sockets.Config{
		Network: config.Network, Reloads: config.Reloads,
		Gateway: config.Gateway, UnixSockets: config.UnixSockets, SSHAgent: config.SSHAgent, Dialer: config.Dialer,
	})
	b.ipc = ipc.New(b.sandbox, config.Ledger)
	b.startAnswering(config.Variant)
	return b, nil
}

func (b *Broker) startAnswering(variant syscalls.Variant) {
	b.users.Add(1)
	b.sandbox.AsTool(func(err error) {
		defer b.users.Done()
		if err == nil {
			b.rules = syscalls.NewIndex(variant)
			err = b.serve()
		}
		if err != nil {
			b.sandbox.Failed(fmt.Errorf("the broker stopped: %w", err))
		}
	})
}

// Reload puts new rules in force, for the open connections too. Once it returns, no call
// that was judged by the old ones is still being answered.
func (b *Broker) Reload(network *netrules.Rules, files *fsrules.Rules) {
	b.sockets.Reload(network)
	b.BetweenCalls(func() { b.files.Rules = files })
}

// Close closes the commands that are still attached, and stops the broker. All
// their trees must have ended.
func (b *Broker) Close() {
	var closing sync.WaitGroup
	for _, a := range b.commands.list() {
		closing.Go(a.Close)
	}
	closing.Wait()
	b.commands.stop()
	if !finishesWithin(closePatience, b.users.Wait) {
		return // a call is stuck, and may still use any descriptor
	}
	b.sockets.Close()
	b.files.Close()
	b.ipc.Close()
	unix.Close(b.commands.changed)
	b.sandbox.Budget.Close()
}

// sweep closes our copies of what the sandbox has closed.
func (b *Broker) sweep() {
	b.sockets.Sweep()
	b.files.Sweep()
}

// finishesWithin runs work, and leaves it running if it takes too long.
func finishesWithin(limit time.Duration, work func()) bool {
	done := make(chan struct{})
	go func() {
		work()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
