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

// walk resolves a path one name at a time.
func (c *Call) walk(start int, rest string, follow bool) (int, error) {
	here := -1
	defer func() { trap.CloseAll(here) }()
	step := func(from int, name string, flags int) error {
		next, err := unix.Openat(from, name, pathOnly|flags, 0)
		if err == nil {
			trap.CloseAll(here)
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
			if target, err = trap.ReadlinkAt(here, name); errors.Is(err, unix.EACCES) && onProc(here) {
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
