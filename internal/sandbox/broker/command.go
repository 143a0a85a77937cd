package broker

import (
	"context"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/process"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/sockets"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
)

const (
	// flushPatience gives even a tool that was killed a moment for its last writes.
	flushPatience = 500 * time.Millisecond
	// closePatience is how long Close waits for calls that are under way.
	closePatience = time.Second
)

// Command is one program started in the sandbox, with all that descends from it.
type Command struct {
	Listener int       // its filter's; the broker closes it
	Tree     proc.Tree // its guardian's
	First    int       // the pid of its first process
	// Path, Argv and Env are those of the first execve. Its caller is still a
	// copy of the supervisor, whose memory we may not be able to read.
	Path      string
	Argv, Env []string
	// Strings is set for a fork of ours that executes nothing, and whose memory is
	// closed to us. It holds each path that the fork will name, by its address.
	Strings map[uint64]string
	// Streams are looked at by Attach. A regular file must stay open until Close.
	Streams []fsrules.Stream
	// OwnStreams is set where the streams were made after the ruleset, so that
	// only the broker can reopen them. A terminal among them is the command's /dev/tty.
	OwnStreams bool
	// SharesTerminal is set where the tool can reach a terminal that is not its own.
	SharesTerminal bool
	Gate           *gate.Gate    // nil without a tool policy
	Asker          *asking.Asker // nil unless on_violation is ask

	Events  events.Sink       // takes all that its processes cause
	History *history.Recorder // is told of each change to a file, before it is made
}

// Attached is a command whose calls the broker answers.
type Attached struct {
	broker  *Broker
	command *trap.Command
	files   *files.Command
	process *process.Command
	sockets *sockets.Command

	cancel   context.CancelFunc
	closing  sync.Once
	detached bool // the broker's turn guards it

	// These belong to the sandbox's first thread.
	calls   int
	hasCrew bool
}

// Attach begins answering a command's calls. Any goroutine may call it.
func (b *Broker) Attach(c Command) *Attached {
	ctx, cancel := context.WithCancel(context.Background())
	command := &trap.Command{
		Sandbox: b.sandbox, Listener: trap.Listener(c.Listener), Tree: c.Tree, First: c.First,
		Path: c.Path, Argv: c.Argv, Env: c.Env, Strings: c.Strings,
		Gate: c.Gate, Asker: c.Asker, Events: c.Events, Context: ctx,
	}
	a := &Attached{
		broker: b, command: command, cancel: cancel,
		files:   b.files.Attach(command, c.Streams, c.OwnStreams, c.History),
		process: b.process.Attach(command, c.SharesTerminal),
		sockets: b.sockets.Attach(command),
	}
	command.Listener.WakeSynchronously(true)
	b.commands.add(a)
	return a
}

// Halt leaves the command's trapped calls unanswered from now on, so that a
// tree that is about to be killed gets no further.
func (a *Attached) Halt() { a.command.Halt() }

// BetweenCalls runs work while no call of the sandbox is being answered.
func (a *Attached) BetweenCalls(work func()) { a.broker.BetweenCalls(work) }

// BetweenCalls runs work while no call is being answered.
func (b *Broker) BetweenCalls(work func()) {
	b.turn.Lock()
	defer b.turn.Unlock()
	work()
}

// Drain waits until what the command wrote before it ended has been passed on,
// or until ctx ends.
func (a *Attached) Drain(ctx context.Context) { a.sockets.Drain(ctx) }

// RefusedProbes returns the command's latest access calls that the policy said no to.
func (a *Attached) RefusedProbes() []events.Verdict { return a.files.RefusedProbes() }

// Close releases all that is held for the command, once its tree has ended.
func (a *Attached) Close() { a.closing.Do(a.close) }

func (a *Attached) close() {
	a.Halt()
	a.command.Asker.Close()
	flushing, stop := context.WithTimeout(context.Background(), flushPatience)
	defer stop()
	a.Drain(flushing)
	a.cancel()
	a.sockets.ReportTraffic()

	// A call can be stuck on a dead file server. Its descriptors then stay open
	// until it returns, since closing them could point it at someone else's.
	a.broker.commands.remove(a)
	a.broker.users.Add(1)
	released := finishesWithin(closePatience, func() {
		defer a.broker.users.Done()
		a.detach()
		a.command.AwaitCalls()
		a.release()
	})
	if !released {
		a.command.Events(events.Unrecorded{})
	}
}

// detach returns once no further call of the command's can be answered.
func (a *Attached) detach() {
	a.broker.turn.Lock()
	defer a.broker.turn.Unlock()
	a.detached = true
}

func (a *Attached) isDetached() bool {
	a.broker.turn.RLock()
	defer a.broker.turn.RUnlock()
	return a.detached
}

func (a *Attached) release() {
	b := a.broker
	b.turn.Lock()
	defer b.turn.Unlock()
	a.files.Close()
	b.sweep()
	a.sockets.AwaitDatagrams()
	unix.Close(int(a.command.Listener))
}
