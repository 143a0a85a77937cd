package history

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Nothing is saved while a dry run goes on. Once it is over, its copy is compared
// with what was copied. The differences are recorded as the run would have made
// them in the workdir, with every new content, since the copy is then removed.

// comparison is a look through the copy that a dry run has left.
type comparison struct {
	*Recorder
	copy *Copy
	seen map[string]bool // paths in the workdir
	// kept names the saved copy of each new content, by the ID of the file in the copy.
	kept map[string]string
	// mentions are the changed files that hold the copy's own path.
	mentions []string
}

// KeepChanges records how a dry run has changed its copy. No process of the run may
// be left. It returns the changed files that hold the path of the copy.
func (r *Recorder) KeepChanges(c *Copy) (mentions []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer c.files.close()
	compared := comparison{Recorder: r, copy: c, seen: map[string]bool{}, kept: map[string]string{}}
	if err := compared.walk(); err != nil {
		r.noteMissing()
	} else {
		compared.noteDeleted()
	}
	r.add(&line{Kind: lineCompared})
	r.flush()
	slices.Sort(compared.mentions)
	return compared.mentions
}

func (c *comparison) walk() error {
	w := walk{files: tree{mayUnlock: true}, visit: c.visit}
	defer w.files.close()
	top, err := w.files.state(c.copy.Dir)
	if err != nil {
		return err
	}
	return w.from(Target{Path: c.copy.Dir, FD: -1}, top)
}

func (c *comparison) noteDeleted() {
	for _, name := range slices.Sorted(maps.Keys(c.copy.byPath)) {
		if !c.seen[name] {
			c.note(&line{Path: Text(name)})
			c.saveOriginal(c.copy.byPath[name], false)
		}
	}
}

func (c *comparison) visit(t Target, now *State) {
	name := c.copy.inWorkdir(t.Path)
	c.seen[name] = true
	was := c.copy.byPath[name]
	source := c.copy.byCopyID[now.id()]
	if source != nil && source.copy.Type() != now.Type() {
		source = nil // its inode has been used again
	}
	isIntact := now.isRegular() && source != nil && c.isIntact(source, t.FD, now)
	isInPlace := source != nil && was != nil && was.copy.ID == now.ID
	if isInPlace && now.looksLike(was.copy) && (isIntact || !now.isRegular()) {
		return
	}
	after := &line{Path: Text(name), State: c.asInWorkdir(now, source, isIntact)}
	if now.isRegular() {
		after.SameContent = isInPlace && isIntact || was != nil && c.holdsOriginal(was, t.FD, now)
		isOnlyInWorkdir := isIntact && (isInPlace || source.withheld)
		if !isOnlyInWorkdir {
			after.Copy = c.keep(name, t.FD, now)
		}
	}
	c.note(after)
	if source != nil && now.isRegular() && !isIntact {
		c.saveOriginal(source, true)
	}
	if was != nil && !isInPlace {
		c.saveOriginal(was, false)
	}
}

// isIntact reports whether a copied file still has the bytes that it was given.
func (c *comparison) isIntact(file *copied, fd int, now *State) bool {
	if now.isVersion(file.copy) && (file.withheld || now.Changed == file.copy.Changed) {
		return true
	}
	same, isKnown := c.compare(file, fd, now)
	// If the user has changed the original meanwhile, size and time are all there is to go by.
	return same || !isKnown && now.isVersion(file.copy)
}

func (c *comparison) holdsOriginal(file *copied, fd int, now *State) bool {
	same, _ := c.compare(file, fd, now)
	return same
}

func (c *comparison) compare(file *copied, fd int, now *State) (same, isKnown bool) {
	if file.withheld || !file.original.isRegular() || now.Size != file.original.Size {
		return false, true
	}
	err := c.withOriginal(file, func(original int) error {
		same = holdsSameBytes(original, fd)
		return nil
	})
	return same, err == nil
}

func holdsSameBytes(a, b int) bool {
	first, err := reopen(a, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer first.Close()
	second, err := reopen(b, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer second.Close()
	return sameBytes(first, second)
}

// withOriginal calls use with the workdir's file, if that is still as it was copied.
func (c *comparison) withOriginal(file *copied, use func(fd int) error) error {
	return c.copy.files.with(file.path, func(fd int, now *State) error {
		if !now.looksLike(file.original) {
			return errChangedMeanwhile
		}
		return use(fd)
	})
}

// asInWorkdir returns the state that a file of the copy would have had in the
// workdir. source is what it is a copy of, if the run did not make it.
func (c *comparison) asInWorkdir(now *State, source *copied, isIntact bool) *State {
	state := *now
	if paths.Within(string(now.Target), c.copy.Dir) {
		state.Target = Text(c.copy.inWorkdir(string(now.Target)))
	}
	if source == nil {
		return &state
	}
	original := source.original
	state.ID = original.ID
	// Whatever the copy could not take over, and the run left alone, stays as it is.
	if now.UID == source.copy.UID && now.GID == source.copy.GID {
		state.UID = original.UID
		state.GID = original.GID
	}
	if now.Mode == source.copy.Mode {
		state.Mode = original.Mode
	}
	if maps.EqualFunc(now.Xattrs, source.copy.Xattrs, bytes.Equal) {
		state.Xattrs = original.Xattrs
	}
	if now.Target == source.copy.Target {
		state.Target = original.Target
	}
	if now.Modified == source.copy.Modified {
		state.Modified = original.Modified
	}
	if isIntact {
		state.Size = original.Size
	}
	return &state
}

// note records a path's change, given the line for what it holds after.
func (c *comparison) note(after *line) {
	if !c.hasRoom() {
		return
	}
	name := string(after.Path)
	before := &line{Kind: lineBefore, Path: after.Path, Time: time.Now().UnixNano(), Hidden: c.hides(name) || c.isClosed(name)}
	if was := c.copy.byPath[name]; was != nil {
		before.State = was.original
	}
	c.add(before)
	after.Kind = lineAfter
	after.Time = before.Time
	c.add(after)
}

// saveOriginal keeps an old content, for the diff. written says that the file itself would change.
func (c *comparison) saveOriginal(file *copied, written bool) {
	if !file.original.isRegular() {
		return
	}
	old := c.run.contents[file.original.ID]
	old.ID = file.original.ID
	old.Written = old.Written || written
	if !old.Saved && !file.withheld {
		err := c.withOriginal(file, func(fd int) error { return c.storeCopy(fd, file.original, old.ID) })
		old.Saved = err == nil
		if err != nil {
			old.Why = reasonOf(err)
		}
	}
	c.add(&line{Kind: lineContent, Content: &old})
}

// keep saves a new content, and returns its name in the store.
func (c *comparison) keep(name string, fd int, now *State) string {
	if saved := c.kept[now.ID]; saved != "" {
		return saved
	}
	saved := fmt.Sprintf("after-%d", len(c.kept))
	if c.storeCopy(fd, now, saved) != nil {
		c.noteMissing()
		return ""
	}
	c.kept[now.ID] = saved
	if mentions(c.run.savedPath(saved), c.copy.Dir) {
		c.mentions = append(c.mentions, name)
	}
	return saved
}

// mentions reports whether a file is text that holds a path.
func mentions(name, dir string) bool {
	const maxSearchedBytes = 1 << 20
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, maxSearchedBytes))
	return bytes.Contains(start, []byte(dir)) && bytes.IndexByte(start, 0) < 0
}
