package files

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// These calls give a file a new name. As with those that make one, Landlock
// refuses them all, and we carry out what the policy allows.

// crossesMounts reports whether the kernel would answer EXDEV in any case.
func crossesMounts(from, to *File) bool {
	var a, b unix.Statx_t
	return unix.Statx(from.FD, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &a) == nil &&
		unix.Statx(to.FD, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &b) == nil && a.Mnt_id != b.Mnt_id
}

// renaming is one rename call, after its paths have been resolved.
type renaming struct {
	*Call
	from, to Entry
	flags    uint
}

// Rename answers rename and its kin.
func (c *Call) Rename(fromPath, toPath PathArgument, flags uint) trap.Reply {
	from, err := c.findEntry(fromPath)
	if err != nil {
		return c.Leave(fsrules.Rename, err)
	}
	to, err := c.findEntry(toPath)
	if err != nil {
		return c.Leave(fsrules.Rename, err)
	}
	r := renaming{c, from, to, flags}
	if flags&unix.RENAME_WHITEOUT != 0 || crossesMounts(&from.Dir, &to.Dir) {
		return trap.Proceed()
	}
	if err := r.checkNames(); err != nil {
		return trap.Result(err)
	}
	c.sandbox.checkGrowth(from.Path)
	return r.judgeAndRename()
}

func (r *renaming) exchanges() bool { return r.flags&unix.RENAME_EXCHANGE != 0 }

// checkNames fails as the kernel would for a name that is missing or taken. See Leave.
func (r *renaming) checkNames() error {
	switch {
	case !r.from.Exists(), !r.to.Exists() && r.exchanges():
		return unix.ENOENT
	case r.to.Exists() && r.flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	}
	return nil
}

func (r *renaming) judgeAndRename() trap.Reply {
	leaving := r.judgeEntry(fsrules.Rename, &r.from)
	arriving := r.JudgeNew(&r.to, r.from.fileType())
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
		if !arriving.Allowed && !arriving.Lacks().Empty() {
			r.refuse(arriving, &r.to) // each name needs a fix of its own
		}
		return r.refuse(leaving, &r.from)
	}
	if !arriving.Allowed {
		return r.refuse(arriving, &r.to)
	}
	moves := []move{{&r.from, &r.to, arriving}}
	if r.exchanges() {
		returning := r.JudgeNew(&r.from, r.to.fileType())
		if !returning.Allowed {
			return r.refuse(returning, &r.from)
		}
		moves = append(moves, move{&r.to, &r.from, returning})
	}
	return r.judgeContentsAndRename(moves)
}

// move is one file's change of name. An exchange has two.
type move struct {
	from, to *Entry
	arriving fsrules.Decision
}

// judgeContentsAndRename judges what comes along with moves whose names are allowed.
func (r *renaming) judgeContentsAndRename(moves []move) trap.Reply {
	mustCopy := false
	for _, m := range moves {
		mustCopy = mustCopy || hasOtherName(m.arriving, &m.from.File)
		if !m.from.Is(unix.S_IFDIR) {
			continue
		}
		d, mayCopy := r.sandbox.Rules.DecideTreeMove(m.from.Path, m.to.Path)
		if !d.Allowed && !mayCopy {
			return r.refuse(d, m.from)
		}
		mustCopy = mustCopy || mayCopy
	}
	if mustCopy {
		return trap.Result(unix.EXDEV)
	}
	for _, m := range moves {
		if err := r.Admit(m.arriving, m.to); err != nil {
			return trap.Result(err)
		}
		r.noteOwn(m.arriving, m.from.FD) // the tool could read it under its old name
	}
	// Between two names of one file, a rename does nothing.
	sameFile := r.to.Exists() && InodeOf(&r.from.Stat) == InodeOf(&r.to.Stat)
	if sameFile {
		return r.change(r.rename, nil, &r.from, &r.to)
	}
	r.recordMoves(moves)
	if r.exchanges() {
		return r.change(r.rename, nil, &r.from, &r.to)
	}
	return r.change(func() error { return r.removing(&r.to, r.rename) }, &r.from, &r.to)
}

func (r *renaming) refuse(d fsrules.Decision, e *Entry) trap.Reply {
	ordinary := r.from.MayChange(r.sandbox.UID)
	if ordinary == nil {
		ordinary = r.to.MayChange(r.sandbox.UID)
	}
	return r.Deny(d, fsrules.Rename, &e.File, ordinary)
}

func (r *renaming) rename() error {
	flags := r.flags
	if r.to.tmpEntry == r.to.Path && !r.to.Exists() {
		flags |= unix.RENAME_NOREPLACE // another program may have taken the name meanwhile
	}
	err := unix.Renameat2(r.from.Dir.FD, r.from.Name+r.from.slash, r.to.Dir.FD, r.to.Name+r.to.slash, flags)
	r.NoteFileCapability(fsrules.Rename, r.from.Path, err)
	return err
}
