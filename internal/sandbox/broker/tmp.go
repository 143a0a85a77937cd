package broker

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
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
func (c *call) confirmOwnTmp(d fsrules.Decision, f *file) fsrules.Decision {
	if f.deleted {
		if !f.is(unix.S_IFDIR) && !c.b.nameless.has(f.fd) {
			return d.ForAnotherProgramsFile()
		}
		d.ByKernel = false
		return d
	}
	if d.ByKernel {
		return d // Landlock goes by the file itself
	}
	now, err := c.describe(f.fd)
	if d.Vacant || err != nil || now.deleted || now.path != f.path {
		return d.ForAnotherProgramsFile()
	}
	return d
}

// noteTmpEntry lists an entry that the tool has made, or strikes it off.
func (c *call) noteTmpEntry(e *entry) {
	if e.tmpEntry != e.path {
		return
	}
	if err := c.b.Tmp.Note(e.path); err != nil {
		c.command.Warn(fmt.Sprintf("%q could not be listed as this workdir's own, so the tool cannot use it: %v", e.path, err))
	}
}

// sparesFor returns the spares for a place in a temporary directory, or nil.
func (c *call) sparesFor(e *entry) *scratch.Spares {
	if e.tmpEntry == "" {
		return nil
	}
	return c.b.Tmp.SparesFor(path.Dir(e.tmpEntry))
}

// removing calls remove, which takes e's name from what it holds now.
func (c *call) removing(e *entry, remove func() error) error {
	if e.tmpEntry == "" || !e.exists() || e.is(unix.S_IFDIR) {
		return remove()
	}
	id, err := scratch.IDOf(e.fd, "")
	if err != nil {
		return remove()
	}
	c.b.nameless.add(id)
	return c.sparesFor(e).TakeBack(id, remove)
}

// giveRule lets a program in an own entry run, by putting a copy that has a rule
// in its place. Only a program needs one, so other files use up no spare.
func (c *call) giveRule(program *file) error {
	e, err := c.ownTmpFile(program)
	if err != nil {
		return err
	}
	spares := c.sparesFor(&e)
	if spares == nil {
		return scratch.ErrNoSpare
	}
	source, err := c.openUnwritten(&e.file)
	if err != nil {
		return err
	}
	lend := func() error {
		return spares.Lend(e.dir.fd, e.name, func(fd int) error { return copyFile(fd, source, &e.stat) })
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
func (c *call) ownTmpFile(f *file) (entry, error) {
	e, err := c.findEntryNamed(unix.AT_FDCWD, f.path)
	if err != nil {
		return e, err
	}
	if !e.is(unix.S_IFREG) || inodeOf(&e.stat) != inodeOf(&f.stat) || e.stat.Size > maxProgramBytes {
		return e, scratch.ErrNoSpare
	}
	if !c.judgeEntry(fsrules.Write, &e).Allowed || e.tmpEntry == "" {
		return e, scratch.ErrNoSpare
	}
	return e, nil
}

// openUnwritten opens a file to read, unless someone has it open to write. The
// kernel would not run it then either, and the writer must not lose its file.
func (c *call) openUnwritten(f *file) (int, error) {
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
func (c *call) recallSpare(spares *scratch.Spares) bool {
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

func (c *call) recall(lent int) error {
	f, err := c.describe(lent)
	if err != nil {
		return err
	}
	e, err := c.ownTmpFile(&f)
	if err != nil {
		return err
	}
	source, err := unix.Open(ownLink(lent), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source) // or the spare would not be idle
	err = c.removing(&e, func() error {
		return c.replaceWithOwnCopy(&e, func(fd int) error { return copyFile(fd, source, &e.stat) })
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
	return unix.UtimesNano(ownLink(to), []unix.Timespec{stat.Atim, stat.Mtim})
}
