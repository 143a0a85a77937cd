package patch

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/records"
)

// Edits that share a name depend on one another, as in a swap.

// refillsLast puts a new file after the rename that freed its name. Otherwise
// git apply -R would take the renamed file for the one to remove.
func refillsLast(edits []*edit) []*edit {
	freed := map[string]bool{}
	for _, e := range edits {
		if e.Kind == records.Renamed {
			freed[e.From] = true
		}
	}
	// A rename across the edge of the patch has become a deletion, which may come late.
	deleted := map[string]bool{}
	for _, e := range slices.Backward(edits) {
		deleted[e.Path] = deleted[e.Path] || e.Kind == records.Deleted
		if e.Kind != records.Deleted && deleted[e.Path] {
			freed[e.Path] = true
		}
	}
	var deletions, others, refills []*edit
	for _, e := range edits {
		switch {
		case freed[e.Path] && e.Kind == records.Deleted:
			deletions = append(deletions, e)
		case freed[e.Path] && e.Kind == records.Created:
			refills = append(refills, e)
		default:
			others = append(others, e)
		}
	}
	return slices.Concat(deletions, others, refills)
}

// omitDependents leaves out each edit whose name an omitted file would still hold.
// git would refuse the whole patch for it.
func omitDependents(edits []*edit) {
	files := map[string]bool{}
	for _, e := range edits {
		for _, s := range e.sides() {
			files[s.path] = files[s.path] || e.fileType() != unix.S_IFDIR
		}
	}
	sharing := map[string][]*edit{}
	var blocked []string
	for _, e := range edits {
		names := contestedNames(e, files)
		if e.omitted != "" {
			blocked = append(blocked, names...)
			continue
		}
		for _, name := range names {
			sharing[name] = append(sharing[name], e)
		}
	}
	for i := 0; i < len(blocked); i++ {
		for _, e := range sharing[blocked[i]] {
			if e.omitted == "" {
				e.omitted = whyDependent
				blocked = append(blocked, contestedNames(e, files)...)
			}
		}
		delete(sharing, blocked[i])
	}
}

// contestedNames gives the paths at or above an edit that are a file's, before or after the run.
func contestedNames(e *edit, files map[string]bool) []string {
	var names []string
	for _, s := range e.sides() {
		path := s.path
		if e.fileType() == unix.S_IFDIR {
			path = filepath.Dir(path) // git puts a file in the place of an empty directory
		}
		for ; len(path) > 1; path = filepath.Dir(path) {
			if files[path] {
				names = append(names, path)
			}
		}
	}
	return names
}
