package sandbox

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events/journal"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/records"
)

// Process is one command in a sandbox, with all that it starts.
type Process struct {
	sandbox *Sandbox
	command Command
	id      string
	timeout time.Duration // 0 is none
	created time.Time
	errand  *errand // set if it moves a file, and runs no program

	callbacks callbacks
	signals   *signalRelay
	stdio     stdio
	history   *history.Recorder // nil until its first record
	gate      *gate.Gate        // nil if there is no tool policy
	asker     *asking.Asker     // nil unless on_violation is ask
	call      gate.Attempt      // has no Tool unless the command is a call of one

	dir     string // where it starts
	program string // the name that execve is given
	env     plan.Environment
	// execArgv and execEnv are what execve is given. For a script they differ
	// from Argv and env, by what saves the shell's state in stateFile.
	execArgv, execEnv []string
	stateFile         string

	// These serve a lasting sandbox.
	log           outputLog
	inputTurn     chan struct{} // holds one token while someone writes
	forked        atomic.Bool
	leftProcesses bool

	cell     atomic.Pointer[cell]
	spawned  *spawn.Process
	attached atomic.Pointer[broker.Attached] // nil until the tool may run
	applied  bool                            // a dry run's changes were approved, and made
	deadline time.Time                       // zero without a time limit, or before the tool starts

	ending  atomic.Pointer[ending] // the first reason to stop wins
	stopped chan struct{}          // closed when there is one

	// mu guards the fields below it, and keeps callbacks in the order of their records.
	mu      sync.Mutex
	journal *journal.Journal
	// returned is set once the result is out. Only in a lasting sandbox can a
	// process of the command still be running then.
	returned bool
	notes    []string // warnings that only the result has
	warnings []string // those that arose while the tool ran

	result  records.Result
	err     error
	started chan struct{} // closed once the command runs, or has failed to start
	done    chan struct{} // once the result is out
	gone    chan struct{} // once no process is left
}

func newProcess(s *Sandbox, command Command) *Process {
	p := &Process{
		sandbox:   s,
		command:   command,
		id:        cmp.Or(command.RunID, randomName()),
		timeout:   command.Timeout,
		created:   time.Now(),
		inputTurn: make(chan struct{}, 1),
		stopped:   make(chan struct{}),
		started:   make(chan struct{}),
		done:      make(chan struct{}),
		gone:      make(chan struct{}),
	}
	p.result.Enforcement = records.Enforcement{}
	p.journal = journal.New(p.id, command.Records, p.fail)
	p.journal.SetSession(s.config.Session)
	if policy := s.config.Policy; policy != nil && p.timeout == 0 {
		p.timeout = policy.Limits.Timeout
	}
	if p.timeout > 0 {
		p.journal.StartWithin(p.timeout)
	}
	return p
}

// tree is the command's processes.
func (p *Process) tree() proc.Tree { return proc.Tree(p.spawned.Guardian) }

// ending is why a command is being stopped.
type ending struct {
	reason   records.Reason
	exitCode int
	err      error
}

func (p *Process) stop(e ending) {
	if !p.ending.CompareAndSwap(nil, &e) {
		return
	}
	p.halt()
	close(p.stopped)
}

// halt leaves the command's calls unanswered, so that a tree that is about to
// be killed gets no further.
func (p *Process) halt() {
	if attached := p.attached.Load(); attached != nil {
		attached.Halt()
	}
}

func (p *Process) isStopped() bool { return p.ending.Load() != nil }

func (p *Process) fail(err error) {
	p.stop(ending{reason: records.Error, exitCode: ExitCannotStart, err: err})
}

// failure returns the ending of a command that could not start.
func failure(err error) ending {
	if errors.As(err, new(refusal)) {
		return ending{reason: records.PolicyViolation, exitCode: ExitRefused, err: err}
	}
	notStarted, isStartError := errors.AsType[plan.StartError](err)
	switch {
	case !isStartError:
		return ending{reason: records.Error, exitCode: ExitCannotStart, err: err}
	case errors.Is(notStarted.Cause, unix.ENOENT):
		return ending{reason: records.Error, exitCode: ExitNotFound, err: err}
	}
	return ending{reason: records.Error, exitCode: ExitRefused, err: err}
}
