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
// One thread answers in order. Calls that can wait go to goroutines.
package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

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

// Members is all of a sandbox's processes, whichever command they descend from.
// Guardians are not among them.
type Members interface {
	Has(pid int) bool
	Walk(visit func(pid int))
	// Signal fails with ESRCH if pid is no member.
	Signal(pid int, sig unix.Signal) error
}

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
	Dialer      relay.Dialer
	Ledger      *scratch.Ledger
	Tmp         *scratch.Tmp

	Failed func(error) // the sandbox must end
}

// Broker serves one sandbox.
type Broker struct {
	Config
	commands commandSet
	rules    atomic.Pointer[netrules.Rules]
	users    sync.WaitGroup // the answering thread, and commands that are closing
	waiting  atomic.Int32
	budget   *descriptors.Account
	lineage  lineage // what each command's starts from

	// turn is held while a call is answered, and guards the rest.
	turn     sync.Mutex
	refusals syscalls.Refusals // built on first use
	ownFDs   int               // our /proc/self/fd
	umask    *uint32           // read on first use
	own      owned
	nameless namelessFiles
	drafts   []draft

	kept keeper
	net  network
}

// Start makes a broker, which answers the commands that are attached to it.
func Start(config Config) (*Broker, error) {
	changed, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	ownFDs, err := unix.Open("/proc/self/fd", pathOnly, 0)
	if err != nil {
		unix.Close(changed)
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b := &Broker{Config: config, ownFDs: ownFDs, budget: descriptors.Open(config.Dedicated)}
	b.commands.changed = changed
	b.own.ptys = map[inode]leasedFD{}
	b.rules.Store(config.Network)
	b.lineage.init(config.Network, config.Reloads)
	b.kept.init(config.Members)
	b.net.init(config.Network)
	b.users.Add(1)
	b.asTool(func(err error) {
		defer b.users.Done()
		if err == nil {
			err = b.serve()
		}
		if err != nil {
			b.Failed(fmt.Errorf("the broker stopped: %w", err))
		}
	})
	return b, nil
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
	b.kept.close()
	b.net.close()
	b.own.close()
	closeAll(b.commands.changed, b.ownFDs)
	b.budget.Close()
}

// sweep closes our copies of what the sandbox has closed.
func (b *Broker) sweep() {
	if b.kept.count() > 0 {
		b.kept.sweep()
	}
	if len(b.kept.inotify.byMark) > 0 {
		b.kept.sweepInotify()
	}
	b.net.unix.prune()
	b.own.prunePtys()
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

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}
