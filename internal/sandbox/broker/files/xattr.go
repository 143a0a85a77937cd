package files

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// The kernel's limits on an attribute's name and value.
const (
	maxXattrName  = 256
	maxXattrValue = 65536
)

func (c *Call) xattrName(address uint64) (string, error) {
	name, err := c.String(address, maxXattrName)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return name, err
}

// SetXattr answers setxattr and its kin.
func (c *Call) SetXattr(s Subject, nameAddress, valueAddress, size uint64, flags int) trap.Reply {
	if size > maxXattrValue {
		return trap.Result(unix.E2BIG)
	}
	name, err := c.xattrName(nameAddress)
	value := make([]byte, size)
	err = errors.Join(err, c.Read(valueAddress, value))
	if err != nil {
		return trap.Result(err)
	}
	return c.alter(s, byWriter, func(f *File) error {
		// An access list can let more users run it.
		if f.isSetID() && strings.HasPrefix(name, "system.") {
			return c.refuseSetID(fsrules.Metadata, f.Path)
		}
		return unix.Setxattr(trap.OwnLink(f.FD), name, value, flags)
	})
}

// RemoveXattr answers removexattr and its kin.
func (c *Call) RemoveXattr(s Subject, nameAddress uint64) trap.Reply {
	name, err := c.xattrName(nameAddress)
	if err != nil {
		return trap.Result(err)
	}
	return c.alter(s, byWriter, func(f *File) error { return unix.Removexattr(trap.OwnLink(f.FD), name) })
}

// readXattrs answers getxattr and listxattr. A file that the tool may not read
// seems to have none. That is a violation only if it has attributes of a user's:
// ls asks every file that it shows for its ACL and label.
func (c *Call) readXattrs(s Subject, out, size uint64, asksUser bool, none trap.Reply, read func(path string, buf []byte) (int, error)) trap.Reply {
	f, err := c.findSubject(s)
	if err != nil {
		return c.Unresolved(fsrules.Read, err)
	}
	if d := c.judge(fsrules.Read, &f); !d.Allowed {
		names := make([]byte, maxXattrValue)
		if n, err := unix.Listxattr(trap.OwnLink(f.FD), names); err != nil || !asksUser || !bytes.Contains(names[:n], []byte("user.")) {
			return none
		}
		d.ByKernel = false
		return c.Deny(d, fsrules.Read, &f, f.Permits(unix.R_OK))
	}
	buf := make([]byte, min(size, maxXattrValue))
	n, err := read(trap.OwnLink(f.FD), buf)
	if err == nil && size > 0 {
		err = c.Store(out, buf[:n])
	}
	if err != nil {
		return trap.Result(err)
	}
	return trap.Succeed(n)
}

// GetXattr answers getxattr and lgetxattr.
func (c *Call) GetXattr(s Subject, nameAddress, out, size uint64) trap.Reply {
	name, err := c.xattrName(nameAddress)
	if err != nil {
		return trap.Result(err)
	}
	return c.readXattrs(s, out, size, strings.HasPrefix(name, "user."), trap.Result(unix.ENODATA),
		func(path string, buf []byte) (int, error) { return unix.Getxattr(path, name, buf) })
}

// ListXattrs answers listxattr and llistxattr.
func (c *Call) ListXattrs(s Subject, out, size uint64) trap.Reply {
	return c.readXattrs(s, out, size, true, trap.Succeed(0), unix.Listxattr)
}
