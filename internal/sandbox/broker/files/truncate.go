package files

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Truncate answers truncate, which it never leaves to the kernel.
func (c *Call) Truncate(arg PathArgument, length int64) trap.Reply {
	f, err := c.find(arg, 0)
	if err != nil {
		return c.Unresolved(fsrules.Write, err)
	}
	// Never left to the kernel, which does not judge it before ABI 3.
	d := c.judge(fsrules.Write, &f)
	if !d.Allowed || !c.reachable(&f, fsrules.Write) {
		d.ByKernel = false
		return c.Deny(d, fsrules.Write, &f, f.Permits(unix.W_OK))
	}
	// The kernel would apply our file size limit, not the tool's.
	var limit unix.Rlimit
	if err := unix.Prlimit(c.TID(), unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return trap.Result(err)
	}
	if length > f.Stat.Size && uint64(length) > limit.Cur {
		if c.sandbox.Policy.Limits.FileSize > 0 {
			c.Report(fileSizeViolation(f.Path, c.sandbox.Policy.Limits.FileSize))
		}
		return trap.Result(unix.EFBIG)
	}
	defer c.noteOwn(d, f.FD)
	return c.Perform(func() error {
		if !f.Is(unix.S_IFREG) {
			return unix.Truncate(trap.OwnLink(f.FD), length) // for its errno
		}
		if f.Permits(unix.W_OK) == nil {
			if err := c.recordWrite(&f); err != nil {
				return err
			}
		}
		// By path, this would wait for a lease that the tool holds.
		fd, err := c.CloseAtEnd(unix.Open(trap.OwnLink(f.FD), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			c.NoteFileCapability(fsrules.Write, f.Path, err)
			return err
		}
		return unix.Ftruncate(fd, length)
	})
}
