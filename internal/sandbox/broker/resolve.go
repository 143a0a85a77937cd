package broker

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	maxLinks      = 40
	deletedSuffix = " (deleted)"
	pathOnly      = unix.O_PATH | unix.O_CLOEXEC
)

// file is something that a path led to, held so that it cannot be swapped.
type file struct {
	fd   int    // O_PATH; -1 for an entry that does not exist
	path string // as the kernel names fd, so the check and the use agree
	stat unix.Stat_t
	// deleted means that path is only a former name, which may now be another file's.
	deleted bool
	// via lists the symlinks that the path went through, if the rules judge them.
	via []string
}

func (f *file) exists() bool        { return f.fd >= 0 }
func (f *file) is(kind uint32) bool { return f.exists() && f.stat.Mode&unix.S_IFMT == kind }

// anonymous reports whether f is a pipe, socket, memfd or the like, which only
// a descriptor of the sandbox's own can lead to.
func (f *file) anonymous() bool { return !strings.HasPrefix(f.path, "/") || f.isMemfd() }
func (f *file) isMemfd() bool   { return f.stat.Nlink == 0 && strings.HasPrefix(f.path, "/memfd:") }

// permits reports whether ordinary permissions give the tool this access.
func (f *file) permits(access uint32) error {
	return unix.Faccessat2(f.fd, "", access, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
}

// entry is a name in a directory, and what it holds now.
type entry struct {
	file
	dir   file
	name  string
	slash string // "/" if the path ended in one
	// tmpEntry is the entry of /tmp that this is or lies in, once it has been judged.
	tmpEntry string
}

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

func (c *call) pathOf(a at) (string, error) {
	name, err := c.String(a.address, unix.PathMax)
	c.lastPath = relativePath{a.dir, name}
	return name, err
}

// startPath names the directory that a relative path starts from.
func (c *call) startPath(dir int) (string, error) {
	if dir == unix.AT_FDCWD {
		return readlinkAt(unix.AT_FDCWD, proc.Path(c.tid(), "cwd"))
	}
	return readlinkAt(unix.AT_FDCWD, c.fdPath(dir))
}

// start returns the descriptor that a path is relative to.
func (c *call) start(dir int, name string) (int, error) {
	switch {
	case strings.HasPrefix(name, "/"):
		return unix.AT_FDCWD, nil
	case dir == unix.AT_FDCWD:
		return c.keep(unix.Open(proc.Path(c.tid(), "cwd"), pathOnly, 0))
	}
	fd, err := c.keep(unix.Open(c.fdPath(dir), pathOnly, 0))
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return fd, err
}

// find resolves a path argument as the tool's own call would, given its AT_ flags.
func (c *call) find(a at, flags int) (file, error) {
	name, err := c.pathOf(a)
	if err != nil {
		return file{}, err
	}
	return c.findNamed(a.dir, name, flags)
}

func (c *call) findNamed(dir int, name string, flags int) (file, error) {
	if name == "" && flags&unix.AT_EMPTY_PATH == 0 {
		return file{}, unix.ENOENT
	}
	c.via = nil
	fd, err := c.start(dir, name)
	if err == nil && name != "" {
		fd, err = c.lookup(fd, name, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	}
	if err != nil {
		return file{}, err
	}
	f, err := c.describe(fd)
	f.via = c.via
	return f, err
}

// findEntry resolves all but the last name of a path argument.
func (c *call) findEntry(a at) (entry, error) {
	name, err := c.pathOf(a)
	if err != nil {
		return entry{}, err
	}
	return c.findEntryNamed(a.dir, name)
}

func (c *call) findEntryNamed(dir int, name string) (entry, error) {
	start, err := c.start(dir, name)
	if err != nil {
		return entry{}, err
	}
	return c.entryFrom(start, name)
}

func (c *call) entryFrom(start int, full string) (entry, error) {
	trimmed := strings.TrimRight(full, "/")
	dir, name := path.Split(trimmed)
	switch {
	case full == "":
		return entry{}, unix.ENOENT
	case name == "" || name == "." || name == "..":
		return entry{}, errSpecialName
	}
	e := entry{name: name}
	if trimmed != full {
		e.slash = "/"
	}
	c.via = nil
	parent, err := c.lookup(start, dir+".", true)
	if err != nil {
		return e, err
	}
	if e.dir, err = c.describe(parent); err != nil {
		return e, err
	}
	e.path = path.Join(e.dir.path, name)
	e.via = c.via
	switch e.fd, err = c.keep(unix.Openat(parent, name, pathOnly|unix.O_NOFOLLOW, 0)); {
	case err == nil:
		err = unix.Fstat(e.fd, &e.stat)
	case errors.Is(err, unix.ENOENT) && e.dir.stat.Nlink > 0:
		err = nil
	}
	return e, err
}

func (c *call) describe(fd int) (file, error) {
	f := file{fd: fd}
	var err error
	f.path, err = readlinkAt(c.b.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		c.cannotJudge() // the kernel can follow a path that it cannot print
	}
	if err != nil {
		return f, err
	}
	if err := unix.Fstat(fd, &f.stat); err != nil {
		return f, err
	}
	// The kernel adds this suffix to a removed name, and a name can also just
	// end that way. Either mistake would judge a file under another's name.
	if name, ok := strings.CutSuffix(f.path, deletedSuffix); ok {
		if f.deleted = f.stat.Nlink == 0; !f.deleted && !f.is(unix.S_IFDIR) {
			var named unix.Stat_t
			err := unix.Lstat(f.path, &named)
			// The tool can cause any other error, by closing a directory above.
			if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
				return f, err
			}
			f.deleted = err != nil || inodeOf(&named) != inodeOf(&f.stat)
		}
		if f.deleted {
			f.path = name
		}
	}
	return f, nil
}

// lookup opens a path with O_PATH. The kernel would take /proc/self for our
// own, so it is trusted with symlinks only where it cannot get to /proc.
func (c *call) lookup(start int, name string, follow bool) (int, error) {
	how := unix.OpenHow{Flags: pathOnly, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat2(start, name, &how)
	if errors.Is(err, unix.ELOOP) && start == unix.AT_FDCWD && !c.b.Files.JudgesLinks() {
		how.Resolve = unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS
		fd, err = unix.Openat2(start, name, &how)
	}
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EXDEV) {
		fd, err = c.walk(start, name, follow)
	}
	return c.keep(fd, err)
}

// walk resolves a path one name at a time.
func (c *call) walk(start int, rest string, follow bool) (int, error) {
	here := -1
	defer func() { closeAll(here) }()
	step := func(from int, name string, flags int) error {
		next, err := unix.Openat(from, name, pathOnly|flags, 0)
		if err == nil {
			closeAll(here)
			here = next
		}
		return err
	}
	if start != unix.AT_FDCWD {
		if err := step(start, ".", 0); err != nil {
			return -1, err
		}
	}
	for links, fresh := 0, true; rest != ""; fresh = false {
		name, after, more := strings.Cut(rest, "/")
		if more && after == "" {
			after = "." // a trailing slash asks for a directory
		}
		rest = after
		var target string
		var err error
		if name != "" && (more || follow) {
			// Any other fault shows in step.
			if target, err = readlinkAt(here, name); errors.Is(err, unix.EACCES) && onProc(here) {
				target = name // a link of a process that has more capabilities than the tool
			}
			err = nil
		}
		switch {
		case name == "" && fresh:
			err = step(unix.AT_FDCWD, "/", 0)
		case name == "":
		case target == "":
			err = step(here, name, unix.O_NOFOLLOW)
		case links == maxLinks:
			err = unix.ELOOP
		default:
			links++
			if err := c.noteLink(here, name); err != nil {
				return -1, err
			}
			if target, err = c.linkTarget(here, name, target); err == nil && target == "" {
				err = step(here, name, 0)
			} else if err == nil {
				if strings.HasPrefix(target, "/") {
					err = step(unix.AT_FDCWD, "/", 0)
				}
				if rest = target; more {
					rest += "/" + after
				}
			}
		}
		if err != nil {
			return -1, err
		}
	}
	found := here
	here = -1
	return found, nil
}

// noteLink adds a symlink to those that the path has gone through.
func (c *call) noteLink(dir int, name string) error {
	if !c.b.Files.JudgesLinks() {
		return nil
	}
	dirPath, err := readlinkAt(c.b.ownFDs, strconv.Itoa(dir))
	c.via = append(c.via, path.Join(dirPath, name))
	return err
}

// linkTarget returns what a symlink means to the tool, or "" for one of /proc's
// links to open files, which only the kernel can follow.
func (c *call) linkTarget(dir int, name, target string) (string, error) {
	if !onProc(dir) {
		return target, nil
	}
	dirPath, err := readlinkAt(c.b.ownFDs, strconv.Itoa(dir))
	if err != nil {
		return "", err
	}
	pid, _ := procEntry(dirPath)
	switch {
	case !paths.Within(dirPath, "/proc"):
		return "", unix.EACCES // another mount of it, whose pids we cannot judge
	case pid == 0 && name == "self":
		return strconv.Itoa(c.pid()), nil
	case pid == 0 && name == "thread-self":
		return fmt.Sprintf("%d/task/%d", c.pid(), c.tid()), nil
	case pid == 0 && target == name:
		return "", unix.EACCES
	case pid == 0:
		return target, nil
	case c.isMember(pid):
		return "", nil
	}
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || int(stat.Uid) != c.b.UID {
		return "", unix.EACCES // another user's, which no sandbox is needed to refuse
	}
	return "", outsiderError{dirPath + "/" + name}
}

func onProc(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC
}

// procEntry splits /proc/PID/name and /proc/PID/task/TID/name. pid is 0 for
// any other path.
func procEntry(p string) (pid int, name string) {
	rest, ok := strings.CutPrefix(p, "/proc/")
	number, name, _ := strings.Cut(rest, "/")
	if !ok || number == "" || number[0] < '0' || number[0] > '9' {
		return 0, ""
	}
	pid, _ = strconv.Atoi(number)
	if thread, ok := strings.CutPrefix(name, "task/"); ok {
		_, name, _ = strings.Cut(thread, "/")
	}
	return pid, name
}

func (c *call) isMember(pid int) bool { return pid == c.tid() || c.b.Members.Has(pid) }

type inode struct{ dev, ino uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }
