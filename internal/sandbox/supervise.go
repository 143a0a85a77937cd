package sandbox

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

// drainPatience is how long a slow server gets to take a finished tool's last writes.
const drainPatience = 30 * time.Second

// superviseAlone returns once the first process has ended, or the run was
// stopped, and no process is left.
func (p *Process) superviseAlone(ctx context.Context) {
	c := p.cell.Load()
	events, stopListening := listenTo(p.spawned)
	defer stopListening()
	c.watchLimits(p.limitHit)
	p.awaitFirstProcess(ctx, events)

	finishing, release := p.untilDue(ctx)
	defer release()
	usage := p.endStragglers(finishing, events)
	c.stopWatching()
	p.checkExec()
	p.drain(finishing)
	p.noteUsage(usage)
}

// listenTo passes on a guardian's events. The channel closes if the guardian dies.
func listenTo(spawned *spawn.Process) (_ <-chan spawn.Event, stop func()) {
	events := make(chan spawn.Event)
	stopped := make(chan struct{})
	go func() {
		defer close(events)
		for {
			event, err := spawned.Next()
			if err != nil {
				return
			}
			select {
			case events <- event:
			case <-stopped:
				return
			}
		}
	}()
	return events, func() { close(stopped) }
}

// awaitFirstProcess returns when the command's first process has ended, or
// something has stopped the command.
func (p *Process) awaitFirstProcess(ctx context.Context, events <-chan spawn.Event) {
	start := time.Now()
	defer func() { p.result.Usage.WallMS = time.Since(start).Milliseconds() }()
	var timeUp <-chan time.Time
	if p.timeout > 0 {
		p.deadline = start.Add(p.timeout)
		timeUp = time.After(p.timeout)
	}
	for {
		select {
		case event, guarded := <-events:
			if !guarded {
				return
			}
			if !event.Status.Stopped() {
				p.noteExit(event.Status)
				return
			}
			p.firstProcessStopped(event.Status.StopSignal())
		case sig := <-p.signals.caught:
			p.signals.pass(p.tree(), p.spawned.Tool, sig.(unix.Signal))
		case <-p.signals.retry:
			p.tree().SignalAll(unix.SIGCONT)
		case <-timeUp:
			p.timeOut()
			return
		case <-ctx.Done():
			p.stop(ending{reason: records.Signaled, exitCode: exitKilled, err: context.Cause(ctx)})
			return
		case <-p.stopped:
			return
		}
	}
}

func (p *Process) noteExit(status unix.WaitStatus) {
	if !status.Signaled() {
		p.result.Reason = records.Exited
		p.result.ExitCode = status.ExitStatus()
		p.explainFailure()
		return
	}
	p.result.Reason = records.Signaled
	p.result.ExitCode = 128 + int(status.Signal())
	p.result.Interrupted = status.Signal() == unix.SIGINT && p.signals.interrupted()
}

func (p *Process) firstProcessStopped(by unix.Signal) {
	group := p.cell.Load().group
	if by == unix.SIGSTOP && group.Throttling() {
		return // that was us
	}
	// Only a running supervisor can keep these limits.
	needed := p.timeout > 0 || p.sandbox.Plan.Policy.Limits.CPUTime > 0 || len(group.Watched()) > 0
	p.signals.toolStopped(p.tree(), p.spawned.Tool, by, needed)
}

// endStragglers gives the processes that outlive the first a moment, and kills
// those that remain. It returns what the whole tree used.
func (p *Process) endStragglers(ctx context.Context, events <-chan spawn.Event) unix.Rusage {
	var last spawn.Event
	if p.endedByItself() {
		last = p.awaitStragglers(ctx, events)
	}
	p.halt()
	if last.Emptied {
		return last.Usage
	}
	if p.endedByItself() {
		p.nameStragglers()
	}
	return p.killTree(events)
}

// endedByItself reports whether the first process exited or crashed, and was
// not ended by us or by our caller's signal.
func (p *Process) endedByItself() bool {
	switch {
	case p.isStopped():
		return false
	case p.result.Reason == records.Signaled:
		return !p.result.Interrupted && !p.signals.passedEnd
	}
	return p.result.Reason == records.Exited
}

// untilDue returns a context that ends at the time limit, or when we are told to end.
func (p *Process) untilDue(ctx context.Context) (_ context.Context, release func()) {
	if p.deadline.IsZero() {
		return p.signals.until(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	ctx, stop := p.signals.until(ctx)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (p *Process) isOverdue() bool { return !p.deadline.IsZero() && !time.Now().Before(p.deadline) }

// drain lets the relay finish for a tool that exited by itself.
func (p *Process) drain(ctx context.Context) {
	attached := p.attached.Load()
	if attached == nil || p.result.Reason != records.Exited || p.isStopped() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	attached.Drain(ctx)
}

// checkExec tells a command that never started from one that failed.
func (p *Process) checkExec() {
	if p.result.Reason != records.Exited || p.result.ExitCode != ExitCannotStart || p.errand != nil {
		return
	}
	err := p.spawned.AwaitExec()
	if err == nil {
		return
	}
	refused, isExecError := errors.AsType[spawn.ExecError](err)
	if !isExecError {
		p.fail(err)
		return
	}
	_, missing := os.Stat(p.programPath())
	e := failure(plan.StartError{Command: p.command.Argv[0], Cause: refused.Errno, Exists: missing == nil})
	if p.hasViolations() {
		e.reason = records.PolicyViolation
	}
	p.stop(e)
}

// noteUsage takes the larger of what the guardian reaped and the cgroups counted.
func (p *Process) noteUsage(reaped unix.Rusage) {
	usage := &p.result.Usage
	usage.CPUMS = time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano()).Milliseconds()
	usage.PeakMemoryBytes = reaped.Maxrss * 1024
	if p.sandbox.lasting {
		return // the cgroups count every command together
	}
	counted := p.cell.Load().group.Usage()
	usage.CPUMS = max(usage.CPUMS, counted.CPU.Milliseconds())
	if p.result.Enforcement["memory"] == records.Kernel && counted.PeakMemory > 0 {
		usage.PeakMemoryBytes = counted.PeakMemory
		return
	}
	usage.PeakMemoryBytes = max(usage.PeakMemoryBytes, counted.PeakMemory)
}
