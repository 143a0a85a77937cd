package trap

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// AsTool runs work on a thread of its own that has the tool's identity, so
// that a root supervisor lends nothing. The thread is never unlocked, so the
// runtime destroys it afterwards and never reuses it.
func (sb *Sandbox) AsTool(work func(error)) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			work(sb.assumeIdentity())
			return
		}
		// The main thread cannot be destroyed, and its identity is the
		// process's. Occupy it until another thread has taken the work.
		defer runtime.UnlockOSThread()
		moved := make(chan struct{})
		sb.AsTool(func(err error) {
			close(moved)
			work(err)
		})
		<-moved
	}()
}

// assumeIdentity uses raw calls, which act on this thread alone.
func (sb *Sandbox) assumeIdentity() error {
	// See Listener.Install. Faults must still reach the runtime.
	blocked := ^uint64(1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGFPE-1))
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{blocked}}, nil); err != nil {
		return fmt.Errorf("block signals: %w", err)
	}
	if sb.UID != unix.Geteuid() || sb.GID != unix.Getegid() {
		// The saved ids stay ours, which keeps the tool's user from tracing us.
		const keep = ^uintptr(0)
		uid := uintptr(sb.UID)
		gid := uintptr(sb.GID)
		for _, c := range [][4]uintptr{{unix.SYS_SETGROUPS}, {unix.SYS_SETRESGID, gid, gid, keep}, {unix.SYS_SETRESUID, uid, uid, keep}} {
			if _, _, errno := unix.RawSyscall(c[0], c[1], c[2], c[3]); errno != 0 {
				return fmt.Errorf("take the tool's identity: %w", errno)
			}
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}
