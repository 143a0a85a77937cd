package files

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

// Landlock grants nothing in /tmp but single entries. We make every new one, list
// it as the workdir's own, and see that a program there has a rule to run by.

const (
	// maxNameless is how many removed files are remembered, at the least.
	maxNameless = 16384
	// maxProgramBytes bounds the program that is copied to give it a rule.
	maxProgramBytes = 2 << 30
)

// namelessFiles are own files in a temporary directory that have no name. A
// tool can hold another program's file by O_PATH until that is removed, and its
// former name then says nothing of whose it was.
type namelessFiles struct{ newer, older map[scratch.FileID]bool }

func (n *namelessFiles) add(id scratch.FileID) {
	if n.newer == nil || len(n.newer) >= maxNameless {
		n.older = n.newer
		n.newer = map[scratch.FileID]bool{}
	}
	n.newer[id] = true
}

func (n *namelessFiles) has(fd int) bool {
	id, err := scratch.IDOf(fd, "")
	return err == nil && (n.newer[id] || n.older[id])
}

// confirmOwnTmp checks that a decision which rests on an entry's owner is about
// the file that we hold. The name may have changed hands since we resolved it.
func (c *Call) confirmOwnTmp(d fsrules.Decision, f *File) fsrules.Decision {
	if f.Deleted {
		if !f.Is(unix.S_IFDIR) && !c.sandbox.nameless.has(f.FD) {
			return d.ForAnotherProgramsFile()
		}
		d.ByKernel = false
		return d
	}
	if d.ByKernel {
		return d // Landlock goes by the file itself
	}
	now, err := c.describe(f.FD)
	if d.Vacant || err != nil || now.Deleted || now.Path != f.Path {
		return d.ForAnotherProgramsFile()
	}
	return d
}

// noteTmpEntry lists an entry that the tool has made, or strikes it off.
func (c *Call) noteTmpEntry(e *Entry) {
	if e.tmpEntry != e.Path {
		return
	}
	if err := c.sandbox.Tmp.Note(e.Path); err != nil {
		c.command.Warn(fmt.Sprintf("%q could not be listed as this workdir's own, so the tool cannot use it: %v", e.Path, err))
	}
}

// sparesFor returns the spares for a place in a temporary directory, or nil.
func (c *Call) sparesFor(e *Entry) *scratch.Spares {
	if e.tmpEntry == "" {
		return nil
	}
	return c.sandbox.Tmp.SparesFor(path.Dir(e.tmpEntry))
}

// removing calls remove, which takes e's name from what it holds now.
func (c *Call) removing(e *Entry, remove func() error) error {
	if e.tmpEntry == "" {
		return c.recordRemoval(e, remove)
	}
	if !e.Exists() || e.Is(unix.S_IFDIR) {
		return remove()
	}
	id, err := scratch.IDOf(e.FD, "")
	if err != nil {
		return remove()
	}
	c.sandbox.nameless.add(id)
	return c.sparesFor(e).TakeBack(id, remove)
}

// giveRule lets a program in an own entry run, by putting a copy that has a rule
// in its place. Only a program needs one, so other files use up no spare.
func (c *Call) giveRule(program *File) error {
	e, err := c.ownTmpFile(program)
	if err != nil {
		return err
	}
	spares := c.sparesFor(&e)
	if spares == nil {
		return scratch.ErrNoSpare
	}
	source, err := c.openUnwritten(&e.File)
	if err != nil {
		return err
	}
	lend := func() error {
		return spares.Lend(e.Dir.FD, e.Name, func(fd int) error { return copyFile(fd, source, &e.Stat) })
	}
	err = lend()
	if errors.Is(err, scratch.ErrNoSpare) && c.recallSpare(spares) {
		err = lend()
	}
	if err == nil {
		c.noteTmpEntry(&e)
	}
	return err
}

// ownTmpFile finds the entry of a file that the tool may replace.
func (c *Call) ownTmpFile(f *File) (Entry, error) {
	e, err := c.FindEntryNamed(unix.AT_FDCWD, f.Path)
	if err != nil {
		return e, err
	}
	if !e.Is(unix.S_IFREG) || InodeOf(&e.Stat) != InodeOf(&f.Stat) || e.Stat.Size > maxProgramBytes {
		return e, scratch.ErrNoSpare
	}
	if !c.judgeEntry(fsrules.Write, &e).Allowed || e.tmpEntry == "" {
		return e, scratch.ErrNoSpare
	}
	return e, nil
}

// openUnwritten opens a file to read, unless someone has it open to write. The
// kernel would not run it then either, and the writer must not lose its file.
func (c *Call) openUnwritten(f *File) (int, error) {
	fd, err := c.openToRead(f)
	if err != nil {
		return -1, err
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return -1, unix.ETXTBSY
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return fd, nil
}

// recallSpare frees a spare whose program is not running, by putting an ordinary
// copy in its place. That gets a spare again if it is run again.
func (c *Call) recallSpare(spares *scratch.Spares) bool {
	for _, lent := range spares.Lent() {
		if !scratch.IsIdle(lent) {
			continue
		}
		if c.recall(lent) == nil {
			return true
		}
	}
	return false
}

func (c *Call) recall(lent int) error {
	f, err := c.describe(lent)
	if err != nil {
		return err
	}
	e, err := c.ownTmpFile(&f)
	if err != nil {
		return err
	}
	source, err := unix.Open(trap.OwnLink(lent), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source) // or the spare would not be idle
	err = c.removing(&e, func() error {
		return c.replaceWithOwnCopy(&e, func(fd int) error { return copyFile(fd, source, &e.Stat) })
	})
	if err == nil {
		c.noteTmpEntry(&e)
	}
	return err
}

// copyFile copies a file's content, permissions and times.
func copyFile(to, from int, stat *unix.Stat_t) error {
	for offset := int64(0); offset < stat.Size; {
		n, err := unix.Sendfile(to, from, &offset, int(stat.Size-offset))
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
	}
	return copyAttributes(to, stat)
}

func copyAttributes(to int, stat *unix.Stat_t) error {
	if err := unix.Fchmod(to, stat.Mode&0o777); err != nil {
		return err
	}
	return unix.UtimesNano(trap.OwnLink(to), []unix.Timespec{stat.Atim, stat.Mtim})
}
