package files

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// confinement is what openat2's RESOLVE_ flags ask of a lookup. The zero value asks nothing.
type confinement struct {
	flags uint64
	root  int // the directory that the lookup must stay in, if it is rooted
}

func (c confinement) has(flag uint64) bool { return c.flags&flag != 0 }
func (c confinement) isRooted() bool       { return c.has(unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT) }

// resolver returns the call through which to resolve the open's own path. It is
// a copy, so that the flags do not apply to the paths that we look up to judge it.
func (o *opening) resolver(dir int, name string) (*Call, error) {
	if o.resolve == 0 {
		return o.Call, nil
	}
	confined := *o.Call
	confined.confinement.flags = o.resolve
	if !confined.confinement.isRooted() {
		return &confined, nil
	}
	if confined.confinement.has(unix.RESOLVE_BENEATH) && strings.HasPrefix(name, "/") {
		return nil, unix.EXDEV
	}
	var err error
	confined.confinement.root, err = o.start(dir, ".")
	return &confined, err
}

// lookupConfined is lookup under RESOLVE_ flags. The kernel applies them to a
// path without symlinks, and the walker to any other.
func (c *Call) lookupConfined(start int, name string, follow bool) (int, error) {
	if c.confinement.isRooted() && start != c.confinement.root {
		return c.walk(start, name, follow) // the rest of a dangling link
	}
	how := unix.OpenHow{Flags: pathOnly, Resolve: c.confinement.flags | unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat2(start, name, &how)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EAGAIN) {
		return c.walk(start, name, follow)
	}
	return fd, err
}

// open opens one name with O_PATH.
func (c confinement) open(from int, name string, flags int) (int, error) {
	if c.has(unix.RESOLVE_NO_XDEV) {
		return unix.Openat2(from, name, &unix.OpenHow{Flags: uint64(pathOnly | flags), Resolve: unix.RESOLVE_NO_XDEV})
	}
	return unix.Openat(from, name, pathOnly|flags, 0)
}

// mayFollowMagicLink is asked about /proc's links to open files.
func (c confinement) mayFollowMagicLink() error {
	switch {
	case c.has(unix.RESOLVE_NO_MAGICLINKS):
		return unix.ELOOP
	case c.isRooted():
		return unix.EXDEV
	}
	return nil
}

// moveToRoot starts an absolute path, which may be a symlink's target.
func (w *walker) moveToRoot() error {
	limits := w.confinement
	if limits.has(unix.RESOLVE_BENEATH) {
		return unix.EXDEV
	}
	if limits.isRooted() {
		return w.move(limits.root, ".", 0)
	}
	// A link to the root crosses no mount only if the path began there too.
	if limits.has(unix.RESOLVE_NO_XDEV) && w.here >= 0 && !strings.HasPrefix(w.lastPath.name, "/") {
		return unix.EXDEV
	}
	return w.move(unix.AT_FDCWD, "/", 0)
}

// moveUpWithinRoot takes a ".." in a rooted lookup.
func (w *walker) moveUpWithinRoot() error {
	root, err := w.nameOf(w.confinement.root)
	if err != nil {
		return err
	}
	here, err := w.nameOf(w.here)
	switch {
	case err != nil:
		return err
	case here == root && w.confinement.has(unix.RESOLVE_BENEATH):
		return unix.EXDEV
	case here == root:
		return nil
	}
	if err := w.move(w.here, "..", 0); err != nil {
		return err
	}
	above, err := w.nameOf(w.here)
	if err == nil && !paths.Within(above, root) {
		return unix.EAGAIN // someone outside has moved a directory, and the kernel says the same
	}
	return err
}

func (c *Call) nameOf(fd int) (string, error) {
	return trap.ReadlinkAt(c.sandbox.ownFDs, strconv.Itoa(fd))
}
