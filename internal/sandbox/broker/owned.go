package broker

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// Device numbers, from the kernel's devices.txt.
const (
	ttyAuxMajor = 5
	ttyMinor    = 0 // /dev/tty
	ptmxMinor   = 2
)

// owned is what a sandbox may use though no rule names it, and which Landlock
// cannot tell from the host's: its ptys and its shared memory.
type owned struct {
	// ptys holds each of the sandbox's terminals open by path. Numbers are
	// reused, but a node that we hold shows when its terminal has closed.
	ptys map[inode]leasedFD
}

func (o *owned) close() {
	for _, held := range o.ptys {
		held.close()
	}
}

func (c *call) owns(op fsrules.Op, f *file) (own, byKernel bool) {
	opening := op == fsrules.Read || op == fsrules.Write
	if c.command.streams.allow(op, f) {
		return true, !c.command.OwnStreams
	}
	if pid, name := procEntry(f.path); pid != 0 {
		return opening && c.mayOpenProc(pid, name, op) && c.isMember(pid), false
	}
	switch {
	case f.anonymous():
		return opening || op == fsrules.Metadata, true
	case f.path == "/proc":
		return op == fsrules.Read, false
	case f.isPtmx():
		return opening, false
	case c.b.own.hasPty(f):
		return opening || op == fsrules.Metadata, false
	}
	rest, shared := strings.CutPrefix(f.path, scratch.SharedDir+"/")
	if !shared || f.deleted {
		return false, false
	}
	top, _, nested := strings.Cut(rest, "/")
	own, free := c.b.Ledger.MayUseShared(top)
	return own || free && !nested && !f.exists(), false
}

// mayOpenProc limits what we open in a member's /proc entry. We are its
// ancestor and outside Landlock, so the kernel would give us more than the tool.
func (c *call) mayOpenProc(pid int, name string, op fsrules.Op) bool {
	if name == "mem" {
		return pid == c.pid() || slices.Contains(c.b.Policy.Syscalls.Allow, "ptrace")
	}
	return op == fsrules.Read || name == "comm" || name == "oom_score_adj" || name == "coredump_filter" || name == "clear_refs"
}

// reachable reports whether Landlock's limit on tracing would let the tool open
// f, where the policy grants /proc. It keeps us from opening our own entry.
func (c *call) reachable(f *file, op fsrules.Op) bool {
	pid, name := procEntry(f.path)
	switch {
	case pid == 0:
		return true
	case c.isMember(pid):
		return c.mayOpenProc(pid, name, op)
	}
	return op == fsrules.Read && (slices.Contains([]string{"", "task", "stat", "statm", "status", "cmdline", "comm",
		"cgroup", "limits", "mounts", "mountinfo", "oom_score", "oom_score_adj", "loginuid"}, name) || paths.Within(name, "net"))
}

func (f *file) isDevice(major, minor uint32) bool {
	return f.is(unix.S_IFCHR) && f.stat.Rdev == unix.Mkdev(major, minor)
}

// isPtmx excludes the node of another devpts mount, whose terminals' numbers
// would name the host's in /dev/pts.
func (f *file) isPtmx() bool {
	return f.isDevice(ttyAuxMajor, ptmxMinor) && (f.path == "/dev/ptmx" || f.path == "/dev/pts/ptmx")
}

func stillLinked(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Nlink > 0
}

func (o *owned) hasPty(f *file) bool {
	held, ok := o.ptys[inodeOf(&f.stat)]
	return ok && f.is(unix.S_IFCHR) && stillLinked(held.fd)
}

// prunePtys forgets the terminals that have closed.
func (o *owned) prunePtys() {
	for id, held := range o.ptys {
		if !stillLinked(held.fd) {
			held.close()
			delete(o.ptys, id)
		}
	}
}

// adoptPty makes the other end of a new pty master the sandbox's own.
func (c *call) adoptPty(master int) error {
	c.b.own.prunePtys()
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	fd, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), pathOnly|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return err
	}
	lease, err := c.leaseAfterSweep(1)
	if err != nil {
		unix.Close(fd)
		return err
	}
	c.b.own.ptys[inodeOf(&stat)] = leasedFD{fd, lease}
	return nil
}

// noteEntry is called once the sandbox has made or removed an entry. In the
// directories that the host shares, that decides whose the entry is.
func (c *call) noteEntry(e *entry) {
	c.noteTmpEntry(e)
	if path.Dir(e.path) != scratch.SharedDir || c.b.Files.Decide(fsrules.Create, e.path).Allowed {
		return
	}
	var stat unix.Stat_t
	_ = unix.Fstatat(e.dir.fd, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW) // absent: inode 0
	c.b.Ledger.UpdateShared(e.name, stat.Ino)
}
