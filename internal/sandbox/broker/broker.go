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
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/gateway"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/notify"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Config is what the broker enforces, and for whom.
type Config struct {
	Listener int // the broker closes it
	Tree     proc.Tree
	First    int // the pid of the first process
	UID, GID int
	// HoldsSignals is set where a signal cannot restart a call that we have received.
	HoldsSignals bool
	// SharesTerminal is set where the tool can reach a terminal that is not its own.
	SharesTerminal bool
	// Dedicated is set where the process has no other use for its descriptors.
	Dedicated bool
	// Command, Argv and Env are those of the first execve. Its caller is still a
	// copy of the supervisor, whose memory we may not be able to read.
	Command   string
	Argv, Env []string
	Streams   []fsrules.Stream

	Policy      *policies.Policy
	Variant     syscalls.Variant
	Files       *fsrules.Rules
	Network     *netrules.Rules // at the start
	Reloads     bool            // Reload may be called
	Gateway     *gateway.Gateway
	Gate        *gate.Gate // set only if rules judge programs
	UnixSockets []string   // sockets.unix, resolved
	Dialer      relay.Dialer
	Ledger      *scratch.Ledger
	Tmp         *scratch.Tmp

	Report     func(records.Violation)
	Warn       func(string)
	Incomplete func()      // something may have been blocked without a record; ends the run under on_violation: kill
	Failed     func(error) // no further call will be answered
}

// Broker serves one sandbox.
type Broker struct {
	Config
	listener notify.Listener
	ctx      context.Context
	cancel   context.CancelFunc
	stop     int // an eventfd
	rules    atomic.Pointer[netrules.Rules]
	halted   atomic.Bool
	answers  sync.WaitGroup // whatever may still use the listener
	waiting  atomic.Int32
	budget   *descriptors.Account
	// markIncomplete is Incomplete without the end of the run.
	markIncomplete func()

	// These belong to the answering thread.
	started  bool
	refusals syscalls.Refusals // built on first use
	ownFDs   int               // our /proc/self/fd
	umask    *uint32           // read on first use
	own      owned
	lineage  lineage
	growing  growingFiles
	nameless namelessFiles
	drafts   []draft

	kept keeper
	net  network
}

// Start begins answering.
func Start(config Config) (*Broker, error) {
	b := &Broker{Config: config, listener: notify.Listener(config.Listener)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	var errStop, errFDs error
	b.stop, errStop = unix.Eventfd(0, unix.EFD_CLOEXEC)
	b.ownFDs, errFDs = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err := errors.Join(errStop, errFDs); err != nil {
		closeAll(b.stop, b.ownFDs, config.Listener)
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	b.failClosed()
	b.budget = descriptors.Open(config.Dedicated)
	b.Dialer.Budget = b.budget
	b.Dialer.OverBudget = b.reportDialRefused
	b.own.init(b)
	b.rules.Store(config.Network)
	b.lineage.init(config.Network, config.Reloads)
	b.kept.init(config.Tree)
	b.net.init(config.Network)
	b.listener.WakeSynchronously()
	b.answers.Add(1)
	b.asTool(func(err error) {
		defer b.answers.Done()
		if err == nil {
			err = b.serve()
		}
		if !errors.Is(err, notify.ErrStopped) {
			b.Failed(fmt.Errorf("the broker stopped: %w", err))
		}
	})
	return b, nil
}

func (b *Broker) serve() error {
	for {
		c := &call{b: b}
		if err := b.listener.Receive(&c.Call, b.stop); err != nil {
			return err
		}
		if r := c.dispatch(); r.kind != replyLater {
			c.finish(r)
		}
	}
}

// Halt leaves every trapped call unanswered from now on, so that a tree that
// is about to be killed gets no further.
func (b *Broker) Halt() { b.halted.Store(true) }

// Close stops the broker once the tree has ended.
func (b *Broker) Close() {
	b.Halt()
	b.net.flush()
	b.cancel()
	_, _ = unix.Write(b.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	// A call can be stuck on a dead file server. Its descriptors then stay open,
	// since closing them could point it at someone else's.
	if !waitAtMost(&b.answers, time.Second) {
		b.markIncomplete()
		return
	}
	b.settleAllDrafts()
	b.growing.checkAll(b)
	b.kept.close()
	b.net.close()
	b.own.close()
	closeAll(b.stop, b.ownFDs, b.Listener)
	b.budget.Close()
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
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
