package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

// These calls give a file a new name. As with those that make one, Landlock
// refuses them all, and we carry out what the policy allows.

// crossesMounts reports whether the kernel would answer EXDEV in any case.
func crossesMounts(from, to *file) bool {
	var a, b unix.Statx_t
	return unix.Statx(from.fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &a) == nil &&
		unix.Statx(to.fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &b) == nil && a.Mnt_id != b.Mnt_id
}

// renaming is one rename call, after its paths have been resolved.
type renaming struct {
	*call
	from, to entry
	flags    uint
}

func (c *call) rename(fromPath, toPath at, flags uint) reply {
	from, err := c.findEntry(fromPath)
	if err != nil {
		return c.leave(fsrules.Rename, err)
	}
	to, err := c.findEntry(toPath)
	if err != nil {
		return c.leave(fsrules.Rename, err)
	}
	r := renaming{c, from, to, flags}
	if r.failsAnyway() {
		return proceed()
	}
	c.b.checkGrowth(from.path)
	return r.judgeAndRename()
}

func (r *renaming) exchanges() bool { return r.flags&unix.RENAME_EXCHANGE != 0 }

func (r *renaming) failsAnyway() bool {
	switch {
	case !r.from.exists(), r.flags&unix.RENAME_WHITEOUT != 0:
		return true
	case r.to.exists() && r.flags&unix.RENAME_NOREPLACE != 0:
		return true
	case !r.to.exists() && r.exchanges():
		return true
	}
	return crossesMounts(&r.from.dir, &r.to.dir)
}

func (r *renaming) judgeAndRename() reply {
	leaving := r.judgeEntry(fsrules.Rename, &r.from)
	arriving := r.judgeNew(&r.to, r.from.fileType())
	if leaving.Allowed && arriving.Review == fsrules.ReviewContent && !r.exchanges() {
		return r.renameReviewed(&r.from, &r.to)
	}
	if arriving.Allowed {
		// What has the name now loses it.
		if replaced := r.judgeEntry(fsrules.Rename, &r.to); !replaced.Allowed {
			arriving = replaced
		}
	}
	if !leaving.Allowed {
		if !arriving.Allowed && arriving.Fix() != "" {
			r.refuse(arriving, &r.to) // each name needs a fix of its own
		}
		return r.refuse(leaving, &r.from)
	}
	if !arriving.Allowed {
		return r.refuse(arriving, &r.to)
	}
	moves := []move{{&r.from, &r.to, arriving}}
	if r.exchanges() {
		returning := r.judgeNew(&r.from, r.to.fileType())
		if !returning.Allowed {
			return r.refuse(returning, &r.from)
		}
		moves = append(moves, move{&r.to, &r.from, returning})
	}
	return r.judgeContentsAndRename(moves)
}

// move is one file's change of name. An exchange has two.
type move struct {
	from, to *entry
	arriving fsrules.Decision
}

// judgeContentsAndRename judges what comes along with moves whose names are allowed.
func (r *renaming) judgeContentsAndRename(moves []move) reply {
	mustCopy := false
	for _, m := range moves {
		if !m.from.is(unix.S_IFDIR) {
			continue
		}
		d, mayCopy := r.b.Files.DecideTreeMove(m.from.path, m.to.path)
		if !d.Allowed && !mayCopy {
			return r.refuse(d, m.from)
		}
		mustCopy = mustCopy || mayCopy
	}
	if mustCopy {
		return result(unix.EXDEV)
	}
	for _, m := range moves {
		if err := r.admit(m.arriving, m.to); err != nil {
			return result(err)
		}
	}
	return r.change(r.carryOut, &r.from, &r.to)
}

func (r *renaming) refuse(d fsrules.Decision, e *entry) reply {
	ordinary := r.from.mayChange(r.b.UID)
	if ordinary == nil {
		ordinary = r.to.mayChange(r.b.UID)
	}
	return r.deny(d, fsrules.Rename, &e.file, ordinary)
}

func (r *renaming) carryOut() error {
	flags := r.flags
	if r.to.tmpEntry == r.to.path && !r.to.exists() {
		flags |= unix.RENAME_NOREPLACE // another program may have taken the name meanwhile
	}
	rename := func() error {
		return unix.Renameat2(r.from.dir.fd, r.from.name+r.from.slash, r.to.dir.fd, r.to.name+r.to.slash, flags)
	}
	var err error
	if r.exchanges() {
		err = rename()
	} else {
		err = r.removing(&r.to, rename)
	}
	r.noteFileCapability(fsrules.Rename, r.from.path, err)
	return err
}

func (c *call) link(fromPath, toPath at, flags int) reply {
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, err := c.find(fromPath, lookup)
	if err != nil {
		return c.leave(fsrules.Create, err)
	}
	to, err := c.findEntry(toPath)
	if err != nil {
		return c.leave(fsrules.Create, err)
	}
	if to.exists() || from.is(unix.S_IFDIR) || crossesMounts(&from, &to.dir) {
		return proceed()
	}
	made := c.judgeNew(&to, from.fileType())
	if !made.Allowed {
		return c.deny(made, fsrules.Create, &to.file, to.mayChange(c.b.UID))
	}
	// A second name must give no access that the first did not, so the file
	// must be one that the tool could have moved, and written to.
	for _, op := range [...]fsrules.Op{fsrules.Rename, fsrules.Write} {
		if d := c.judge(op, &from); !d.Allowed {
			c.deny(d, fsrules.Write, &from, c.mayLink(&from, &to))
			return result(unix.EXDEV) // as Landlock does; programs then copy
		}
	}
	if err := c.admit(made, &to); err != nil {
		return result(err)
	}
	return c.change(func() error {
		err := unix.Linkat(unix.AT_FDCWD, ownLink(from.fd), to.dir.fd, to.name+to.slash, unix.AT_SYMLINK_FOLLOW)
		if err != nil {
			c.noteFileCapability(fsrules.Create, to.path, c.mayLink(&from, &to))
		}
		return err
	}, &to)
}

// mayLink is what ordinary permissions say of a hard link.
func (c *call) mayLink(from *file, to *entry) error {
	if err := to.mayChange(c.b.UID); err != nil {
		return err
	}
	if int(from.stat.Uid) != c.b.UID {
		return from.permits(unix.R_OK | unix.W_OK) // fs.protected_hardlinks
	}
	return nil
}
