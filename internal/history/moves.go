package history

import (
	"errors"
	"strings"
)

// A directory that moves changes the path of everything in it. Each of those is
// noted, so that a move is undone, shown and checked like any other change.

// Move is a file, with all beneath it, that is about to change its name.
type Move struct {
	From Target
	To   string
	// A name in a private directory is not recorded.
	FromPrivate, ToPrivate bool
}

// Moving comes before a rename. An exchange is two moves at once. What has the name
// To must be given to Touching or Removing as well.
func (r *Recorder) Moving(moves ...Move) {
	var arrivals []Target
	for _, m := range moves {
		r.change(m.From, func(now *State) {
			r.walk(m.From, now, func(t Target, now *State) {
				r.noteLeaving(m, t, now)
				if !m.ToPrivate && t.Path != m.From.Path {
					arrivals = append(arrivals, Target{Path: m.To + strings.TrimPrefix(t.Path, m.From.Path), FD: -1, By: t.By})
				}
			})
		})
	}
	if len(arrivals) == 0 {
		return
	}
	r.change(Target{FD: -1}, func(*State) {
		offThread(func() { r.noteArrivals(arrivals) })
	})
}

// noteArrivals looks at each path, since the rename may yet fail for what is there.
func (r *Recorder) noteArrivals(arrivals []Target) {
	files := tree{mayUnlock: true}
	defer files.close()
	for _, t := range arrivals {
		now, err := files.state(t.Path)
		if err != nil {
			r.noteMissing()
			return
		}
		r.touch(t, now, false)
	}
}

func (r *Recorder) noteLeaving(m Move, t Target, now *State) {
	if m.FromPrivate {
		r.saveCopy(t, now, true) // if it was ours before, the tool may have changed it there
		return
	}
	r.touch(t, now, false)
	if m.ToPrivate {
		r.saveCopy(t, now, true) // the tool can change it there unseen
	}
}

// walk visits a file and all beneath it.
func (r *Recorder) walk(top Target, state *State, visit func(Target, *State)) {
	if !state.isDir() {
		visit(top, state)
		return
	}
	// The tool can move a directory that it cannot look into.
	offThread(func() {
		w := walk{files: tree{mayUnlock: true}, visit: visit}
		defer w.files.close()
		if w.from(top, state) != nil {
			r.noteMissing()
		}
	})
}

type walk struct {
	files   tree
	visit   func(Target, *State)
	visited int
}

var errTooMany = errors.New("the tree has too many files")

func (w *walk) from(t Target, state *State) error {
	w.visited++
	if w.visited > maxEntries {
		return errTooMany
	}
	w.visit(t, state)
	if !state.isDir() {
		return nil
	}
	names, err := w.files.list(t.Path)
	for _, name := range names {
		child := Target{Path: t.Path + "/" + name, By: t.By}
		failure := w.files.with(child.Path, func(fd int, state *State) error {
			child.FD = fd
			return w.from(child, state)
		})
		if errors.Is(failure, errTooMany) {
			return failure
		}
		if failure != nil {
			err = failure
		}
	}
	return err
}

// eachRegularFile visits those beneath a directory, and reports whether it saw them all.
func eachRegularFile(dir string, visit func(Target, *State)) bool {
	w := walk{files: tree{mayUnlock: true}, visit: func(t Target, now *State) {
		if now.isRegular() {
			visit(t, now)
		}
	}}
	defer w.files.close()
	top, err := w.files.state(dir)
	return err == nil && w.from(Target{Path: dir}, top) == nil
}
