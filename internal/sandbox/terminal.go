package sandbox

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

func withTerminal(use func(fd int)) {
	if fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		use(fd)
		unix.Close(fd)
	}
}

// foreground returns the process group that has our terminal, or 0.
func foreground() int {
	var group uint32
	withTerminal(func(fd int) { group, _ = unix.IoctlGetUint32(fd, unix.TIOCGPGRP) })
	return int(group)
}

func setForeground(group int) {
	// It fails only if the group or the terminal has gone.
	withTerminal(func(fd int) { _ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, group) })
}

// underJobControl reports whether a shell could resume our process group. None
// can under `ssh -t` or `docker run -t`, where the group leads its session.
func underJobControl() bool {
	session, _ := unix.Getsid(0)
	return session != unix.Getpgrp()
}

// ownGroup returns the tool's process group if it has made one, or 0.
func ownGroup(tool int) int {
	if group, _ := unix.Getpgid(tool); group == tool {
		return group
	}
	return 0
}

// signalGroup signals only the tree's part of a group.
func signalGroup(tree proc.Tree, group int, sig unix.Signal) {
	tree.Walk(func(pid int) {
		if its, _ := unix.Getpgid(pid); its == group {
			_ = tree.Signal(pid, sig)
		}
	})
}

// stopSelf stops this process by the given signal, which the shell reports, and
// returns once it is resumed. os/signal cannot restore a default action.
func stopSelf(by unix.Signal) {
	type action [4]uint64 // the kernel's struct sigaction; zero is the default
	set := func(to, was *action) {
		const maskBytes = 8
		// It fails for SIGSTOP, which needs no help.
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(by), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(was)), maskBytes, 0, 0)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Ours is queued first. If the terminal's own is still pending and stops us,
	// SIGCONT then wipes ours, and we do not stop twice.
	var held, mask unix.Sigset_t
	held.Val[0] = 1 << (by - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &held, &mask)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), by)
	var caught action
	set(&action{}, &caught)
	defer set(&caught, nil)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
}
