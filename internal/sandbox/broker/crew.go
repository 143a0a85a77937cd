package broker

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

const (
	// busyCalls is how many calls earn a command threads of its own. Most commands
	// end sooner, and so never pay for starting one.
	busyCalls = 128
	// maxCrew bounds one command's threads, as does the number of processors.
	maxCrew = 16
	// threadCost is the descriptors that a thread holds outside the exclusive turn.
	threadCost = 6
	// ampleDescriptors is the limit below which we leave them all to the tools.
	ampleDescriptors = 4096
	// queueCheck is how many calls a thread answers between looks for a queue.
	queueCheck = 16
	// calmChecks is how many of those looks must find none before the command is
	// taken to have a single caller again.
	calmChecks = 128
	// restLimit is how long a thread that is not needed waits before it ends.
	restLimit = time.Second
)

// crew is the threads that answer one busy command. It grows while calls queue.
//
// The kernel wakes every waiting thread for each call. So only one waits there,
// and any other that runs out of work rests until there is a queue again.
type crew struct {
	attached *Attached
	intake   *trap.Intake
	limit    int32

	size    atomic.Int32
	waiting atomic.Int32  // threads that are in intake.Next
	wanted  chan struct{} // wakes a thread that rests
	ended   chan struct{} // closed once the command makes no more calls
	ending  atomic.Bool
	// crowded counts down from calmChecks since calls last overlapped.
	crowded atomic.Int32
}

// startCrew reports whether the command now has threads of its own.
func (a *Attached) startCrew() bool {
	a.broker.turn.RLock()
	defer a.broker.turn.RUnlock()
	if a.detached || descriptors.Limit() < ampleDescriptors {
		return false
	}
	intake, err := a.command.OpenIntake()
	if err != nil {
		return false
	}
	c := &crew{
		attached: a, intake: intake, limit: int32(min(runtime.NumCPU(), maxCrew)),
		wanted: make(chan struct{}), ended: make(chan struct{}),
	}
	if !c.grow() {
		intake.Close()
		return false
	}
	return true
}

// grow starts another thread, if there is room for one.
func (c *crew) grow() bool {
	size := c.size.Load()
	if size >= c.limit {
		return false
	}
	sandbox := c.attached.broker.sandbox
	lease := sandbox.Budget.Take(threadCost)
	if lease == nil || !c.size.CompareAndSwap(size, size+1) {
		lease.Release()
		return false
	}
	sandbox.AsTool(func(err error) {
		if err == nil {
			err = c.work()
		}
		if err != nil {
			sandbox.Failed(fmt.Errorf("the broker stopped: %w", err))
		}
		if c.size.Add(-1) == 0 {
			c.intake.Close()
		}
		lease.Release()
	})
	return true
}

// work answers calls until there will be no more, or the thread is not needed.
func (c *crew) work() error {
	call := &syscalls.Call{}
	for count := 1; !c.ending.Load(); count++ {
		if !c.startWaiting() {
			return nil
		}
		err := c.intake.Next(&call.Call)
		c.waiting.Add(-1)
		switch {
		case errors.Is(err, trap.ErrNoCallers), errors.Is(err, unix.ENOENT) && c.attached.isDetached():
			c.end()
		case errors.Is(err, unix.ENOENT):
		case err != nil:
			c.end()
			return err
		default:
			if count%queueCheck == 0 {
				c.lookForQueue()
			}
			call = c.attached.answer(call)
			if call == nil {
				c.end()
			}
		}
	}
	return nil
}

// startWaiting counts the thread among those that wait for a call, after a rest
// if another does so already. It returns false if the thread is to end instead.
func (c *crew) startWaiting() bool {
	if c.waiting.CompareAndSwap(0, 1) {
		return true
	}
	if !c.intake.HasQueue() {
		select {
		case <-c.wanted:
		case <-c.ended:
			return false
		case <-time.After(restLimit):
			return false // the one that was waiting is still at work
		}
	}
	c.waiting.Add(1)
	return true
}

// lookForQueue suits the crew, and the way that it is woken, to the number of callers.
func (c *crew) lookForQueue() {
	if c.limit == 1 {
		return
	}
	if !c.intake.HasQueue() {
		if c.crowded.Load() > 0 && c.crowded.Add(-1) == 0 {
			c.intake.WakeSynchronously(true)
		}
		return
	}
	if c.crowded.Swap(calmChecks) <= 0 {
		c.intake.WakeSynchronously(false)
	}
	if c.waiting.Load() == 0 {
		c.callForHelp()
	}
}

// callForHelp puts one more thread to work.
func (c *crew) callForHelp() {
	select {
	case c.wanted <- struct{}{}:
	default:
		c.grow()
	}
}

func (c *crew) end() {
	if !c.ending.Swap(true) {
		close(c.ended)
	}
}
