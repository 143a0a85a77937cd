package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/notify"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/records"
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
	// Streams are looked at by Attach. A regular file must stay open until Close.
	Streams []fsrules.Stream
	// OwnStreams is set where the streams were made after the ruleset, so that
	// only the broker can reopen them. A terminal among them is the command's /dev/tty.
	OwnStreams bool
	// SharesTerminal is set where the tool can reach a terminal that is not its own.
	SharesTerminal bool
	Gate           *gate.Gate // nil without a tool policy

	Report     func(records.Violation)
	Warn       func(string)
	Incomplete func() // something may have been blocked without a record
}

// Attached is a command whose calls the broker answers.
type Attached struct {
	Command
	b              *Broker
	listener       notify.Listener
	dialer         relay.Dialer
	judgesPrograms bool

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	closing sync.Once
	halted  atomic.Bool
	waiting sync.WaitGroup // calls that are finished in goroutines
	sending atomic.Int32   // connections with data still to pass on

	// The broker's turn guards these.
	detached bool
	started  bool // the first execve has been answered
	streams  streams
	lineage  lineage
	growing  growingFiles
	draining sync.WaitGroup // closed stand-ins that still hold datagrams
}

// Attach begins answering a command's calls. Any goroutine may call it.
func (b *Broker) Attach(command Command) *Attached {
	a := &Attached{Command: command, b: b, listener: notify.Listener(command.Listener)}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.judgesPrograms = a.Gate != nil && a.Gate.JudgesPrograms()
	a.dialer = b.Dialer
	a.dialer.Budget = b.budget
	a.dialer.OverBudget = a.reportDialRefused
	a.lineage = b.lineage.forCommand()
	a.noteStreams()
	a.listener.WakeSynchronously()
	b.commands.add(a)
	return a
}

// Halt leaves the command's trapped calls unanswered from now on, so that a
// tree that is about to be killed gets no further.
func (a *Attached) Halt() { a.halted.Store(true) }

// Drain waits until what the command wrote before it ended has been passed on,
// as the kernel would go on sending it, or until ctx ends.
func (a *Attached) Drain(ctx context.Context) {
	pause := 50 * time.Microsecond
	for a.sending.Load() > 0 && ctx.Err() == nil {
		time.Sleep(pause)
		pause = min(2*pause, 10*time.Millisecond)
	}
}

// Close releases all that is held for the command, once its tree has ended.
func (a *Attached) Close() { a.closing.Do(a.close) }

func (a *Attached) close() {
	a.Halt()
	flushing, stop := context.WithTimeout(context.Background(), flushPatience)
	defer stop()
	a.Drain(flushing)
	a.cancel()

	// A call can be stuck on a dead file server. Its descriptors then stay open
	// until it returns, since closing them could point it at someone else's.
	a.b.commands.remove(a)
	a.b.users.Add(1)
	released := finishesWithin(closePatience, func() {
		defer a.b.users.Done()
		a.detach()
		a.waiting.Wait()
		a.release()
	})
	if !released {
		a.Incomplete()
	}
}

// detach returns once no further call of the command's can be received.
func (a *Attached) detach() {
	a.b.turn.Lock()
	defer a.b.turn.Unlock()
	a.detached = true
}

func (a *Attached) release() {
	b := a.b
	b.turn.Lock()
	defer b.turn.Unlock()
	b.settleDraftsOf(a)
	a.growing.checkAll(a)
	b.sweep()
	a.draining.Wait()
	a.streams.close()
	unix.Close(a.Listener)
}

// caller is a process, as a record names it.
type caller struct {
	command *Attached
	binary  string
	pid     int
}

func (c *call) caller() caller { return caller{c.command, c.binary(), c.pid()} }

// firstProcess stands for the command, where no one process is the cause.
func (a *Attached) firstProcess() caller { return caller{a, a.Path, a.First} }

func (who caller) report(v records.Violation) {
	v.Binary = who.binary
	v.PID = who.pid
	who.command.Report(v)
}
