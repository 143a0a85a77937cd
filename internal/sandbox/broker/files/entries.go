package files

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Landlock lets the tool change no name, so any call in this file may proceed, to
// fail. We carry out those that the policy allows.

// MayChange is what ordinary permissions say of making or removing the entry.
func (e *Entry) MayChange(uid int) error {
	if e.Exists() && e.Dir.Stat.Mode&unix.S_ISVTX != 0 && int(e.Stat.Uid) != uid && int(e.Dir.Stat.Uid) != uid {
		return unix.EPERM
	}
	return e.Dir.Permits(unix.W_OK | unix.X_OK)
}

func (f *File) fileType() fsrules.FileType { return fileTypeOf(f.Stat.Mode) }

func fileTypeOf(mode uint32) fsrules.FileType {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG, 0:
		return fsrules.RegularFile
	case unix.S_IFDIR:
		return fsrules.Directory
	case unix.S_IFLNK:
		return fsrules.Symlink
	}
	return fsrules.Special
}

// MakeEntry creates something with the mode that the tool's umask gives. made,
// if not nil, is where create puts the new file's descriptor.
func (c *Call) MakeEntry(e *Entry, mode uint32, create func(mode uint32) error, made *int) trap.Reply {
	if mode&setID != 0 {
		return trap.Result(c.refuseSetID(fsrules.Create, e.Path))
	}
	umask, ok := c.StatusNumber("Umask", 8)
	if !ok {
		return trap.Result(unix.ESRCH)
	}
	mode &^= uint32(umask)
	return c.Perform(func() error {
		c.recordFilling(e)
		if err := create(mode); err != nil {
			c.NoteFileCapability(fsrules.Create, e.Path, err)
			return err
		}
		if e.Name != "" {
			c.noteEntry(e)
		}
		// Our own umask applied too, and threads cannot have their own.
		lost := mode & c.sandbox.ownUmask()
		if lost == 0 {
			return nil
		}
		if made == nil {
			fd, err := c.CloseAtEnd(unix.Openat(e.Dir.FD, e.Name, pathOnly|unix.O_NOFOLLOW, 0))
			if err != nil {
				return err
			}
			made = &fd
		}
		var stat unix.Stat_t
		if err := unix.Fstat(*made, &stat); err != nil {
			return err
		}
		return unix.Chmod(trap.OwnLink(*made), stat.Mode&0o7777|lost)
	})
}

func (sb *Sandbox) ownUmask() uint32 {
	if sb.umask == nil {
		status, _ := proc.Read(os.Getpid(), "status")
		umask, _ := status.Number("Umask", 8)
		sb.umask = new(uint32(umask))
	}
	return *sb.umask
}

// newEntry judges making an entry, and calls act to make it.
func (c *Call) newEntry(arg PathArgument, holds fsrules.FileType, act func(*Entry) trap.Reply) trap.Reply {
	e, err := c.findEntry(arg)
	if err != nil {
		return c.Leave(fsrules.Create, err)
	}
	if e.Exists() {
		return trap.Result(unix.EEXIST)
	}
	d := c.JudgeNew(&e, holds)
	if !d.Allowed {
		return c.Deny(d, fsrules.Create, &e.File, e.MayChange(c.sandbox.UID))
	}
	if err := c.Admit(d, &e); err != nil {
		return trap.Result(err)
	}
	return act(&e)
}

// Mkdir answers mkdir and mkdirat.
func (c *Call) Mkdir(arg PathArgument, mode uint32) trap.Reply {
	return c.newEntry(arg, fsrules.Directory, func(e *Entry) trap.Reply {
		return c.MakeEntry(e, mode&0o1777, func(mode uint32) error {
			if e.tmpEntry == e.Path && c.sparesFor(e).Mkdir(e.Dir.FD, e.Name, mode) {
				return nil
			}
			return unix.Mkdirat(e.Dir.FD, e.Name, mode)
		}, nil)
	})
}

// Mknod answers mknod and mknodat. It never makes a device node.
func (c *Call) Mknod(arg PathArgument, mode uint32) trap.Reply {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		if e, err := c.findEntry(arg); err == nil {
			c.ReportFile(fsrules.Create, e.Path, nil, fmt.Sprintf("%q would be a device node, which leads past the file rules.", e.Path))
		}
		return trap.Result(unix.EPERM)
	}
	return c.newEntry(arg, fileTypeOf(mode), func(e *Entry) trap.Reply {
		return c.MakeEntry(e, mode&0xffff, func(mode uint32) error { return unix.Mknodat(e.Dir.FD, e.Name+e.slash, mode, 0) }, nil)
	})
}

// Symlink answers symlink and symlinkat.
func (c *Call) Symlink(targetAddress uint64, arg PathArgument) trap.Reply {
	return c.newEntry(arg, fsrules.Symlink, func(e *Entry) trap.Reply {
		target, err := c.String(targetAddress, unix.PathMax)
		if err != nil {
			return trap.Result(err)
		}
		return c.MakeEntry(e, 0, func(uint32) error { return unix.Symlinkat(target, e.Dir.FD, e.Name+e.slash) }, nil)
	})
}

// Unlink answers unlink, unlinkat and rmdir.
func (c *Call) Unlink(arg PathArgument, flags int) trap.Reply {
	e, err := c.findEntry(arg)
	if err != nil {
		return c.Leave(fsrules.Delete, err)
	}
	if !e.Exists() {
		return trap.Result(unix.ENOENT)
	}
	c.sandbox.checkGrowth(e.Path)
	d := c.judgeEntry(fsrules.Delete, &e)
	if !d.Allowed {
		return c.Deny(d, fsrules.Delete, &e.File, e.MayChange(c.sandbox.UID))
	}
	return c.change(func() error {
		err := c.removing(&e, func() error { return unix.Unlinkat(e.Dir.FD, e.Name+e.slash, flags) })
		c.NoteFileCapability(fsrules.Delete, e.Path, err)
		if err == nil && d.NamedLikeSecret() {
			c.sandbox.Own.Forget(e.FD)
		}
		return err
	}, &e)
}

// change performs an action that takes one entry's name away, and gives a file to
// the others. vacated may be nil.
func (c *Call) change(act func() error, vacated *Entry, filled ...*Entry) trap.Reply {
	r := c.Perform(act)
	if r.Errno != 0 {
		return r
	}
	if vacated != nil {
		c.noteVacated(vacated)
	}
	for _, e := range filled {
		c.noteEntry(e)
	}
	return r
}
