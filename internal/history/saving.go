package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

var (
	errNoContents = errors.New("the policy says undo: false")
	errOverLimit  = errors.New("it would pass undo.max_size")
)

// mustSave reports whether a file is older than the run, and has not been saved yet.
func (r *Recorder) mustSave(t Target, now *State) bool {
	if !now.isRegular() {
		return false
	}
	// A new file's every name is noted before the file is there.
	isOld := r.run.originals[now.ID] != nil || r.run.entries[t.Path] == nil
	old := r.run.contents[now.ID]
	return isOld && !old.Saved && !old.Written
}

// saveLink gives a file a name in the store, which works on the store's file system.
func (r *Recorder) saveLink(t Target, now *State) bool {
	if r.run.originals[now.ID] == nil {
		return false
	}
	r.flush() // a link moves the file's ctime, which the record must explain after a kill
	err := r.store(now, now.ID, func(name string) error { return linkOpened(t.FD, name) })
	if err == nil {
		r.add(&line{Kind: lineContent, Content: &content{ID: now.ID, Saved: true, Linked: true}})
	}
	return err == nil
}

// linkOpened gives another name to the file that a descriptor holds. Before Linux
// 6.10, that takes a capability or the slower way through /proc.
func linkOpened(fd int, name string) error {
	err := unix.Linkat(fd, "", unix.AT_FDCWD, name, unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.ENOENT) {
		return unix.Linkat(unix.AT_FDCWD, fdPath(fd), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
	}
	return err
}

// saveCopy saves a file's content if it must. written says that the file itself will change.
func (r *Recorder) saveCopy(t Target, now *State, written bool) {
	if !now.isRegular() || r.run.originals[now.ID] == nil {
		return
	}
	was := r.run.contents[now.ID]
	c := was
	c.ID = now.ID
	c.Written = was.Written || written
	if r.mustSave(t, now) {
		c.Why = ""
		err := r.storeCopy(t.FD, now, now.ID)
		c.Saved = err == nil
		if err != nil {
			c.Why = reasonOf(err)
		}
	}
	if c != was {
		r.add(&line{Kind: lineContent, Content: &c})
	}
}

func reasonOf(err error) string {
	if errno, isErrno := errors.AsType[unix.Errno](err); isErrno {
		return errno.Error() // the path would be the store's
	}
	return err.Error()
}

func (r *Recorder) storeCopy(fd int, state *State, name string) error {
	return r.store(state, name, func(path string) error { return copyToStore(fd, state.Size, path) })
}

// store calls put with the path at which a file's content belongs, if there is room for it.
func (r *Recorder) store(state *State, name string, put func(path string) error) error {
	switch {
	case r.run.Limits.NoContents:
		return errNoContents
	case r.savedBytes+state.Size > r.run.Limits.MaxBytes:
		return errOverLimit
	case r.file == nil:
		return errors.New("the store cannot be written")
	}
	err := withOwnRights(func() error {
		if err := r.makeContentDir(); err != nil {
			return err
		}
		return put(r.run.savedPath(name))
	})
	if err == nil {
		r.savedBytes += state.Size
	}
	return err
}

func (r *Recorder) makeContentDir() error {
	if r.hasContent {
		return nil
	}
	err := os.Mkdir(r.run.store.contentDir(r.run.name), 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	r.hasContent = true
	return nil
}

func copyToStore(fd int, size int64, name string) error {
	from, err := reopen(fd, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(copyBytes(to, from, size), to.Close())
	if err != nil {
		_ = os.Remove(name) // else it goes with the run
	}
	return err
}

// dropSaved lets go of a content that turned out not to be lost.
func (r *Recorder) dropSaved(id string) {
	r.add(&line{Kind: lineContent, Content: &content{ID: id}})
	r.flush()
	r.savedBytes -= r.run.originals[id].Size
	_ = withOwnRights(func() error { return os.Remove(r.run.savedPath(id)) }) // else it goes with the run
}

// dropUnneeded lets go of the contents that are still where they were. SQLite,
// for one, opens a file for writing even to read it.
func (r *Recorder) dropUnneeded() {
	needed := map[string]bool{}
	for _, e := range r.run.entries {
		if e.after.id() != e.before.id() || !e.sameContent {
			needed[e.before.id()] = true
		}
	}
	for id, c := range r.run.contents {
		if c.Saved && !needed[id] {
			r.dropSaved(id)
		}
	}
}

func (r *Run) savedBytes() (total int64) {
	for id, c := range r.contents {
		if original := r.originals[id]; c.Saved && original != nil {
			total += original.Size
		}
	}
	return total
}

// A run's new contents are in the tree, so they need no saving. But the user may
// edit them next, and a diff should still show what the run did. So a few small
// ones are copied, which covers edits by hand and costs a build little.
const (
	maxCopies        = 100
	maxCopyBytes     = 1 << 20
	maxAllCopiesSize = 8 << 20
)

type copyAllowance struct {
	count int
	bytes int64
}

// copyAfter returns the name of a copy of what a path holds now, or "".
func (r *Recorder) copyAfter(e *entry, fd int, now *State) string {
	a := &r.copies
	// See sameStagedFiles for why git's index is always worth a copy.
	isWorthIt := isGitIndex(e.path) || a.count < maxCopies && now.Size <= maxCopyBytes
	if e.hidden || !isWorthIt || a.bytes+now.Size > maxAllCopiesSize {
		return ""
	}
	a.count++
	a.bytes += now.Size
	// The time keeps the name from any that a writer before us has used.
	name := fmt.Sprintf("after-%s-%x-%d", now.ID, now.Changed, a.count)
	if r.storeCopy(fd, now, name) != nil {
		return ""
	}
	return name
}
