// Package idle ends a session that nobody calls. A call in progress is activity.
// A process in the background is not, or a tool could keep its session for ever.
package idle

import (
	"sync"
	"time"
)

// Timer expires once its limit has passed with no call in progress.
type Timer struct {
	limit  time.Duration
	expire func()

	mu       sync.Mutex
	timer    *time.Timer
	calls    int
	lastCall time.Time
	over     bool
}

// NewTimer starts a timer, which calls expire at most once, on a goroutine of its own.
func NewTimer(limit time.Duration, expire func()) *Timer {
	t := &Timer{limit: limit, expire: expire, lastCall: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(limit, t.fire)
	return t
}

// Begin starts a call, which End must follow. It reports false, and starts
// nothing, if the timer has expired or was stopped.
func (t *Timer) Begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return false
	}
	t.calls++
	t.lastCall = time.Now()
	t.timer.Stop()
	return true
}

// End ends a call.
func (t *Timer) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls--
	t.lastCall = time.Now()
	if t.calls == 0 && !t.over {
		t.timer.Reset(t.limit)
	}
}

// LastCall returns when a call last began or ended.
func (t *Timer) LastCall() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastCall
}

// Stop keeps the timer from expiring, and refuses further calls.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
	t.timer.Stop()
}

func (t *Timer) fire() {
	t.mu.Lock()
	// A call may have come between the alarm and the lock.
	due := !t.over && t.calls == 0 && time.Since(t.lastCall) >= t.limit
	t.over = t.over || due
	t.mu.Unlock()
	if due {
		t.expire()
	}
}
