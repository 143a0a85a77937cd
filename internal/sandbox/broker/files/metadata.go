package files

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Landlock sees none of the calls in this file, so none may ever proceed.

func (c *Call) findSubject(s Subject) (File, error) {
	switch {
	case s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return File{}, unix.EINVAL
	case s.byFD && s.Dir < 0:
		return File{}, unix.EBADF
	case s.byFD:
		return c.FindNamed(s.Dir, "", unix.AT_EMPTY_PATH)
	}
	return c.find(s.PathArgument, s.flags)
}

type change uint8

const (
	byOwner  change = iota // ordinarily needs ownership
	byWriter               // write permission will do
)

func (c *Call) alter(s Subject, kind change, act func(*File) error) trap.Reply {
	f, err := c.findSubject(s)
	if err != nil {
		return c.Unresolved(fsrules.Metadata, err)
	}
	var ordinary error
	if int(f.Stat.Uid) != c.sandbox.UID && (kind == byOwner || f.Permits(unix.W_OK) != nil) {
		ordinary = unix.EPERM
	}
	d := c.judge(fsrules.Metadata, &f)
	d.ByKernel = false
	if !d.Allowed {
		return c.Deny(d, fsrules.Metadata, &f, ordinary)
	}
	// Leave to write to /dev/null is not leave to take it from everyone else,
	// and a memfd that may not run must not be made executable.
	shared := (f.Is(unix.S_IFCHR) || f.Is(unix.S_IFBLK)) && !c.sandbox.ptys.has(&f) || onProc(f.FD)
	if shared && c.Name != "utimensat" || f.IsMemfd() && c.sandbox.Rules.LimitsExec() {
		if ordinary == nil {
			c.ReportFile(fsrules.Metadata, f.Path, nil, fmt.Sprintf("%q may be written to, but its permissions may not be changed.", f.Path))
		}
		return trap.Result(unix.EPERM)
	}
	if err := c.checkNameless(fsrules.Metadata, &f); err != nil {
		return trap.Result(err)
	}
	return c.Perform(func() error {
		c.recordTouch(&f)
		err := act(&f)
		if !errors.Is(err, errRecorded) {
			c.NoteFileCapability(fsrules.Metadata, f.Path, err)
		}
		return err
	})
}

// Chmod answers chmod and its kin.
func (c *Call) Chmod(s Subject, mode uint32) trap.Reply {
	return c.alter(s, byOwner, func(f *File) error {
		if f.Is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		if mode&setID != 0 && !f.Is(unix.S_IFDIR) && mode&0o7777 != f.Stat.Mode&0o7777 {
			return c.refuseSetID(fsrules.Metadata, f.Path)
		}
		return unix.Chmod(trap.OwnLink(f.FD), mode&0o7777)
	})
}

// Chown answers chown and its kin.
func (c *Call) Chown(s Subject, uid, gid int) trap.Reply {
	return c.alter(s, byOwner, func(f *File) error { return unix.Fchownat(f.FD, "", uid, gid, unix.AT_EMPTY_PATH) })
}

// TimeUnit is the nanoseconds in one unit of a time's fraction, if it has one.
type TimeUnit int64

const (
	WholeSeconds TimeUnit = 0
	Nanoseconds  TimeUnit = 1
	Microseconds TimeUnit = 1000
)

// SetTimes answers utime and its kin.
func (c *Call) SetTimes(s Subject, address uint64, unit TimeUnit) trap.Reply {
	if address == 0 {
		return c.alter(s, byWriter, func(f *File) error { return unix.UtimesNano(trap.OwnLink(f.FD), nil) })
	}
	width := 16
	if unit == WholeSeconds {
		width = 8
	}
	raw := make([]byte, 2*width)
	if err := c.Read(address, raw); err != nil {
		return trap.Result(err)
	}
	times := make([]unix.Timespec, 2)
	for i := range times {
		times[i].Sec = int64(binary.NativeEndian.Uint64(raw[i*width:]))
		fraction := int64(binary.NativeEndian.Uint64(raw[(i+1)*width-8:]))
		if unit == Microseconds && (fraction < 0 || fraction >= 1e6) {
			return trap.Result(unix.EINVAL)
		}
		times[i].Nsec = fraction * int64(unit)
	}
	return c.alter(s, byOwner, func(f *File) error { return unix.UtimesNano(trap.OwnLink(f.FD), times) })
}

// SetAttributes handles chattr's ioctls, which work on a read-only descriptor.
func (c *Call) SetAttributes(fd int, request uint32, address uint64) trap.Reply {
	var arg [28]byte // struct fsxattr
	size := len(arg)
	if request == unix.FS_IOC_SETFLAGS {
		size = 4
	}
	if err := c.Read(address, arg[:size]); err != nil {
		return trap.Result(err)
	}
	return c.alter(Subject{PathArgument: PathArgument{Dir: fd}, byFD: true}, byOwner, func(f *File) error {
		if !f.Is(unix.S_IFREG) && !f.Is(unix.S_IFDIR) {
			return unix.ENOTTY
		}
		opened, err := c.CloseAtEnd(unix.Openat(c.sandbox.ownFDs, strconv.Itoa(f.FD), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			return err
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(opened), uintptr(request), uintptr(unsafe.Pointer(&arg))); errno != 0 {
			return errno
		}
		return nil
	})
}
