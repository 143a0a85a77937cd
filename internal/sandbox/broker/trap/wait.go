package trap

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxWaiting bounds the calls that are waiting at once, each on a thread.
	maxWaiting = 512
	// restartable is the kernel's ERESTARTSYS: EINTR, unless the pending
	// signal's handler has SA_RESTART.
	restartable = unix.Errno(512)
)

// Later finishes the call in a goroutine, so that it cannot hold up the rest.
// With asTool, that runs under the tool's identity.
func (c *Call) Later(asTool bool, work func() Reply) Reply {
	if err := c.MakeRoomToWait(); err != nil {
		return Result(err)
	}
	return c.FinishLater(asTool, work)
}

// MakeRoomToWait reserves what a waiting call needs, or records that there is no room.
func (c *Call) MakeRoomToWait() error {
	if c.sandbox.waiting.Load() >= maxWaiting {
		c.Report(LimitViolation("waiting_calls", "The sandbox already has as many calls waiting as sandboxd holds at once."))
		return unix.EAGAIN
	}
	return c.leaseForCall(len(c.fds) + waitingCost)
}

// FinishLater is Later, once there is room.
func (c *Call) FinishLater(asTool bool, work func() Reply) Reply {
	c.sandbox.waiting.Add(1)
	c.command.waiting.Add(1)
	run := func(err error) {
		defer c.command.waiting.Done()
		defer c.sandbox.waiting.Add(-1)
		if err != nil {
			c.Finish(Result(err))
		} else if r := work(); r.IsAnswered() {
			c.Release()
		} else {
			c.Finish(r)
		}
	}
	if asTool {
		c.sandbox.AsTool(run)
	} else {
		go run(nil)
	}
	return Reply{kind: replyLater}
}

// Wait calls ready, with a time for which it may block, until it returns true.
// The kernel holds signals back from a call that we have received, so Wait
// gives up when one is pending, as the real call would.
func (c *Call) Wait(limit time.Duration, ready func(time.Duration) bool) error {
	start := time.Now()
	waited := false
	for pause := time.Millisecond; !ready(pause); pause = min(2*pause, 20*time.Millisecond) {
		switch {
		case c.command.Context.Err() != nil || !c.StillWaits():
			return unix.ESRCH
		case limit > 0 && time.Since(start) >= limit:
			return unix.EAGAIN
		}
		waits, sure := c.signalled()
		switch {
		case sure:
			return restartable
		case waits && waited:
			// No other thread has taken it. If it is not this one's either,
			// the kernel would hand the tool restartable as it is.
			return unix.EINTR
		}
		waited = waits
	}
	return nil
}

// WaitFor is Wait for a channel to close.
func (c *Call) WaitFor(done <-chan struct{}) error {
	return c.Wait(0, func(pause time.Duration) bool {
		select {
		case <-done:
			return true
		case <-time.After(pause):
			return false
		}
	})
}

// signalled reports whether a signal waits for the caller, and whether that is sure.
func (c *Call) signalled() (waits, sure bool) {
	c.status = nil
	own, _ := c.StatusNumber("SigPnd", 16)
	shared, _ := c.StatusNumber("ShdPnd", 16)
	blocked, _ := c.StatusNumber("SigBlk", 16)
	threads, _ := c.StatusNumber("Threads", 10)
	if own&^blocked != 0 {
		return true, true
	}
	// One for the whole process most often goes to its first thread.
	waits = shared&^blocked != 0 && c.PID() == c.TID()
	return waits, waits && threads == 1
}
