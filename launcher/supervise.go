package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// killInterval separates passes over a tree that is being killed.
	killInterval = 2 * time.Millisecond
	// killPatience is how long we wait for processes that are stuck in the kernel.
	killPatience = 30 * time.Second
	// drainPatience is how long a slow server gets to take a finished tool's last writes.
	drainPatience = 30 * time.Second
)

// supervise returns once the first process has ended, or the run was stopped,
// and no process is left.
func (r *run) supervise(ctx context.Context, signals *signalRelay) {
	start := time.Now()
	if limit := r.spec.Policy.Limits.Timeout; limit > 0 {
		r.deadline = start.Add(limit)
	}
	events, done := make(chan spawn.Event), make(chan struct{})
	defer close(done)
	go func() {
		defer close(events)
		for {
			event, err := r.process.Next()
			if err != nil {
				return
			}
			select {
			case events <- event:
			case <-done:
				return
			}
		}
	}()
	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(context.Background())
	watcher.Go(func() { r.group.Watch(watching, r.limitHit) })

	r.awaitEnd(ctx, events, signals)
	finishing, release := r.untilDue(ctx, signals)
	defer release()
	var last spawn.Event
	if r.endedByItself(signals) {
		last = r.awaitStragglers(finishing, events)
	}
	r.result.Usage.WallMS = time.Since(start).Milliseconds()
	if b := r.attached.Load(); b != nil {
		b.Halt()
	}
	usage := last.Usage
	if !last.Emptied {
		if r.endedByItself(signals) {
			r.nameStragglers()
		}
		usage = r.killTree(events)
	}
	stopWatching()
	watcher.Wait()
	r.checkExec()
	r.drain(finishing)

	measured := r.group.Usage()
	r.result.Usage.CPUMS = max(measured.CPU, time.Duration(usage.Utime.Nano()+usage.Stime.Nano())).Milliseconds()
	if r.result.Usage.PeakMemoryBytes = measured.PeakMemory; r.result.Enforcement["memory"] != records.Kernel || measured.PeakMemory == 0 {
		r.result.Usage.PeakMemoryBytes = max(measured.PeakMemory, usage.Maxrss*1024)
	}
}

// untilDue returns a context that ends at the time limit, or when we are told to end.
func (r *run) untilDue(ctx context.Context, signals *signalRelay) (_ context.Context, release func()) {
	if r.deadline.IsZero() {
		return signals.until(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, r.deadline)
	ctx, stop := signals.until(ctx)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (r *run) isOverdue() bool { return !r.deadline.IsZero() && !time.Now().Before(r.deadline) }

// endedByItself reports whether the first process exited or crashed, and was
// not ended by us or by our caller's signal.
func (r *run) endedByItself(signals *signalRelay) bool {
	if r.ending.Load() != nil {
		return false
	}
	return r.result.Reason == records.Exited || r.result.Reason == records.Signaled && !r.result.Interrupted && !signals.passedEnd
}

// drain lets the relay finish for a tool that exited by itself.
func (r *run) drain(ctx context.Context) {
	b := r.attached.Load()
	if b == nil || r.result.Reason != records.Exited || r.ending.Load() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	b.Drain(ctx)
}

func (r *run) awaitEnd(ctx context.Context, events <-chan spawn.Event, signals *signalRelay) {
	limits := r.spec.Policy.Limits
	var deadline <-chan time.Time
	if limits.Timeout > 0 {
		deadline = time.After(time.Until(r.deadline))
	}
	tree := proc.Tree(r.process.Guardian)
	for {
		select {
		case event, guarded := <-events:
			switch status := event.Status; {
			case !guarded:
				return
			case status.Stopped():
				if status.StopSignal() != unix.SIGSTOP || !r.group.Throttling() {
					// Only a running supervisor can keep these limits.
					needed := limits.Timeout > 0 || limits.CPUTime > 0 || len(r.group.Watched()) > 0
					signals.toolStopped(tree, r.process.Tool, status.StopSignal(), needed)
				}
			case status.Signaled():
				r.result.Reason, r.result.ExitCode = records.Signaled, 128+int(status.Signal())
				r.result.Interrupted = status.Signal() == unix.SIGINT && signals.interrupted()
				return
			default:
				r.result.Reason, r.result.ExitCode = records.Exited, status.ExitStatus()
				return
			}
		case sig := <-signals.caught:
			signals.pass(tree, r.process.Tool, sig.(unix.Signal))
		case <-signals.retry:
			tree.SignalAll(unix.SIGCONT)
		case <-deadline:
			r.timeOut()
			return
		case <-ctx.Done():
			r.stop(ending{records.Signaled, exitKilled, context.Cause(ctx)})
			return
		case <-r.stopped:
			return
		}
	}
}

func (r *run) timeOut() {
	limit := r.spec.Policy.Limits.Timeout
	r.stop(ending{reason: records.Timeout, exitCode: ExitTimeLimit})
	r.reportLimit("timeout", limit.String(), fmt.Sprintf("The run was killed at its time limit of %s.", limit))
}

func (r *run) reportLimit(key, limit, reason string) {
	binary := fsrules.Resolve(r.plan.absolute(r.command))
	r.report(records.Violation{Kind: records.Limit, Operation: key, Target: limit, Binary: binary, PID: r.process.Tool,
		Policies: []string{"limits." + key}, Reason: reason})
}

func (r *run) limitHit(hit cgroup.Hit) {
	const mib = 1 << 20
	switch hit.Key {
	case "memory":
		r.stop(ending{reason: records.Memory, exitCode: exitKilled})
		limit := fmt.Sprintf("%.6gMiB", float64(hit.Limit)/mib)
		r.reportLimit(hit.Key, limit, fmt.Sprintf("The run was killed at its memory limit of %s, with a peak of %.1fMiB.", limit, float64(hit.Used)/mib))
	case "cpu_time":
		r.stop(ending{reason: records.CPUTime, exitCode: ExitTimeLimit})
		limit := time.Duration(hit.Limit).String()
		r.reportLimit(hit.Key, limit, fmt.Sprintf("The run was killed at its limit of %s of CPU time.", limit))
	default:
		outcome := "could not start another"
		if hit.Fatal {
			outcome = "was killed"
			r.stop(ending{reason: records.PolicyViolation, exitCode: ExitRefused})
		}
		r.reportLimit(hit.Key, fmt.Sprint(hit.Limit), fmt.Sprintf("The run reached its limit of %d processes and threads, and %s.", hit.Limit, outcome))
	}
}

// checkExec tells a command that never started from one that failed.
func (r *run) checkExec() {
	if r.result.Reason != records.Exited || r.result.ExitCode != ExitCannotStart {
		return
	}
	err := r.process.AwaitExec()
	if refused, ok := errors.AsType[spawn.ExecError](err); ok {
		_, missing := os.Stat(r.plan.absolute(r.command))
		e := failure(startError{r.spec.Argv[0], refused.Errno, missing == nil})
		if r.journal.Any() {
			e.reason = records.PolicyViolation
		}
		r.stop(e)
	} else if err != nil {
		r.fail(err)
	}
}

// killTree kills until the guardian has nothing left, and returns what it reaped.
func (r *run) killTree(events <-chan spawn.Event) unix.Rusage {
	guardian := r.process.Guardian
	giveUp := time.Now().Add(killPatience)
	for time.Now().Before(giveUp) {
		r.group.Kill()
		freezeGroup(guardian)
		proc.Tree(guardian).SignalAll(unix.SIGKILL)
		for next := time.After(killInterval); next != nil; {
			select {
			case event, guarded := <-events:
				if event.Emptied {
					return event.Usage
				}
				if !guarded {
					r.lostGuardian()
					return unix.Rusage{}
				}
			case <-next:
				next = nil
			}
		}
	}
	r.fail(errors.New("some of the tool's processes are stuck in the kernel and did not die"))
	return unix.Rusage{}
}

// freezeGroup stops the guardian's process group, the guardian excepted. No
// fork can outrun a signal to a group, so a fork bomb holds still for the kill.
func freezeGroup(guardian int) {
	_ = unix.Kill(-guardian, unix.SIGSTOP)
	_ = unix.Kill(guardian, unix.SIGCONT)
}

// lostGuardian handles a guardian that someone outside has killed. Its orphans
// come to us if we are a subreaper; our own earlier children are spared.
func (r *run) lostGuardian() {
	r.fail(errors.New("the guardian process was killed"))
	r.group.Kill()
	if guardian, err := proc.ReadStat(r.process.Guardian); err == nil && r.spec.Dedicated {
		killDescendants(func(stat proc.Stat) bool { return stat.Start >= guardian.Start })
	}
}

// killDescendants kills the chosen processes beneath this one, until none lives.
func killDescendants(chosen func(proc.Stat) bool) {
	tree := proc.Tree(os.Getpid())
	// One quiet pass proves little: a process that forks and exits can slip by
	// it, but leaves one more zombie each time.
	for giveUp, last := time.Now().Add(killPatience), -1; time.Now().Before(giveUp); time.Sleep(killInterval) {
		alive, seen := 0, 0
		tree.Walk(func(pid int) {
			if stat, err := proc.ReadStat(pid); err == nil && chosen(stat) {
				seen++
				if (stat.State != 'Z' || stat.Threads > 1) && tree.Signal(pid, unix.SIGKILL) == nil {
					alive++
				}
			}
		})
		if alive == 0 && seen == last {
			return
		}
		last = seen
	}
}

// clearUpOrphans is the guardian's work once its supervisor has died. It is
// still the subreaper, so the whole tree is beneath it.
func clearUpOrphans(state string) {
	killDescendants(func(proc.Stat) bool { return true })
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
	}
	scratch.Sweep(state, "")
}
