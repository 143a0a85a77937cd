package history

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/records"
)

// Change is how one path differs after a run.
type Change struct {
	records.Change
	// Before is the state of From if that is set, and else of Path. After is Path's.
	Before, After *State
	// Replaced is what had the name Path, and lost it to a file that was renamed.
	Replaced *State
	// SameContent says that Before and After are regular files with the same bytes.
	SameContent bool
	// Hidden says that the tool may not read the file, so its content must not be shown.
	Hidden bool
	// Unsaved says why the change cannot be undone, if it cannot.
	Unsaved string
	// Binary and PID are those of the first process to change the path.
	Binary string
	PID    int
}

// Changes lists what the run changed, by path. A file that was made and removed
// again, or opened for writing and left as it was, is no change.
func (r *Run) Changes() []Change {
	changed := r.changedEntries()
	sources := r.renameSources(changed)
	movedAway := map[*entry]bool{}
	for _, source := range sources {
		movedAway[source] = true
	}
	living := r.living()
	var changes []Change
	for _, e := range changed {
		if e.after == nil && movedAway[e] {
			continue
		}
		c := Change{Before: e.before, After: e.after, SameContent: e.sameContent, Hidden: e.hidden, Binary: e.binary, PID: e.pid}
		c.Path = e.path
		c.Kind = e.kind()
		c.Unsaved = r.whyUnsaved(e.before, living)
		if movedAway[e] {
			c.Before = nil // what it held is listed under its new name
			c.SameContent = false
			c.Kind = records.Created
		}
		if source := sources[e]; source != nil {
			r.markRenamed(&c, source, living)
		}
		changes = append(changes, c)
	}
	return changes
}

func (r *Run) markRenamed(c *Change, source *entry, living map[string]bool) {
	c.Kind = records.Renamed
	c.From = source.path
	c.Replaced = c.Before
	c.Before = source.before
	c.SameContent = c.After.isRegular() && r.isIntact(c.After.ID)
	c.Hidden = c.Hidden || source.hidden
	c.Unsaved = cmp.Or(c.Unsaved, r.whyUnsaved(source.before, living))
}

func (r *Run) changedEntries() []*entry {
	changed := slices.DeleteFunc(slices.Collect(maps.Values(r.entries)), func(e *entry) bool { return !e.isChanged() })
	slices.SortFunc(changed, func(a, b *entry) int { return cmp.Compare(a.path, b.path) })
	return changed
}

func (e *entry) isChanged() bool {
	if e.settled == 0 {
		return false // the run is still at it
	}
	if !e.before.looksLike(e.after) {
		return true
	}
	// A file can look the same and have other bytes, or have gained or lost its other names.
	return e.before.isRegular() && (!e.sameContent || e.before.ID != e.after.ID && max(e.before.Links, e.after.Links) > 1)
}

func (e *entry) kind() records.ChangeKind {
	switch {
	case e.before == nil:
		return records.Created
	case e.after == nil:
		return records.Deleted
	case e.before.Type() != e.after.Type(), e.before.Target != e.after.Target, e.before.isRegular() && !e.sameContent:
		return records.Modified
	}
	return records.Metadata
}

// renameSources gives, for each entry that has received an older file, the one that it left.
func (r *Run) renameSources(changed []*entry) map[*entry]*entry {
	left := map[string]*entry{}
	for _, e := range changed {
		if e.before != nil && e.before.ID != e.after.id() {
			left[e.before.ID] = e
		}
	}
	sources := map[*entry]*entry{}
	for _, e := range changed {
		source := left[e.after.id()]
		if source != nil && source.before.Type() == e.after.Type() && e.before.id() != e.after.ID {
			sources[e] = source
			delete(left, e.after.ID)
		}
	}
	return sources
}

// living has the IDs of the files that the run left under some name.
func (r *Run) living() map[string]bool {
	living := map[string]bool{}
	for _, e := range r.entries {
		living[e.after.id()] = true
	}
	return living
}

func (r *Run) whyUnsaved(before *State, living map[string]bool) string {
	if !before.isRegular() || before.Size == 0 {
		return ""
	}
	c := r.contents[before.ID]
	if c.Saved || !c.Written && living[before.ID] {
		return ""
	}
	return cmp.Or(c.Why, "it left the recorded trees")
}

// Complete reports whether every change is listed, and can be undone.
func (r *Run) Complete() bool { return r.isComplete(r.Changes()) }

func (r *Run) isComplete(changes []Change) bool {
	return !r.full && !slices.ContainsFunc(changes, func(c Change) bool { return c.Unsaved != "" })
}

// ErrNoContent means that neither the store nor the tree has a file's content any more.
var ErrNoContent = errors.New("its content was not kept")

// Contents reads the files that a run's changes describe.
type Contents struct {
	run *Run
	// holders has the entry under which the run left each file, by its ID.
	holders map[string]*entry
	later   []*Contents // nil until it is needed
}

// Contents returns a reader for the run's files. It is for one goroutine.
func (r *Run) Contents() *Contents {
	c := &Contents{run: r, holders: map[string]*entry{}}
	for _, e := range r.entries {
		if e.after.isRegular() {
			c.holders[e.after.ID] = e
		}
	}
	return c
}

// Before opens a regular file that a Change has as Before or Replaced.
func (c *Contents) Before(state *State) (io.ReadCloser, error) {
	if state.Size == 0 {
		return io.NopCloser(strings.NewReader("")), nil
	}
	if c.run.contents[state.ID].Saved {
		return openSaved(c.run.savedPath(state.ID))
	}
	holder := c.holders[state.ID]
	if holder == nil || !c.run.isIntact(state.ID) {
		return nil, ErrNoContent
	}
	return c.After(holder.path)
}

// After opens the regular file that the run left at a path.
func (c *Contents) After(path string) (io.ReadCloser, error) {
	e := c.run.entries[path]
	if e == nil || !e.after.isRegular() {
		return nil, ErrNoContent
	}
	if e.copyAfter != "" {
		return openSaved(c.run.savedPath(e.copyAfter))
	}
	if err := c.findLater(); err != nil {
		return nil, err
	}
	// Whichever run changed it next has saved it. One that only moved it says where to.
	id := e.after.ID
	last := e
	for _, later := range c.later {
		if later.run.name == c.run.name || !later.run.originals[id].isVersion(e.after) {
			continue
		}
		if later.run.contents[id].Saved {
			return openSaved(later.run.savedPath(id))
		}
		if holder := later.holders[id]; holder != nil && later.run.isIntact(id) && holder.settled > last.settled && !holder.hidden {
			last = holder
		}
	}
	return openIfUnchanged(last)
}

func (c *Contents) findLater() error {
	if c.later != nil {
		return nil
	}
	runs, err := c.run.store.activeSince(c.run.Started)
	for _, run := range runs {
		c.later = append(c.later, run.Contents())
	}
	return err
}

// isVersion reports whether two states of one file would have the same bytes.
func (s *State) isVersion(other *State) bool {
	return s.isRegular() && s.Size == other.Size && s.Modified == other.Modified
}

func openIfUnchanged(e *entry) (file io.ReadCloser, err error) {
	var files tree
	defer files.close()
	err = files.with(e.path, func(fd int, now *State) (err error) {
		if !now.isVersion(e.after) {
			return ErrNoContent
		}
		file, err = reopen(fd, unix.O_RDONLY)
		return err
	})
	return file, err
}
