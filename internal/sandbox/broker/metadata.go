package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/syscalls"
)

// Landlock sees none of the calls in this file, so none may ever proceed.

// The kernel's limits on an attribute's name and value.
const (
	maxXattrName  = 256
	maxXattrValue = 65536
)

// subject is the file that a metadata call is about.
type subject struct {
	at
	flags int
	byFD  bool
}

func (c *call) findSubject(s subject) (file, error) {
	switch {
	case s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return file{}, unix.EINVAL
	case s.byFD && s.dir < 0:
		return file{}, unix.EBADF
	case s.byFD:
		return c.findNamed(s.dir, "", unix.AT_EMPTY_PATH)
	}
	return c.find(s.at, s.flags)
}

type change uint8

const (
	byOwner  change = iota // ordinarily needs ownership
	byWriter               // write permission will do
)

func (c *call) alter(s subject, kind change, act func(*file) error) reply {
	f, err := c.findSubject(s)
	if err != nil {
		return c.unresolved(fsrules.Metadata, err)
	}
	var ordinary error
	if int(f.stat.Uid) != c.b.UID && (kind == byOwner || f.permits(unix.W_OK) != nil) {
		ordinary = unix.EPERM
	}
	d := c.judge(fsrules.Metadata, &f)
	if d.ByKernel = false; !d.Allowed {
		return c.deny(d, fsrules.Metadata, &f, ordinary)
	}
	// Leave to write to /dev/null is not leave to take it from everyone else,
	// and a memfd that may not run must not be made executable.
	shared := (f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK)) && !c.b.own.hasPty(&f) || onProc(f.fd)
	if shared && c.name != "utimensat" || f.isMemfd() && c.b.Files.LimitsExec() {
		if ordinary == nil {
			c.reportFile(fsrules.Metadata, f.path, nil, fmt.Sprintf("%q may be written to, but its permissions may not be changed.", f.path), "")
		}
		return result(unix.EPERM)
	}
	return c.perform(func() error {
		err := act(&f)
		if !errors.Is(err, errRecorded) {
			c.noteFileCapability(fsrules.Metadata, f.path, err)
		}
		return err
	})
}

func (c *call) chmod(s subject, mode uint32) reply {
	return c.alter(s, byOwner, func(f *file) error {
		if f.is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		if mode&setID != 0 && !f.is(unix.S_IFDIR) && mode&0o7777 != f.stat.Mode&0o7777 {
			return c.refuseSetID(fsrules.Metadata, f.path)
		}
		return unix.Chmod(ownLink(f.fd), mode&0o7777)
	})
}

func (c *call) chown(s subject, uid, gid int) reply {
	return c.alter(s, byOwner, func(f *file) error { return unix.Fchownat(f.fd, "", uid, gid, unix.AT_EMPTY_PATH) })
}

// timeUnit is the nanoseconds in one unit of a time's fraction, if it has one.
type timeUnit int64

const (
	wholeSeconds timeUnit = 0
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
)

func (c *call) setTimes(s subject, address uint64, unit timeUnit) reply {
	if address == 0 {
		return c.alter(s, byWriter, func(f *file) error { return unix.UtimesNano(ownLink(f.fd), nil) })
	}
	width := 16
	if unit == wholeSeconds {
		width = 8
	}
	raw := make([]byte, 2*width)
	if err := c.Read(address, raw); err != nil {
		return result(err)
	}
	times := make([]unix.Timespec, 2)
	for i := range times {
		times[i].Sec = int64(binary.NativeEndian.Uint64(raw[i*width:]))
		fraction := int64(binary.NativeEndian.Uint64(raw[(i+1)*width-8:]))
		if unit == microseconds && (fraction < 0 || fraction >= 1e6) {
			return result(unix.EINVAL)
		}
		times[i].Nsec = fraction * int64(unit)
	}
	return c.alter(s, byOwner, func(f *file) error { return unix.UtimesNano(ownLink(f.fd), times) })
}

func (c *call) xattrName(address uint64) (string, error) {
	name, err := c.String(address, maxXattrName)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return name, err
}

func (c *call) setXattr(s subject, nameAddress, valueAddress, size uint64, flags int) reply {
	if size > maxXattrValue {
		return result(unix.E2BIG)
	}
	name, err := c.xattrName(nameAddress)
	value := make([]byte, size)
	if err = errors.Join(err, c.Read(valueAddress, value)); err != nil {
		return result(err)
	}
	return c.alter(s, byWriter, func(f *file) error {
		// An access list can let more users run it.
		if f.isSetID() && strings.HasPrefix(name, "system.") {
			return c.refuseSetID(fsrules.Metadata, f.path)
		}
		return unix.Setxattr(ownLink(f.fd), name, value, flags)
	})
}

func (c *call) removeXattr(s subject, nameAddress uint64) reply {
	name, err := c.xattrName(nameAddress)
	if err != nil {
		return result(err)
	}
	return c.alter(s, byWriter, func(f *file) error { return unix.Removexattr(ownLink(f.fd), name) })
}

// readXattrs answers getxattr and listxattr. A file that the tool may not read
// seems to have none. That is a violation only if it has attributes of a user's:
// ls asks every file that it shows for its ACL and label.
func (c *call) readXattrs(s subject, out, size uint64, asksUser bool, none reply, read func(path string, buf []byte) (int, error)) reply {
	f, err := c.findSubject(s)
	if err != nil {
		return c.unresolved(fsrules.Read, err)
	}
	if d := c.judge(fsrules.Read, &f); !d.Allowed {
		names := make([]byte, maxXattrValue)
		if n, err := unix.Listxattr(ownLink(f.fd), names); err != nil || !asksUser || !bytes.Contains(names[:n], []byte("user.")) {
			return none
		}
		d.ByKernel = false
		return c.deny(d, fsrules.Read, &f, f.permits(unix.R_OK))
	}
	buf := make([]byte, min(size, maxXattrValue))
	n, err := read(ownLink(f.fd), buf)
	if err == nil && size > 0 {
		err = c.store(out, buf[:n])
	}
	if err != nil {
		return result(err)
	}
	return succeed(n)
}

func (c *call) getXattr(s subject, nameAddress, out, size uint64) reply {
	name, err := c.xattrName(nameAddress)
	if err != nil {
		return result(err)
	}
	return c.readXattrs(s, out, size, strings.HasPrefix(name, "user."), result(unix.ENODATA),
		func(path string, buf []byte) (int, error) { return unix.Getxattr(path, name, buf) })
}

func (c *call) listXattrs(s subject, out, size uint64) reply {
	return c.readXattrs(s, out, size, true, succeed(0), unix.Listxattr)
}

// setAttributes handles chattr's ioctls, which work on a read-only descriptor.
func (c *call) setAttributes(fd int, request uint32, address uint64) reply {
	var arg [28]byte // struct fsxattr
	size := len(arg)
	if request != syscalls.FSSetXattr {
		size = 4
	}
	if err := c.Read(address, arg[:size]); err != nil {
		return result(err)
	}
	return c.alter(subject{at: at{dir: fd}, byFD: true}, byOwner, func(f *file) error {
		if !f.is(unix.S_IFREG) && !f.is(unix.S_IFDIR) {
			return unix.ENOTTY
		}
		opened, err := c.keep(unix.Openat(c.b.ownFDs, strconv.Itoa(f.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			return err
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(opened), uintptr(request), uintptr(unsafe.Pointer(&arg))); errno != 0 {
			return errno
		}
		return nil
	})
}
