package trap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Notification is struct seccomp_notif.
type Notification struct {
	ID     uint64
	Thread uint32
	_      uint32
	Number int32
	Arch   uint32
	_      uint64
	Args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// addFD is struct seccomp_notif_addfd.
type addFD struct {
	id                            uint64
	flags, source, target, access uint32
}

// Listener is the descriptor on which trapped calls arrive.
type Listener int

func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// WakeSynchronously says whether the kernel is to hand the CPU straight between
// caller and broker. For one caller that can be several times faster, but it
// draws several onto one processor. Kernels before 6.6 decline.
func (l Listener) WakeSynchronously(on bool) {
	var flags uintptr
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}

// Receive takes a call, and waits if there is none. It fails with ENOENT if the
// call has been withdrawn.
func (l Listener) Receive(call *Notification) error {
	*call = Notification{}
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(call))
	return err
}

// Valid reports whether the caller is still waiting. While it is, its thread
// id cannot have been reused, so what was read by that id came from it.
func (l Listener) Valid(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// send fails only when the caller has gone, and then nobody is left to tell.
func (l Listener) send(r response) {
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

// Continue lets the kernel run the call, rereading its arguments.
func (l Listener) Continue(id uint64) {
	l.send(response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// Return ends the call with a value, or with errno if that is not zero.
func (l Listener) Return(id uint64, value int64, errno unix.Errno) {
	l.send(response{id: id, value: value, errno: -int32(errno)})
}

// Install copies fd into the caller and returns its number there. With finish,
// that number also becomes the call's result, in one step. The thread must
// have signals blocked: an interrupted finish would return 0 to the caller.
func (l Listener) Install(id uint64, fd int, closeOnExec, finish bool) (int, error) {
	request := addFD{id: id, source: uint32(fd)}
	if closeOnExec {
		request.access = unix.O_CLOEXEC
	}
	if finish {
		request.flags = unix.SECCOMP_ADDFD_FLAG_SEND
	}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}
