package broker

import (
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// opening is one open call, after its path has been read.
type opening struct {
	*call
	flags int
	mode  uint32
	// ours is set when Landlock would not judge the open as the policy does,
	// so that it must not proceed. It rests on registers alone.
	ours bool
}

func (c *call) open(a at, flags int, mode uint32) reply {
	if flags&unix.O_PATH != 0 {
		return proceed() // gives no access; whatever is done with it comes back here
	}
	access := flags & unix.O_ACCMODE
	o := opening{c, flags, mode & 0o7777, c.b.Files.Sealed() ||
		// Landlock asks no right of access mode 3, which serves for ioctls,
		access == unix.O_ACCMODE ||
		// and before ABI 3 lets a reader truncate.
		access == unix.O_RDONLY && flags&unix.O_TRUNC != 0 && !c.b.Files.KernelTruncates()}
	r := o.resolveAndOpen(a)
	if o.ours && r.kind == replyProceed {
		return result(unix.EACCES)
	}
	return r
}

func (o *opening) has(flags int) bool { return o.flags&flags == flags }
func (o *opening) reads() bool        { return o.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (o *opening) writes() bool {
	return o.flags&unix.O_ACCMODE != unix.O_RDONLY || o.has(unix.O_TRUNC)
}

// fault ends an open that fails whatever the policy says.
func (o *opening) fault(err error) reply {
	op := fsrules.Read
	if o.writes() {
		op = fsrules.Write
	}
	if o.ours {
		return o.unresolved(op, err)
	}
	return o.leave(op, err)
}

func (o *opening) resolveAndOpen(a at) reply {
	name, err := o.pathOf(a)
	if err != nil {
		return o.fault(err)
	}
	if o.plainRead(a.dir, name) {
		return proceed()
	}
	lookup := 0
	if o.has(unix.O_NOFOLLOW) || o.has(unix.O_CREAT|unix.O_EXCL) {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	// Someone outside can make the file between our look and our create.
	for range 4 {
		f, err := o.findNamed(a.dir, name, lookup)
		switch {
		case err == nil && o.has(unix.O_TMPFILE):
			return o.openUnnamed(&f)
		case err == nil:
			return o.openExisting(&f)
		case !errors.Is(err, unix.ENOENT) || !o.has(unix.O_CREAT):
			return o.fault(err)
		}
		e, err := o.findEntryNamed(a.dir, name)
		for links := 0; err == nil && e.is(unix.S_IFLNK) && lookup == 0 && links < maxLinks; links++ {
			// A dangling link: the file is made where it points.
			var target string
			if target, err = readlinkAt(e.fd, ""); err == nil {
				e, err = o.entryFrom(e.dir.fd, target)
			}
		}
		if err != nil {
			return o.fault(err)
		}
		if r := o.create(&e); r.errno != unix.EEXIST || o.has(unix.O_EXCL) {
			return r
		}
	}
	return result(unix.EAGAIN)
}

func (o *opening) openExisting(f *file) reply {
	switch {
	case o.has(unix.O_CREAT | unix.O_EXCL):
		return o.fault(unix.EEXIST)
	case o.has(unix.O_DIRECTORY) && !f.is(unix.S_IFDIR):
		return o.fault(unix.ENOTDIR)
	case f.is(unix.S_IFLNK):
		return o.fault(unix.ELOOP)
	case f.is(unix.S_IFDIR) && (o.writes() || o.has(unix.O_CREAT)):
		return o.fault(unix.EISDIR)
	}
	var access uint32
	var ops []fsrules.Op
	if o.writes() {
		access, ops = access|unix.W_OK, append(ops, fsrules.Write)
	}
	if o.reads() {
		access, ops = access|unix.R_OK, append(ops, fsrules.Read)
	}
	byKernel := !o.ours
	for _, op := range ops {
		d := o.judge(op, f)
		if d.Review == fsrules.ReviewWriter && o.mayWritePointer() {
			d = fsrules.Decision{Allowed: true}
		}
		if d.Allowed && !o.reachable(f, op) {
			d = fsrules.Decision{}
		}
		if !d.Allowed {
			return o.deny(d, op, f, f.permits(access))
		}
		byKernel = byKernel && d.ByKernel
	}
	if o.b.took(unix.CAP_DAC_OVERRIDE) && errors.Is(f.permits(access), unix.EACCES) {
		o.noteFileCapability(ops[0], f.path, unix.EACCES)
		return result(unix.EACCES)
	}
	if o.writes() && f.isSetID() && f.permits(access) == nil {
		if err := o.clearSetID(f); err != nil {
			return result(err)
		}
	}
	o.command.growing.add(o.command, f.path, &f.stat, o.writes(), o.call)
	if o.has(unix.O_TRUNC) {
		o.command.growing.emptied(f.path)
	}
	if f.path == accountsFile && !o.writes() && ignoresHome(o.binary()) {
		return o.hand(o.accounts(f))
	}
	if f.isDevice(ttyAuxMajor, ttyMinor) && o.command.streams.terminal != nil {
		byKernel = false
	}
	if byKernel {
		return proceed()
	}
	return o.reopen(f)
}

// reopen opens the very file that was judged.
func (o *opening) reopen(f *file) reply {
	if onProc(f.fd) && !paths.Within(f.path, "/proc") || !o.live() {
		return result(unix.EACCES)
	}
	// We must neither wait here nor gain a controlling terminal.
	flags := o.flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK
	source := f.fd
	if f.isDevice(ttyAuxMajor, ttyMinor) {
		var err error
		if source, err = o.terminal(f); err != nil {
			return result(err)
		}
	}
	open := func() (int, error) { return o.keep(unix.Openat(o.b.ownFDs, strconv.Itoa(source), flags, 0)) }
	if f.is(unix.S_IFIFO) && !f.anonymous() && !o.has(unix.O_NONBLOCK) && o.reads() != (o.flags&unix.O_ACCMODE != unix.O_RDONLY) {
		return o.later(true, func() reply { return o.openFIFO(open) })
	}
	fd, err := open()
	if err == nil && f.isPtmx() {
		err = o.adoptPty(fd)
	}
	return o.hand(fd, err)
}

func (o *opening) hand(fd int, err error) reply {
	if err == nil && !o.has(unix.O_NONBLOCK) {
		err = unix.SetNonblock(fd, false)
	}
	if err != nil {
		return result(err)
	}
	r := give(fd, o.has(unix.O_CLOEXEC))
	if o.writes() {
		r.kind = replySoleFile
	}
	return r
}

// terminal returns what /dev/tty means to the caller.
func (o *opening) terminal(devTTY *file) (int, error) {
	theirs, err := proc.ReadStat(o.tid())
	if err != nil {
		return -1, unix.ENXIO
	}
	if own := o.command.streams.terminal; own.serves(theirs.Terminal) {
		return own.fd, nil
	}
	if theirs.Terminal == 0 {
		return -1, unix.ENXIO
	}
	if ours, err := proc.ReadStat(os.Getpid()); err == nil && ours.Terminal == theirs.Terminal {
		return devTTY.fd, nil
	}
	for _, held := range o.b.own.ptys {
		var stat unix.Stat_t
		if unix.Fstat(held.fd, &stat) == nil && stat.Nlink > 0 && stat.Rdev == theirs.Terminal {
			return held.fd, nil
		}
	}
	return -1, unix.ENXIO
}

// openFIFO waits for the other end by polling, since a blocked open could not
// be called off when the tool is signalled or killed.
func (o *opening) openFIFO(open func() (int, error)) reply {
	fd, err := open()
	ready := func() bool {
		if errors.Is(err, unix.ENXIO) {
			fd, err = open()
		}
		return !errors.Is(err, unix.ENXIO)
	}
	if err == nil && o.reads() {
		var sink [2]int
		if err := unix.Pipe2(sink[:], unix.O_CLOEXEC); err != nil {
			return result(err)
		}
		defer closeAll(sink[:]...)
		ready = func() bool {
			// tee consumes nothing, and returns 0 only if there is no writer.
			n, err := unix.Tee(fd, sink[1], 1, unix.SPLICE_F_NONBLOCK)
			return n != 0 || err != nil || readable(fd, 0)
		}
	}
	if err := o.wait(0, func(pause time.Duration) bool {
		if ready() {
			return true
		}
		time.Sleep(pause)
		return false
	}); err != nil {
		return result(err)
	}
	return o.hand(fd, err)
}

func readable(fd int, limit time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
	return n > 0
}

func (o *opening) create(e *entry) reply {
	switch {
	case e.exists():
		return result(unix.EEXIST)
	case e.slash != "":
		return o.fault(unix.EISDIR)
	}
	return o.make(e, e.name, unix.O_EXCL|unix.O_NOFOLLOW)
}

// unnamed stands for the name of a file that has none.
const unnamed = "/#unnamed"

// openUnnamed handles O_TMPFILE, which makes a file with no entry in dir.
func (o *opening) openUnnamed(dir *file) reply {
	if !dir.is(unix.S_IFDIR) {
		return o.fault(unix.ENOTDIR)
	}
	return o.make(&entry{file: file{fd: -1, path: dir.path + unnamed, via: dir.via}, dir: *dir}, ".", 0)
}

func (o *opening) make(e *entry, name string, flags int) reply {
	d := o.judgeNew(e, fsrules.RegularFile)
	switch {
	case d.Allowed:
	case d.Review == fsrules.ReviewWriter && o.mayWritePointer():
	case d.Review == fsrules.ReviewContent && o.mayDraft():
		return o.openDraft(e)
	default:
		return o.deny(d, fsrules.Create, &e.file, e.mayChange(o.b.UID))
	}
	if err := o.admit(d, e); err != nil {
		return result(err)
	}
	o.command.growing.add(o.command, e.path, &unix.Stat_t{Mode: unix.S_IFREG}, true, o.call)
	fd := -1
	r := o.makeEntry(e, o.mode, func(mode uint32) (err error) {
		fd, err = o.keep(unix.Openat(e.dir.fd, name, o.flags|flags|unix.O_CLOEXEC, mode))
		return err
	}, &fd)
	if r.errno != 0 {
		return r
	}
	if e.name == "" && e.tmpEntry != "" {
		if id, err := scratch.IDOf(fd, ""); err == nil {
			o.b.nameless.add(id)
		}
	}
	return o.hand(fd, nil)
}

func (c *call) truncate(a at, length int64) reply {
	f, err := c.find(a, 0)
	if err != nil {
		return c.unresolved(fsrules.Write, err)
	}
	// Never left to the kernel, which does not judge it before ABI 3.
	d := c.judge(fsrules.Write, &f)
	if !d.Allowed || !c.reachable(&f, fsrules.Write) {
		d.ByKernel = false
		return c.deny(d, fsrules.Write, &f, f.permits(unix.W_OK))
	}
	// The kernel would apply our file size limit, not the tool's.
	var limit unix.Rlimit
	if err := unix.Prlimit(c.tid(), unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		return result(err)
	}
	if length > f.stat.Size && uint64(length) > limit.Cur {
		if c.b.Policy.Limits.FileSize > 0 {
			c.report(fileSizeViolation(f.path, c.b.Policy.Limits.FileSize))
		}
		return result(unix.EFBIG)
	}
	return c.perform(func() error {
		if !f.is(unix.S_IFREG) {
			return unix.Truncate(ownLink(f.fd), length) // for its errno
		}
		// By path, this would wait for a lease that the tool holds.
		fd, err := c.keep(unix.Open(ownLink(f.fd), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			c.noteFileCapability(fsrules.Write, f.path, err)
			return err
		}
		return unix.Ftruncate(fd, length)
	})
}
