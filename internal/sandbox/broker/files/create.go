package files

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

func (o *opening) create(e *Entry) trap.Reply {
	switch {
	case e.slash != "":
		return o.fault(unix.EISDIR)
	case e.Exists():
		return trap.Result(unix.EEXIST)
	}
	return o.make(e, e.Name, unix.O_EXCL|unix.O_NOFOLLOW)
}

// unnamed stands for the name of a file that has none.
const unnamed = "/#unnamed"

// openUnnamed handles O_TMPFILE, which makes a file with no entry in dir.
func (o *opening) openUnnamed(dir *File) trap.Reply {
	if !dir.Is(unix.S_IFDIR) {
		return o.fault(unix.ENOTDIR)
	}
	return o.make(unnamedEntryIn(dir), ".", 0)
}

func unnamedEntryIn(dir *File) *Entry {
	return &Entry{File: File{FD: -1, Path: strings.TrimSuffix(dir.Path, "/") + unnamed, via: dir.via}, Dir: *dir}
}

func (o *opening) make(e *Entry, name string, flags int) trap.Reply {
	d := o.JudgeNew(e, fsrules.RegularFile)
	switch {
	case d.Allowed:
	case d.Review == fsrules.ReviewWriter && o.mayWritePointer():
	case d.Review == fsrules.ReviewContent && o.mayDraft():
		return o.openDraft(e)
	default:
		return o.Deny(d, fsrules.Create, &e.File, e.MayChange(o.sandbox.UID))
	}
	if err := o.Admit(d, e); err != nil {
		return trap.Result(err)
	}
	o.command.written.add(o.command, e.Path, &unix.Stat_t{Mode: unix.S_IFREG}, true, o.Call)
	fd := -1
	r := o.MakeEntry(e, o.mode, func(mode uint32) (err error) {
		fd, err = o.CloseAtEnd(unix.Openat(e.Dir.FD, name, o.flags|flags|unix.O_CLOEXEC, mode))
		return err
	}, &fd)
	if r.Errno != 0 {
		return r
	}
	o.noteOwn(d, fd)
	if e.Name == "" && e.tmpEntry != "" {
		if id, err := scratch.IDOf(fd, ""); err == nil {
			o.sandbox.nameless.add(id)
		}
	}
	return o.give(fd)
}
