package broker

import (
	"bytes"
	"maps"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// spareInotify is how many closed instances may count against the user's limit.
const spareInotify = 8

// inotifyCopies identifies instances, which all share one inode, by a read
// lock at an offset of their own that shows in fdinfo. Taking one for another
// is harmless: all are the tool's, and every watch is judged.
type inotifyCopies struct {
	byMark  map[int64]leasedFD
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

func (k *keeper) sweepInotify() {
	open := map[int64]bool{}
	k.eachDescriptor(func(pid int, fd, link string) {
		if link == inotifyLink {
			open[inotifyMark(pid, fd)] = true
		}
	})
	maps.DeleteFunc(k.inotify.byMark, func(mark int64, instance leasedFD) bool {
		if !open[mark] {
			instance.lease.Release()
			go closeAll(instance.fd) // closing one takes milliseconds
		}
		return !open[mark]
	})
	k.inotify.sweepAt = len(k.inotify.byMark) + spareInotify
}

func (c *call) inotifyInit(flags int) reply {
	copies := &c.b.kept.inotify
	if copies.byMark == nil {
		copies.byMark, copies.recent, copies.sweepAt = map[int64]leasedFD{}, map[[2]int]int64{}, spareInotify
	}
	if len(copies.byMark) >= copies.sweepAt {
		c.b.kept.sweepInotify()
	}
	lease, err := c.leaseAfterSweep(1)
	if err != nil {
		return result(err)
	}
	fd, err := unix.InotifyInit1(flags | unix.IN_CLOEXEC)
	if err != nil {
		lease.Release()
		return result(err)
	}
	copies.marks++
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: copies.marks, Len: 1}); err != nil {
		leasedFD{fd, lease}.close()
		return result(err)
	}
	copies.byMark[copies.marks] = leasedFD{fd, lease}
	clear(copies.recent)
	return give(fd, flags&unix.IN_CLOEXEC != 0)
}

// inotifyWatch never proceeds: a watch reveals names, and Landlock ignores it.
func (c *call) inotifyWatch(fd int, a at, mask uint32) reply {
	copies := &c.b.kept.inotify
	switch link, err := readlinkAt(unix.AT_FDCWD, c.fdPath(fd)); {
	case err != nil:
		return result(unix.EBADF)
	case link != inotifyLink || copies.byMark == nil:
		return result(unix.EINVAL)
	}
	key := [2]int{c.pid(), fd}
	if copies.recent[key] == 0 {
		if len(copies.recent) > maxKept {
			clear(copies.recent)
		}
		copies.recent[key] = inotifyMark(c.tid(), strconv.Itoa(fd))
	}
	instance, ok := copies.byMark[copies.recent[key]]
	if !ok {
		return result(unix.EINVAL)
	}
	lookup := 0
	if mask&unix.IN_DONT_FOLLOW != 0 {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	f, err := c.find(a, lookup)
	if err != nil {
		return c.unresolved(fsrules.Read, err)
	}
	if d := c.judge(fsrules.Read, &f); !d.Allowed {
		d.ByKernel = false
		return c.deny(d, fsrules.Read, &f, f.permits(unix.R_OK))
	}
	var watch int
	r := c.perform(func() (err error) {
		watch, err = unix.InotifyAddWatch(instance.fd, ownLink(f.fd), mask&^unix.IN_DONT_FOLLOW)
		return err
	})
	if r.errno != 0 {
		return r
	}
	return succeed(watch)
}
