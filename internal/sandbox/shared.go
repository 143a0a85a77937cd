package sandbox

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

// A command of a lasting sandbox returns when its first process ends. Whatever
// that started lives on as the command's, until it ends or is killed.

// runShared sees a command of a lasting sandbox through.
func (p *Process) runShared(ctx context.Context) {
	defer close(p.gone)
	defer p.sandbox.finish(p)
	defer p.closeStdio()
	defer p.closeHistory()

	if err := p.startUnlessStopped(ctx); err != nil {
		close(p.started)
		p.publish(ctx, err)
		return
	}
	defer p.spawned.Close()
	events, stopListening := listenTo(p.spawned)
	defer stopListening()
	stopWatching := p.watchCPUTime()
	defer stopWatching()
	close(p.started)

	awaitErrand := p.serveErrand()
	p.awaitFirstProcess(ctx, events)
	// The kernel may have ended it for a limit that the watcher has yet to see.
	cell := p.cell.Load()
	cell.group.ReportBreaches(cell.limitHit)
	p.checkExec()
	p.keepShellState()
	p.leftProcesses = p.leavesProcesses()
	p.result.LeftRunning = p.leftProcesses
	if p.leftProcesses {
		p.noteUsage(p.usageSoFar())
		p.publish(ctx, nil)
		p.superviseLeftovers(events)
		return
	}
	p.noteUsage(p.awaitEmptyTree(events))
	awaitErrand()
	finishing, release := p.untilDue(ctx)
	p.drain(finishing)
	release()
	p.detach()
	p.publish(ctx, nil)
}

// startUnlessStopped is start, but a wait for approval ends when the command is killed.
func (p *Process) startUnlessStopped(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.sandbox.Gate != nil {
		go func() {
			select {
			case <-p.stopped:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return p.start(ctx)
}

// leavesProcesses reports whether the first process ended by itself, and others live on.
func (p *Process) leavesProcesses() bool {
	return p.endedByItself() && len(proc.ThreadChildren(p.spawned.Guardian, p.spawned.Guardian)) > 0
}

func (p *Process) usageSoFar() unix.Rusage {
	guardian, _ := proc.ReadStat(p.spawned.Guardian)
	return unix.Rusage{Utime: unix.NsecToTimeval(guardian.ChildCPU.Nanoseconds())}
}

// awaitEmptyTree kills only if it must: most commands have left nothing.
func (p *Process) awaitEmptyTree(events <-chan spawn.Event) unix.Rusage {
	p.halt()
	if p.endedByItself() {
		last, err := awaitEmpty(events, time.Second)
		if err == nil && last.Emptied {
			return last.Usage
		}
	}
	return p.killTree(events)
}

// publish makes the result, and lets Wait return.
func (p *Process) publish(ctx context.Context, startErr error) {
	p.finishStdio(ctx)
	if p.errand == nil && !p.command.Unattended {
		p.result.BackgroundViolations = p.sandbox.takeUnreported()
	}
	_, p.err = p.conclude(startErr)
	if !p.leftProcesses {
		p.closeHistory() // before the caller can ask for an undo
	}
	p.callbacks.close()
	close(p.done)
}

// superviseLeftovers returns once all that the command left running has ended.
func (p *Process) superviseLeftovers(events <-chan spawn.Event) {
	p.mu.Lock()
	sequel := p.journal
	sequel.Follow()
	p.mu.Unlock()
	defer sequel.Close()
	defer p.recordLateChanges()
	defer p.detach()

	select {
	case last := <-events:
		if last.Emptied {
			p.drain(p.sandbox.untilClosed)
			return
		}
	case <-p.stopped:
	}
	p.halt()
	p.killTree(events)
}

func (p *Process) hasReturned() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.returned
}

// ID returns the command's run id.
func (p *Process) ID() string { return p.id }

// Started is closed once the command runs, or has failed to start.
func (p *Process) Started() <-chan struct{} { return p.started }

// Returned is closed once Wait would return.
func (p *Process) Returned() <-chan struct{} { return p.done }

// Gone is closed once no process of the command is left.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// Wait returns when the command's first process has ended. The Result is never nil.
func (p *Process) Wait() (*records.Result, error) {
	<-p.done
	return &p.result, p.err
}

// Kill ends all the command's processes. why becomes its error, unless it has returned.
func (p *Process) Kill(why error) {
	p.stop(ending{reason: records.Signaled, exitCode: exitKilled, err: why})
}

// ErrGone means that no process of a command is left.
var ErrGone = errors.New("the command has ended")

// Signal sends a signal to each of the command's processes.
func (p *Process) Signal(sig unix.Signal) error {
	<-p.started
	if p.spawned == nil || !p.spawned.WhileOpen(func() { p.tree().SignalAll(sig) }) {
		return ErrGone
	}
	return nil
}
