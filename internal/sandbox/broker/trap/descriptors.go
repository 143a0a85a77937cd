package trap

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// ReadlinkAt returns a symlink's target.
func ReadlinkAt(dir int, name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buf[:])
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// OwnLink names one of our descriptors, for calls that take only paths. It
// leads to that very file, even a symlink, whatever has happened to its name.
func OwnLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// CloseAll closes each descriptor that is not negative.
func CloseAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// Dup returns a copy of fd that no program inherits.
func Dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// Readable waits at most limit for something to read.
func Readable(fd int, limit time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
	return n > 0
}

// EachDescriptor visits the link of every descriptor in the sandbox. It walks
// twice, since one walk can miss a process that is being reparented.
func (sb *Sandbox) EachDescriptor(visit func(pid int, fd, link string)) {
	seen := map[int]bool{}
	for range 2 {
		sb.Members.Walk(func(pid int) {
			if seen[pid] {
				return
			}
			seen[pid] = true
			for _, fd := range proc.Names(pid, "fd") {
				if link, err := ReadlinkAt(unix.AT_FDCWD, proc.Path(pid, "fd/"+fd)); err == nil {
					visit(pid, fd, link)
				}
			}
		})
	}
}
