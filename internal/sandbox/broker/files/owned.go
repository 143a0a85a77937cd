package files

import (
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// Device numbers, from the kernel's devices.txt.
const (
	ttyAuxMajor = 5
	ttyMinor    = 0 // /dev/tty
	ptmxMinor   = 2
)

// ptys holds each of the sandbox's terminals open by path. Numbers are reused,
// but a node that we hold shows when its terminal has closed.
type ptys map[Inode]trap.LeasedFD

func (p ptys) close() {
	for _, held := range p {
		held.Close()
	}
}

// forOwned turns a refusal into a grant if the sandbox owns the file.
func (c *Call) forOwned(d fsrules.Decision, f *File) fsrules.Decision {
	stream, inherited := c.command.streams.access[InodeOf(&f.Stat)]
	d = c.sandbox.Rules.ForOwned(d, fsrules.File{
		Exists: f.Exists(), Deleted: f.Deleted, Anonymous: f.anonymous(),
		Ptmx: f.isPtmx(), OwnPty: c.sandbox.ptys.has(f), Stream: stream,
	}, holdings{c})
	if d.Allowed && inherited && c.command.streams.afterRuleset {
		d.ByKernel = false
	}
	return d
}

// holdings tells the rules what the caller's sandbox holds.
type holdings struct{ c *Call }

func (h holdings) IsCaller(pid int) bool { return pid == h.c.PID() }
func (h holdings) IsMember(pid int) bool { return h.c.IsMember(pid) }
func (h holdings) MayUseShared(name string) (own, free bool) {
	return h.c.sandbox.Ledger.MayUseShared(name)
}

// reachable reports whether Landlock's limit on tracing would let the tool open
// f, where the policy grants /proc. It keeps us from opening our own entry.
func (c *Call) reachable(f *File, op fsrules.Op) bool {
	return c.sandbox.Rules.MayOpen(op, f.Path, holdings{c})
}

func (f *File) isDevice(major, minor uint32) bool {
	return f.Is(unix.S_IFCHR) && f.Stat.Rdev == unix.Mkdev(major, minor)
}

// isPtmx excludes the node of another devpts mount, whose terminals' numbers
// would name the host's in /dev/pts.
func (f *File) isPtmx() bool {
	return f.isDevice(ttyAuxMajor, ptmxMinor) && (f.Path == "/dev/ptmx" || f.Path == "/dev/pts/ptmx")
}

func stillLinked(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Nlink > 0
}

func (p ptys) has(f *File) bool {
	held, ok := p[InodeOf(&f.Stat)]
	return ok && f.Is(unix.S_IFCHR) && stillLinked(held.FD)
}

// prune forgets the terminals that have closed.
func (p ptys) prune() {
	for id, held := range p {
		if !stillLinked(held.FD) {
			held.Close()
			delete(p, id)
		}
	}
}

// adoptPty makes the other end of a new pty master the sandbox's own.
func (c *Call) adoptPty(master int) error {
	c.sandbox.ptys.prune()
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
	lease, err := c.LeaseAfterSweep(1)
	if err != nil {
		unix.Close(fd)
		return err
	}
	c.sandbox.ptys[InodeOf(&stat)] = trap.LeasedFD{FD: fd, Lease: lease}
	return nil
}

// noteEntry is called once the sandbox has made an entry. In the directories that
// the host shares, that decides whose the entry is.
func (c *Call) noteEntry(e *Entry) {
	c.noteTmpEntry(e)
	if !c.isSharedMemory(e) {
		return
	}
	var stat unix.Stat_t
	_ = unix.Fstatat(e.Dir.FD, e.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) // absent: inode 0
	c.sandbox.Ledger.UpdateShared(e.Name, stat.Ino)
}

// noteVacated is called once the sandbox has given up a name. It must not look at
// what has the name by now: that could be another program's file, which the tool
// would then own.
func (c *Call) noteVacated(e *Entry) {
	if e.tmpEntry == e.Path {
		c.sandbox.Tmp.Forget(e.Path)
	}
	if c.isSharedMemory(e) {
		c.sandbox.Ledger.UpdateShared(e.Name, 0)
	}
}

// isSharedMemory reports whether only ownership can give the tool an entry of /dev/shm.
func (c *Call) isSharedMemory(e *Entry) bool {
	return path.Dir(e.Path) == scratch.SharedDir && !c.sandbox.Rules.Decide(fsrules.Create, e.Path).Allowed
}
