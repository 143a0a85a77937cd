package files

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Most calls open an ordinary file to read it, and the rules allow that. Those are
// answered here, on several threads at once, while no name can change. So nothing
// in this file may alter what the sandbox knows, and it refuses nothing: whatever
// is in doubt goes to Open, which has the turn to itself.

// changingFlags are those of an open that could write, or make a file.
const changingFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | unix.O_TMPFILE&^unix.O_DIRECTORY

// HasDrafts reports whether a call must wait for SettleClosedDrafts.
func (sb *Sandbox) HasDrafts() bool { return len(sb.drafts) > 0 }

// OnlyReads reports whether an open with these flags is one for QuickOpen.
func OnlyReads(flags int) bool { return flags&changingFlags == 0 }

// QuickOpen answers an open that only reads, unless it needs more than the rules.
func (c *Call) QuickOpen(arg PathArgument, flags int) (r trap.Reply, answered bool) {
	if flags&unix.O_PATH != 0 {
		return trap.Proceed(), true // as in Open
	}
	name, err := c.PathOf(arg)
	if err != nil {
		return r, false
	}
	o := opening{Call: c, flags: flags}
	if !c.sandbox.Rules.Sealed() {
		return trap.Proceed(), o.plainRead(arg.Dir, name)
	}
	lookup := 0
	if o.has(unix.O_NOFOLLOW) {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	f, err := c.FindNamed(arg.Dir, name, lookup)
	if err != nil {
		return trap.Result(err), errors.Is(err, unix.ENOENT)
	}
	if !c.isOrdinary(&f) || !c.rulesLetRead(&f) {
		return r, false
	}
	return trap.Answered(), o.handForReading(&f)
}

// isOrdinary reports whether f is a file or directory that the tool gets as it is.
func (c *Call) isOrdinary(f *File) bool {
	if !f.Is(unix.S_IFREG) && !f.Is(unix.S_IFDIR) || f.Deleted || f.anonymous() {
		return false
	}
	if f.Path == accountsFile || c.sandbox.mayBeJavaStore(f.Path) || paths.Within(f.Path, "/proc") {
		return false
	}
	// It could be mounted elsewhere too, but never from a disk.
	return unix.Major(f.Stat.Dev) != 0 || !onProc(f.FD)
}

func (c *Call) rulesLetRead(f *File) bool {
	for _, link := range f.via {
		if !c.sandbox.Rules.DecideLink(fsrules.Read, link).Allowed {
			return false
		}
	}
	return c.sandbox.Rules.LetsRead(f.Path)
}

// handForReading opens the very file that was judged, and ends the call with it.
// It need not ask whether the caller still waits: the opening changes nothing, and
// the kernel gives the descriptor to no other.
func (o *opening) handForReading(f *File) bool {
	// A lock that the tool takes lasts until our copy has closed too. So that
	// must happen before the file is opened again, perhaps to be locked again.
	handing := &o.sandbox.handing[f.Stat.Ino%uint64(len(o.sandbox.handing))]
	handing.Lock()
	defer handing.Unlock()

	// A lease on the file must not make us wait.
	flags := o.flags&^unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK
	fd, err := o.CloseAtEnd(unix.Openat(o.sandbox.ownFDs, strconv.Itoa(f.FD), flags, 0))
	if err == nil && !o.has(unix.O_NONBLOCK) {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, o.flags&^unix.O_ASYNC)
	}
	if err != nil {
		return false
	}
	o.Finish(trap.Give(fd, o.has(unix.O_CLOEXEC)))
	return true
}
