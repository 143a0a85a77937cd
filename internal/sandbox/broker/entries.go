package broker

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// Landlock lets the tool change no name, so any call in this file may proceed, to
// fail. We carry out those that the policy allows.

// mayChange is what ordinary permissions say of making or removing the entry.
func (e *entry) mayChange(uid int) error {
	if e.exists() && e.dir.stat.Mode&unix.S_ISVTX != 0 && int(e.stat.Uid) != uid && int(e.dir.stat.Uid) != uid {
		return unix.EPERM
	}
	return e.dir.permits(unix.W_OK | unix.X_OK)
}

func (f *file) fileType() fsrules.FileType { return fileTypeOf(f.stat.Mode) }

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

// makeEntry creates something with the mode that the tool's umask gives. made,
// if not nil, is where create puts the new file's descriptor.
func (c *call) makeEntry(e *entry, mode uint32, create func(mode uint32) error, made *int) reply {
	if mode&setID != 0 {
		return result(c.refuseSetID(fsrules.Create, e.path))
	}
	umask, ok := c.statusNumber("Umask", 8)
	if !ok {
		return result(unix.ESRCH)
	}
	mode &^= uint32(umask)
	return c.perform(func() error {
		if err := create(mode); err != nil {
			c.noteFileCapability(fsrules.Create, e.path, err)
			return err
		}
		if e.name != "" {
			c.noteEntry(e)
		}
		// Our own umask applied too, and threads cannot have their own.
		lost := mode & c.b.ownUmask()
		if lost == 0 {
			return nil
		}
		if made == nil {
			fd, err := c.keep(unix.Openat(e.dir.fd, e.name, pathOnly|unix.O_NOFOLLOW, 0))
			if err != nil {
				return err
			}
			made = &fd
		}
		var stat unix.Stat_t
		if err := unix.Fstat(*made, &stat); err != nil {
			return err
		}
		return unix.Chmod(ownLink(*made), stat.Mode&0o7777|lost)
	})
}

func (b *Broker) ownUmask() uint32 {
	if b.umask == nil {
		status, _ := proc.Read(os.Getpid(), "status")
		umask, _ := status.Number("Umask", 8)
		b.umask = new(uint32(umask))
	}
	return *b.umask
}

// newEntry judges making an entry, and calls act to make it.
func (c *call) newEntry(a at, holds fsrules.FileType, act func(*entry) reply) reply {
	e, err := c.findEntry(a)
	if err != nil {
		return c.leave(fsrules.Create, err)
	}
	if e.exists() {
		return proceed() // EEXIST
	}
	d := c.judgeNew(&e, holds)
	if !d.Allowed {
		return c.deny(d, fsrules.Create, &e.file, e.mayChange(c.b.UID))
	}
	if err := c.admit(d, &e); err != nil {
		return result(err)
	}
	return act(&e)
}

func (c *call) mkdir(a at, mode uint32) reply {
	return c.newEntry(a, fsrules.Directory, func(e *entry) reply {
		return c.makeEntry(e, mode&0o1777, func(mode uint32) error {
			if e.tmpEntry == e.path && c.sparesFor(e).Mkdir(e.dir.fd, e.name, mode) {
				return nil
			}
			return unix.Mkdirat(e.dir.fd, e.name, mode)
		}, nil)
	})
}

func (c *call) mknod(a at, mode uint32) reply {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		if e, err := c.findEntry(a); err == nil {
			c.reportFile(fsrules.Create, e.path, nil, fmt.Sprintf("%q would be a device node, which leads past the file rules.", e.path), "")
		}
		return result(unix.EPERM)
	}
	return c.newEntry(a, fileTypeOf(mode), func(e *entry) reply {
		return c.makeEntry(e, mode&0xffff, func(mode uint32) error { return unix.Mknodat(e.dir.fd, e.name+e.slash, mode, 0) }, nil)
	})
}

func (c *call) symlink(targetAddress uint64, a at) reply {
	return c.newEntry(a, fsrules.Symlink, func(e *entry) reply {
		target, err := c.String(targetAddress, unix.PathMax)
		if err != nil {
			return result(err)
		}
		return c.makeEntry(e, 0, func(uint32) error { return unix.Symlinkat(target, e.dir.fd, e.name+e.slash) }, nil)
	})
}

func (c *call) unlink(a at, flags int) reply {
	e, err := c.findEntry(a)
	if err != nil {
		return c.leave(fsrules.Delete, err)
	}
	if !e.exists() {
		return proceed() // ENOENT
	}
	c.b.checkGrowth(e.path)
	d := c.judgeEntry(fsrules.Delete, &e)
	if !d.Allowed {
		return c.deny(d, fsrules.Delete, &e.file, e.mayChange(c.b.UID))
	}
	return c.change(func() error {
		err := c.removing(&e, func() error { return unix.Unlinkat(e.dir.fd, e.name+e.slash, flags) })
		c.noteFileCapability(fsrules.Delete, e.path, err)
		return err
	}, &e)
}

// change performs an action that alters the given entries.
func (c *call) change(act func() error, entries ...*entry) reply {
	r := c.perform(act)
	if r.errno == 0 {
		for _, e := range entries {
			c.noteEntry(e)
		}
	}
	return r
}
