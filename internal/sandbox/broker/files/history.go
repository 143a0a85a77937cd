package files

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history"
)

// Every change to a file is made by us, one at a time. Each is told to the
// command's history first, so no tool can get ahead of the saving.

// isRecorded reports whether changes to a file belong in the history. Those in the
// private directories, the caches and the workdir's own part of /tmp do not.
func (c *Call) isRecorded(f *File) bool {
	isDevice := f.Is(unix.S_IFCHR) || f.Is(unix.S_IFBLK)
	hasNoName := f.Deleted || f.anonymous() || !f.Exists() && strings.HasSuffix(f.Path, unnamed)
	return !isDevice && !hasNoName && c.sandbox.Rules.IsUsersOwn(f.Path)
}

func (c *Call) target(f *File) history.Target {
	return history.Target{Path: f.Path, FD: f.FD, By: func() (string, int) { return c.Binary(), c.PID() }}
}

func (c *Call) entryTarget(e *Entry) history.Target {
	t := c.target(&e.File)
	t.Owned = int(e.Dir.Stat.Uid) == c.sandbox.UID && (!e.Exists() || int(e.Stat.Uid) == c.sandbox.UID)
	return t
}

// recordFilling comes before a free name is given to a new file.
func (c *Call) recordFilling(e *Entry) {
	if c.isRecorded(&e.File) {
		c.command.history.Touching(c.entryTarget(e))
	}
}

// recordTouch comes before a change that loses no content.
func (c *Call) recordTouch(f *File) {
	switch {
	case c.isRecorded(f):
		c.command.history.Touching(c.target(f))
	case f.Is(unix.S_IFREG) && f.Stat.Nlink > 1:
		c.command.history.TouchingPrivate(c.target(f))
	}
}

// recordWrite comes before a file is truncated, or opened for writing.
func (c *Call) recordWrite(f *File) error {
	if !f.Is(unix.S_IFREG) {
		return nil
	}
	if err := c.checkNameless(fsrules.Write, f); err != nil {
		return err
	}
	hasOtherName := f.Stat.Nlink > 1 || f.Deleted && f.Stat.Nlink > 0
	switch {
	case c.isRecorded(f):
		c.command.history.Writing(c.target(f))
	case hasOtherName:
		c.command.history.WritingPrivate(c.target(f))
	}
	return nil
}

// recordRemoval calls remove, which takes e's name from whatever has it.
func (c *Call) recordRemoval(e *Entry, remove func() error) error {
	// The store has the supervisor's rights, so it takes nothing that the tool cannot.
	if !c.isRecorded(&e.File) || e.MayChange(c.sandbox.UID) != nil {
		return remove()
	}
	return c.command.history.Removing(c.entryTarget(e), remove)
}

// recordLink comes before a file gets another name.
func (c *Call) recordLink(from *File, to *Entry) error {
	if from.Deleted && from.Stat.Nlink == 0 {
		c.command.history.MadeUnnamed(from.FD)
	}
	if err := c.checkNameless(fsrules.Create, from); err != nil {
		return err
	}
	c.recordTouch(from)
	c.recordTouch(&to.File)
	return nil
}

// recordMoves comes before a rename, and notes what the moving files and trees hold.
func (c *Call) recordMoves(moves []move) {
	var recorded []history.Move
	for _, m := range moves {
		fromPrivate := !c.isRecorded(&m.from.File)
		toPrivate := !c.isRecorded(&m.to.File)
		isDoomed := m.from.MayChange(c.sandbox.UID) != nil || m.to.MayChange(c.sandbox.UID) != nil
		if isDoomed || fromPrivate && toPrivate {
			continue
		}
		c.recordTouch(&m.to.File)
		recorded = append(recorded, history.Move{From: c.target(&m.from.File), To: m.to.Path, FromPrivate: fromPrivate, ToPrivate: toPrivate})
	}
	c.command.history.Moving(recorded...)
}

// checkNameless refuses to change a file by a name that it has lost, if it has another.
// That may be the history's own, and the tool could so rewrite what it has deleted.
func (c *Call) checkNameless(op fsrules.Op, f *File) error {
	if !f.Deleted || !f.Is(unix.S_IFREG) || f.Stat.Nlink == 0 || !c.sandbox.Rules.IsUsersOwn(f.Path) {
		return nil
	}
	if c.command.history.MayChangeNameless(f.FD) {
		return nil
	}
	c.ReportFile(op, f.Path, []string{"sandboxd"},
		fmt.Sprintf("%q has been removed, and a change to it through a descriptor could not be undone.", f.Path))
	return errRecorded
}
