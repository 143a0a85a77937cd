package files

import (
	"bytes"
	"maps"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// spareInotify is how many closed instances may count against the user's limit.
const spareInotify = 8

// maxRecent bounds the descriptors whose marks are remembered.
const maxRecent = 4096

// inotifyCopies identifies instances, which all share one inode, by a read
// lock at an offset of their own that shows in fdinfo. Taking one for another
// is harmless: all are the tool's, and every watch is judged.
type inotifyCopies struct {
	byMark  map[int64]trap.LeasedFD
	marks   int64
	sweepAt int
	// recent saves reading fdinfo, which lists every watch, for each new one.
	recent map[[2]int]int64 // pid and descriptor to mark
}

func inotifyMark(pid int, fd string) int64 {
	info, _ := proc.Read(pid, "fdinfo/"+fd)
	for line := range bytes.Lines(info) {
		if words := bytes.Fields(line); bytes.HasPrefix(line, []byte("lock:")) {
			mark, _ := strconv.ParseInt(string(words[len(words)-1]), 10, 64)
			return mark
		}
	}
	return 0
}

const inotifyLink = "anon_inode:inotify"

func (sb *Sandbox) sweepInotify() {
	open := map[int64]bool{}
	sb.EachDescriptor(func(pid int, fd, link string) {
		if link == inotifyLink {
			open[inotifyMark(pid, fd)] = true
		}
	})
	maps.DeleteFunc(sb.inotify.byMark, func(mark int64, instance trap.LeasedFD) bool {
		if !open[mark] {
			instance.Lease.Release()
			go trap.CloseAll(instance.FD) // closing one takes milliseconds
		}
		return !open[mark]
	})
	sb.inotify.sweepAt = len(sb.inotify.byMark) + spareInotify
}

// InotifyInit makes the instance for the tool, and keeps a copy to add watches to.
func (c *Call) InotifyInit(flags int) trap.Reply {
	c.HasOwnLimit = true // the user's, on instances
	copies := &c.sandbox.inotify
	if copies.byMark == nil {
		copies.byMark = map[int64]trap.LeasedFD{}
		copies.recent = map[[2]int]int64{}
		copies.sweepAt = spareInotify
	}
	if len(copies.byMark) >= copies.sweepAt {
		c.sandbox.sweepInotify()
	}
	lease, err := c.LeaseAfterSweep(1)
	if err != nil {
		return trap.Result(err)
	}
	fd, err := unix.InotifyInit1(flags | unix.IN_CLOEXEC)
	if err != nil {
		lease.Release()
		return trap.Result(err)
	}
	copies.marks++
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: copies.marks, Len: 1}); err != nil {
		trap.LeasedFD{FD: fd, Lease: lease}.Close()
		return trap.Result(err)
	}
	copies.byMark[copies.marks] = trap.LeasedFD{FD: fd, Lease: lease}
	clear(copies.recent)
	return trap.Give(fd, flags&unix.IN_CLOEXEC != 0)
}

// InotifyWatch never proceeds: a watch reveals names, and Landlock ignores it.
func (c *Call) InotifyWatch(fd int, arg PathArgument, mask uint32) trap.Reply {
	copies := &c.sandbox.inotify
	switch link, err := trap.ReadlinkAt(unix.AT_FDCWD, c.FDPath(fd)); {
	case err != nil:
		return trap.Result(unix.EBADF)
	case link != inotifyLink || copies.byMark == nil:
		return trap.Result(unix.EINVAL)
	}
	key := [2]int{c.PID(), fd}
	if copies.recent[key] == 0 {
		if len(copies.recent) > maxRecent {
			clear(copies.recent)
		}
		copies.recent[key] = inotifyMark(c.TID(), strconv.Itoa(fd))
	}
	instance, ok := copies.byMark[copies.recent[key]]
	if !ok {
		return trap.Result(unix.EINVAL)
	}
	lookup := 0
	if mask&unix.IN_DONT_FOLLOW != 0 {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	f, err := c.find(arg, lookup)
	if err != nil {
		return c.Unresolved(fsrules.Read, err)
	}
	if d := c.judge(fsrules.Read, &f).ForWatching(); !d.Allowed {
		d.ByKernel = false
		return c.Deny(d, fsrules.Read, &f, f.Permits(unix.R_OK))
	}
	var watch int
	r := c.Perform(func() (err error) {
		watch, err = unix.InotifyAddWatch(instance.FD, trap.OwnLink(f.FD), mask&^unix.IN_DONT_FOLLOW)
		return err
	})
	if r.Errno != 0 {
		return r
	}
	return trap.Succeed(watch)
}
