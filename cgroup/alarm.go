package cgroup

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/futex.h.
const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

// shortSlice is the least that sched_setattr takes.
const shortSlice = 100 * time.Microsecond

// alarm puts one goroutine to sleep so that it wakes on time on a busy machine.
// The runtime's timers wait for whichever thread is free, and that thread for
// the end of the tool's time slice, in which a fork bomb doubles several times.
type alarm struct {
	cancelled atomic.Uint32 // a futex
	undo      func()
}

// newAlarm ties the calling goroutine to its thread until close.
func newAlarm(ctx context.Context) *alarm {
	runtime.LockOSThread()
	restoreSlice := shortenSlice()
	a := &alarm{}
	forget := context.AfterFunc(ctx, a.cancel)
	a.undo = func() {
		forget()
		restoreSlice()
	}
	return a
}

// shortenSlice lets this thread preempt others when it wakes, from Linux 6.12.
// It gains no more CPU time, and needs no privilege.
func shortenSlice() (restore func()) {
	attr, err := unix.SchedGetAttr(0, 0)
	if err != nil || attr.Policy != unix.SCHED_NORMAL {
		return func() {}
	}
	attr.Runtime = uint64(shortSlice)
	_ = unix.SchedSetAttr(0, attr, 0) // failing costs only precision
	return func() {
		attr.Runtime = 0 // the default
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

func (a *alarm) close() {
	a.undo()
	runtime.UnlockOSThread()
}

func (a *alarm) cancel() {
	a.cancelled.Store(1)
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&a.cancelled)), futexWakePrivate, 1)
}

// sleep may return early. It returns false once the context has ended.
func (a *alarm) sleep(duration time.Duration) bool {
	timeout := unix.NsecToTimespec(max(duration.Nanoseconds(), 0))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&a.cancelled)), futexWaitPrivate, 0, uintptr(unsafe.Pointer(&timeout)), 0, 0)
	return a.cancelled.Load() == 0
}
