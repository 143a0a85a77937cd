package files

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const (
	maxLinks      = 40
	DeletedSuffix = " (deleted)"
	pathOnly      = unix.O_PATH | unix.O_CLOEXEC
)

// outsiderError means that a path led through the /proc links of a process
// outside the sandbox.
type outsiderError struct{ path string }

func (e outsiderError) Error() string { return fmt.Sprintf("%q is outside the sandbox", e.path) }

// errSpecialName is for ".", ".." and "/", which name no entry.
var errSpecialName = fmt.Errorf("not a directory entry: %w", unix.EISDIR)

// relativePath is a path argument, once it has been read.
type relativePath struct {
	dir  int
	name string
}

// PathOf reads a path argument.
func (c *Call) PathOf(arg PathArgument) (string, error) {
	name, err := c.String(arg.address, unix.PathMax)
	c.lastPath = relativePath{arg.Dir, name}
	return name, err
}

// startPath names the directory that a relative path starts from.
func (c *Call) startPath(dir int) (string, error) {
	if dir == unix.AT_FDCWD {
		return trap.ReadlinkAt(unix.AT_FDCWD, proc.Path(c.TID(), "cwd"))
	}
	return trap.ReadlinkAt(unix.AT_FDCWD, c.FDPath(dir))
}

// start returns the descriptor that a path is relative to.
func (c *Call) start(dir int, name string) (int, error) {
	switch {
	case c.confinement.isRooted():
		return c.confinement.root, nil
	case strings.HasPrefix(name, "/"):
		return unix.AT_FDCWD, nil
	case dir == unix.AT_FDCWD:
		return c.CloseAtEnd(unix.Open(proc.Path(c.TID(), "cwd"), pathOnly, 0))
	}
	fd, err := c.CloseAtEnd(unix.Open(c.FDPath(dir), pathOnly, 0))
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return fd, err
}

// find resolves a path argument as the tool's own call would, given its AT_ flags.
func (c *Call) find(arg PathArgument, flags int) (File, error) {
	name, err := c.PathOf(arg)
	if err != nil {
		return File{}, err
	}
	return c.FindNamed(arg.Dir, name, flags)
}

// FindNamed resolves a path as the tool's own call would, given its AT_ flags.
func (c *Call) FindNamed(dir int, name string, flags int) (File, error) {
	if name == "" && flags&unix.AT_EMPTY_PATH == 0 {
		return File{}, unix.ENOENT
	}
	c.via = nil
	fd, err := c.start(dir, name)
	if err == nil && name != "" {
		fd, err = c.lookup(fd, name, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	}
	if err != nil {
		return File{}, err
	}
	f, err := c.describe(fd)
	f.via = c.via
	return f, err
}

// findEntry resolves all but the last name of a path argument.
func (c *Call) findEntry(arg PathArgument) (Entry, error) {
	name, err := c.PathOf(arg)
	if err != nil {
		return Entry{}, err
	}
	return c.FindEntryNamed(arg.Dir, name)
}

// FindEntryNamed resolves all but the last name of a path.
func (c *Call) FindEntryNamed(dir int, name string) (Entry, error) {
	start, err := c.start(dir, name)
	if err != nil {
		return Entry{}, err
	}
	return c.entryFrom(start, name)
}

func (c *Call) entryFrom(start int, full string) (Entry, error) {
	trimmed := strings.TrimRight(full, "/")
	dir, name := path.Split(trimmed)
	switch {
	case full == "":
		return Entry{}, unix.ENOENT
	case name == "" || name == "." || name == "..":
		return Entry{}, errSpecialName
	}
	e := Entry{Name: name}
	if trimmed != full {
		e.slash = "/"
	}
	c.via = nil
	// rm -r and its kin hold the directory open, and name only the entry.
	parent := start
	var err error
	if dir != "" {
		parent, err = c.lookup(start, dir+".", true)
	}
	if err != nil {
		return e, err
	}
	e.Dir, err = c.describe(parent)
	if err != nil {
		return e, err
	}
	e.Path = path.Join(e.Dir.Path, name)
	e.via = c.via
	e.FD, err = c.CloseAtEnd(unix.Openat(parent, name, pathOnly|unix.O_NOFOLLOW, 0))
	switch {
	case err == nil:
		err = unix.Fstat(e.FD, &e.Stat)
	case errors.Is(err, unix.ENOENT) && e.Dir.Stat.Nlink > 0:
		err = nil
	}
	return e, err
}

func (c *Call) describe(fd int) (File, error) {
	f := File{FD: fd}
	var err error
	f.Path, err = trap.ReadlinkAt(c.sandbox.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		c.CannotJudge() // the kernel can follow a path that it cannot print
	}
	if err != nil {
		return f, err
	}
	if err := unix.Fstat(fd, &f.Stat); err != nil {
		return f, err
	}
	// The kernel adds this suffix to a removed name, and a name can also just
	// end that way. Either mistake would judge a file under another's name.
	if name, ok := strings.CutSuffix(f.Path, DeletedSuffix); ok {
		f.Deleted = f.Stat.Nlink == 0
		if !f.Deleted && !f.Is(unix.S_IFDIR) {
			var named unix.Stat_t
			err := unix.Lstat(f.Path, &named)
			// The tool can cause any other error, by closing a directory above.
			if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
				return f, err
			}
			f.Deleted = err != nil || InodeOf(&named) != InodeOf(&f.Stat)
		}
		if f.Deleted {
			f.Path = name
		}
	}
	return f, nil
}
