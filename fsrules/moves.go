package fsrules

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// maxMovedEntries bounds each look into a directory that is being moved.
const maxMovedEntries = 50_000

// DecideTreeMove judges what renaming a directory does to its contents, once
// both names have passed Decide. It refuses any move that could change what is
// protected. Where nothing would lose protection, mayCopy is set: the tool may
// copy the tree instead, file by judged file.
func (r *Rules) DecideTreeMove(from, to string) (d Decision, mayCopy bool) {
	if e, coversLess := r.changedBy(from, to); e != nil {
		return e.refusal(Rename, from, inTheWay), !coversLess || !r.holdsExcepted(from)
	}
	if r.changesDependencies(from, to) {
		return Decision{Rule: defaultSource, op: Rename, path: from, cause: inTheWay, liftable: true}, !r.holdsExcepted(from)
	}
	if r.changesLifted(from, to) || r.mustCopyTree(from, to) {
		return Decision{Rule: defaultSource, op: Rename, path: from, cause: inTheWay}, true
	}
	return Decision{Allowed: true}, false
}

// holdsExcepted reports whether a copy of dir, and its removal, would be refused
// half way. It errs towards yes.
func (r *Rules) holdsExcepted(dir string) bool {
	if slices.ContainsFunc(r.exceptions, func(e exception) bool { return withinFold(e.base, dir) }) {
		return true
	}
	budget := maxMovedEntries
	err := filepath.WalkDir(dir, func(p string, _ fs.DirEntry, err error) error {
		budget--
		if budget < 0 || r.excepted(p, readOnly) != nil && !r.isHarmlessNow(p) {
			return fs.ErrPermission
		}
		return err
	})
	return err != nil
}

// changedBy returns an exception that would cover less, or else more, of a
// directory's contents after it moved.
func (m *model) changedBy(from, to string) (changed *exception, coversLess bool) {
	fromSpared := m.isDependency(from)
	toSpared := m.isDependency(to)
	for i := range m.exceptions {
		e := &m.exceptions[i]
		before := e.walk(from)
		after := e.walk(to)
		if e.guess && (fromSpared || toSpared) {
			before = m.reach(e, from)
			after = m.reach(e, to)
		}
		if withinFold(e.base, from) || before&^after != 0 {
			return e, true
		}
		if withinFold(e.base, to) || before != after {
			changed = e
		}
	}
	return changed, false
}

// changesLifted reports whether moving a directory could carry a protected file
// to an excepted name, or back from one after it was changed there.
func (m *model) changesLifted(from, to string) bool {
	return slices.ContainsFunc(m.lifts, func(lift pattern) bool {
		return lift.walk(from) != lift.walk(to) || withinFold(lift.base, from) || withinFold(lift.base, to)
	})
}

// mustCopyTree reports whether a directory, moved whole, could bring unjudged
// files to where they would be run.
func (r *Rules) mustCopyTree(from, to string) bool {
	defer r.namedPlaces.forget() // a repository may be about to move
	if r.liftsRepository(to) {
		return false
	}
	if isDotGit(to) && !isDotGit(from) || r.movesWorkTree(from, to) {
		return true
	}
	return !r.lifted(to) && r.bringsSettings(from, to)
}

// bringsSettings reports whether a directory that enters a project from outside
// could hold settings.
func (r *Rules) bringsSettings(from, to string) bool {
	target := r.covering(to)
	if !inProject(to, target) {
		return false
	}
	// In a project they have been judged already, but as nested ones.
	if inProject(from, r.covering(from)) && to != target.top {
		return false
	}
	budget := maxMovedEntries
	return holdsSettings(from, &budget)
}

// holdsSettings errs towards yes.
func holdsSettings(dir string, budget *int) bool {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return true
	}
	entries, err := file.ReadDir(*budget)
	file.Close()
	*budget -= len(entries)
	if *budget <= 0 || err != nil && !errors.Is(err, io.EOF) {
		return true
	}
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		name := entry.Name()
		if isSettingsDir(name) || isLoneSettingsFile(name) {
			return true
		}
		return entry.IsDir() && !holdsDependencies(name) && holdsSettings(dir+"/"+name, budget)
	})
}
