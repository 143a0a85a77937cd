package files

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// opening is one open call, after its path has been read.
type opening struct {
	*Call
	flags int
	mode  uint32
	// resolve holds openat2's RESOLVE_ flags.
	resolve uint64
	// mustNotProceed is set when Landlock would not judge the open as the policy does,
	// so that it must not proceed. It rests on registers alone.
	mustNotProceed bool
}

// Open answers open, openat and creat.
func (c *Call) Open(arg PathArgument, flags int, mode uint32) trap.Reply {
	if c.mustOpenDeviceItself(arg, flags) {
		return trap.Proceed()
	}
	if flags&unix.O_PATH != 0 {
		return trap.Proceed() // gives no access; whatever is done with it comes back here
	}
	access := flags & unix.O_ACCMODE
	o := opening{Call: c, flags: flags, mode: mode & 0o7777, mustNotProceed: c.sandbox.Rules.Sealed() ||
		// Landlock asks no right of access mode 3, which serves for ioctls,
		access == unix.O_ACCMODE ||
		// and before ABI 3 lets a reader truncate.
		access == unix.O_RDONLY && flags&unix.O_TRUNC != 0 && !c.sandbox.Rules.KernelTruncates()}
	r := o.resolveAndOpen(arg)
	if o.mustNotProceed && r.Proceeds() {
		return trap.Result(unix.EACCES)
	}
	return r
}

func (o *opening) has(flags int) bool { return o.flags&flags == flags }
func (o *opening) reads() bool        { return o.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (o *opening) writes() bool {
	return o.flags&unix.O_ACCMODE != unix.O_RDONLY || o.has(unix.O_TRUNC)
}

// fault ends an open that fails whatever the policy says.
func (o *opening) fault(err error) trap.Reply {
	op := fsrules.Read
	if o.writes() {
		op = fsrules.Write
	}
	if o.mustNotProceed {
		return o.Unresolved(op, err)
	}
	return o.Leave(op, err)
}

func (o *opening) resolveAndOpen(arg PathArgument) trap.Reply {
	name, err := o.PathOf(arg)
	if err != nil {
		return o.fault(err)
	}
	resolver, err := o.resolver(arg.Dir, name)
	if err != nil {
		return o.fault(err)
	}
	// Such a name is nearly always free, so looking for a file first would be wasted.
	if o.has(unix.O_CREAT | unix.O_EXCL) {
		e, err := resolver.FindEntryNamed(arg.Dir, name)
		if err == nil && !e.Exists() {
			return o.create(&e)
		}
	}
	lookup := 0
	if o.has(unix.O_NOFOLLOW) || o.has(unix.O_CREAT|unix.O_EXCL) {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	// Someone outside can make the file between our look and our create.
	for range 4 {
		f, err := resolver.FindNamed(arg.Dir, name, lookup)
		switch {
		case err == nil && o.has(unix.O_TMPFILE):
			return o.openUnnamed(&f)
		case err == nil:
			return o.openExisting(&f)
		case !o.has(unix.O_CREAT) || !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR):
			return o.fault(err)
		}
		e, err := resolver.FindEntryNamed(arg.Dir, name)
		for links := 0; err == nil && e.Is(unix.S_IFLNK) && lookup == 0 && links < maxLinks; links++ {
			// A dangling link: the file is made where it points.
			var target string
			target, err = trap.ReadlinkAt(e.FD, "")
			if err == nil {
				e, err = resolver.entryFrom(e.Dir.FD, target)
			}
		}
		if err != nil {
			return o.fault(err)
		}
		if r := o.create(&e); r.Errno != unix.EEXIST || o.has(unix.O_EXCL) {
			return r
		}
	}
	return trap.Result(unix.EAGAIN)
}

// judgeOpen decides the reading or the writing of a file, for open and for access.
func (o *opening) judgeOpen(op fsrules.Op, f *File) fsrules.Decision {
	d := o.judge(op, f)
	if d.Review == fsrules.ReviewWriter && o.mayWritePointer() {
		d = fsrules.Decision{Allowed: true}
	}
	if d.Allowed && !o.reachable(f, op) {
		d = fsrules.Decision{}
	}
	return d
}

func (o *opening) openExisting(f *File) trap.Reply {
	switch {
	case o.has(unix.O_CREAT | unix.O_EXCL):
		return o.fault(unix.EEXIST)
	case o.has(unix.O_DIRECTORY) && !f.Is(unix.S_IFDIR):
		return o.fault(unix.ENOTDIR)
	case f.Is(unix.S_IFLNK):
		return o.fault(unix.ELOOP)
	case f.Is(unix.S_IFDIR) && (o.writes() || o.has(unix.O_CREAT)):
		return o.fault(unix.EISDIR)
	}
	var access uint32
	var ops []fsrules.Op
	if o.writes() {
		access = access | unix.W_OK
		ops = append(ops, fsrules.Write)
	}
	if o.reads() {
		access = access | unix.R_OK
		ops = append(ops, fsrules.Read)
	}
	byKernel := !o.mustNotProceed
	for _, op := range ops {
		d := o.judgeOpen(op, f)
		if !d.Allowed {
			return o.refuseExisting(d, op, f, access)
		}
		if op == fsrules.Write {
			defer o.noteOwn(d, f.FD) // once it is open
		}
		byKernel = byKernel && d.ByKernel
	}
	if o.sandbox.TookCapability(unix.CAP_DAC_OVERRIDE) && errors.Is(f.Permits(access), unix.EACCES) {
		o.NoteFileCapability(ops[0], f.Path, unix.EACCES)
		return trap.Result(unix.EACCES)
	}
	if o.writes() && f.Is(unix.S_IFREG) && f.Permits(access) == nil {
		if err := o.prepareWrite(f); err != nil {
			return trap.Result(err)
		}
	}
	o.command.written.add(o.command, f.Path, &f.Stat, o.writes(), o.Call)
	if o.has(unix.O_TRUNC) {
		o.command.written.emptied(f.Path)
	}
	if f.Path == accountsFile && !o.writes() && ignoresHome(o.Binary()) {
		return o.hand(o.accounts(f))
	}
	if store := o.javaStore(f); store != nil && !o.writes() {
		return o.hand(o.standIn("cacerts", store))
	}
	if f.isDevice(ttyAuxMajor, ttyMinor) && o.command.streams.terminal != nil {
		byKernel = false
	}
	if byKernel {
		return trap.Proceed()
	}
	return o.reopen(f)
}

// prepareWrite comes before a regular file that the tool may write is opened for that.
func (o *opening) prepareWrite(f *File) error {
	if err := o.recordWrite(f); err != nil {
		return err
	}
	return o.clearSetID(f)
}
