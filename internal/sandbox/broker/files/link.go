package files

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Link answers link and linkat.
func (c *Call) Link(fromPath, toPath PathArgument, flags int) trap.Reply {
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, err := c.find(fromPath, lookup)
	if err != nil {
		return c.Leave(fsrules.Create, err)
	}
	to, err := c.findEntry(toPath)
	if err != nil {
		return c.Leave(fsrules.Create, err)
	}
	if to.Exists() {
		return trap.Result(unix.EEXIST)
	}
	if from.Is(unix.S_IFDIR) || crossesMounts(&from, &to.Dir) {
		return trap.Proceed()
	}
	made := c.JudgeNew(&to, from.fileType())
	if !made.Allowed {
		return c.Deny(made, fsrules.Create, &to.File, to.MayChange(c.sandbox.UID))
	}
	// A second name must give no access that the first did not, so the file
	// must be one that the tool could have moved, and written to.
	for _, op := range [...]fsrules.Op{fsrules.Rename, fsrules.Write} {
		d := c.judge(op, &from)
		// The user may save a secret under such a name later, so the file gets no other.
		if d.Allowed && (d.NamedLikeSecret() || made.NamedLikeSecret()) {
			return trap.Result(unix.EXDEV)
		}
		if !d.Allowed {
			c.Deny(d, fsrules.Write, &from, c.mayLink(&from, &to))
			return trap.Result(unix.EXDEV) // as Landlock does; programs then copy
		}
	}
	if err := c.Admit(made, &to); err != nil {
		return trap.Result(err)
	}
	if err := c.recordLink(&from, &to); err != nil {
		return trap.Result(err)
	}
	return c.change(func() error {
		err := unix.Linkat(unix.AT_FDCWD, trap.OwnLink(from.FD), to.Dir.FD, to.Name+to.slash, unix.AT_SYMLINK_FOLLOW)
		if err != nil {
			c.NoteFileCapability(fsrules.Create, to.Path, c.mayLink(&from, &to))
		}
		return err
	}, nil, &to)
}

// mayLink is what ordinary permissions say of a hard link.
func (c *Call) mayLink(from *File, to *Entry) error {
	if err := to.MayChange(c.sandbox.UID); err != nil {
		return err
	}
	if int(from.Stat.Uid) != c.sandbox.UID {
		return from.Permits(unix.R_OK | unix.W_OK) // fs.protected_hardlinks
	}
	return nil
}
