package files

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// lookup opens a path with O_PATH. The kernel would take /proc/self for our
// own, so it is trusted with symlinks only where it cannot get to /proc.
func (c *Call) lookup(start int, name string, follow bool) (int, error) {
	if c.confinement.flags != 0 {
		return c.CloseAtEnd(c.lookupConfined(start, name, follow))
	}
	how := unix.OpenHow{Flags: pathOnly, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat2(start, name, &how)
	if errors.Is(err, unix.ELOOP) && start == unix.AT_FDCWD && !c.sandbox.Rules.JudgesLinks() {
		how.Resolve = unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS
		fd, err = unix.Openat2(start, name, &how)
	}
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EXDEV) {
		fd, err = c.walk(start, name, follow)
	}
	return c.CloseAtEnd(fd, err)
}

// walker is a path that is being resolved one name at a time.
type walker struct {
	*Call
	here  int    // the place reached so far
	rest  string // what is left of the path
	links int    // how many symlinks have been followed
}

// walk resolves a path, giving each symlink the meaning that it has for the tool.
func (c *Call) walk(start int, name string, followLast bool) (int, error) {
	w := walker{Call: c, here: -1, rest: name}
	err := w.begin(start)
	for err == nil && w.rest != "" {
		err = w.advance(followLast)
	}
	if err != nil {
		trap.CloseAll(w.here)
		return -1, err
	}
	return w.here, nil
}

func (w *walker) begin(start int) error {
	if strings.HasPrefix(w.rest, "/") {
		return w.moveToRoot()
	}
	return w.move(start, ".", 0)
}

func (w *walker) move(from int, name string, flags int) error {
	next, err := w.confinement.open(from, name, flags)
	if err != nil {
		return err
	}
	trap.CloseAll(w.here)
	w.here = next
	return nil
}

// advance takes the next name off the path.
func (w *walker) advance(followLast bool) error {
	name, rest, more := strings.Cut(w.rest, "/")
	w.rest = rest
	if more && rest == "" {
		w.rest = "." // a trailing slash asks for a directory
	}
	if name == "" {
		return nil
	}
	if name == ".." && w.confinement.isRooted() {
		return w.moveUpWithinRoot()
	}
	target := ""
	if more || followLast {
		target = w.readLink(name)
	}
	if target == "" {
		return w.move(w.here, name, unix.O_NOFOLLOW)
	}
	return w.follow(name, target)
}

// readLink returns "" for what is no link. A fault shows in the move that follows.
func (w *walker) readLink(name string) string {
	target, err := trap.ReadlinkAt(w.here, name)
	if errors.Is(err, unix.EACCES) && onProc(w.here) {
		return name // a link of a process that has more capabilities than the tool
	}
	return target
}

// follow puts a symlink's target in front of the rest of the path.
func (w *walker) follow(name, written string) error {
	if w.links == maxLinks || w.confinement.has(unix.RESOLVE_NO_SYMLINKS) {
		return unix.ELOOP
	}
	w.links++
	if err := w.noteLink(w.here, name); err != nil {
		return err
	}
	target, err := w.linkTarget(w.here, name, written)
	if err != nil {
		return err
	}
	if target == "" {
		if err := w.confinement.mayFollowMagicLink(); err != nil {
			return err
		}
		return w.move(w.here, name, 0)
	}
	if w.rest == "" {
		w.rest = target
	} else {
		w.rest = target + "/" + w.rest
	}
	if strings.HasPrefix(target, "/") {
		return w.moveToRoot()
	}
	return nil
}

// noteLink adds a symlink to those that the path has gone through.
func (c *Call) noteLink(dir int, name string) error {
	if !c.sandbox.Rules.JudgesLinks() {
		return nil
	}
	dirPath, err := trap.ReadlinkAt(c.sandbox.ownFDs, strconv.Itoa(dir))
	c.via = append(c.via, path.Join(dirPath, name))
	return err
}

// linkTarget returns what a symlink means to the tool, or "" for one of /proc's
// links to open files, which only the kernel can follow.
func (c *Call) linkTarget(dir int, name, target string) (string, error) {
	if !onProc(dir) {
		return target, nil
	}
	dirPath, err := trap.ReadlinkAt(c.sandbox.ownFDs, strconv.Itoa(dir))
	if err != nil {
		return "", err
	}
	pid, _ := fsrules.ProcEntry(dirPath)
	switch {
	case !paths.Within(dirPath, "/proc"):
		return "", unix.EACCES // another mount of it, whose pids we cannot judge
	case pid == 0 && name == "self":
		return strconv.Itoa(c.PID()), nil
	case pid == 0 && name == "thread-self":
		return fmt.Sprintf("%d/task/%d", c.PID(), c.TID()), nil
	case pid == 0 && target == name:
		return "", unix.EACCES
	case pid == 0:
		return target, nil
	case c.IsMember(pid):
		return "", nil
	}
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || int(stat.Uid) != c.sandbox.UID {
		return "", unix.EACCES // another user's, which no sandbox is needed to refuse
	}
	return "", outsiderError{dirPath + "/" + name}
}

func onProc(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC
}
