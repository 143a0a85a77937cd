package runlog

import "slices"

// undo is what one undo took back, and no later one has brought back again.
type undo struct {
	id    string
	paths map[string]bool
}

// undos has those that name each run, by its id. Runs must be met newest first.
type undos map[string][]undo

// mark says which of a run's changes were undone. An undo can be of some paths
// only, or can have failed, so naming the run is not enough.
func (all undos) mark(e *Entry) {
	for _, u := range all[e.RunID] {
		for i := range e.Changes {
			c := &e.Changes[i]
			if u.paths[c.Path] {
				c.Undone = true
				e.addUndoneBy(u.id)
			}
		}
	}
	delete(all, e.RunID) // an older run may have had the same id
}

func (e *Entry) addUndoneBy(id string) {
	if !slices.Contains(e.UndoneBy, id) {
		e.UndoneBy = append(e.UndoneBy, id)
	}
}

// add takes in a run that has been marked, if it is an undo.
func (all undos) add(e *Entry) {
	if !e.isUndo() {
		return
	}
	u := undo{id: e.RunID, paths: map[string]bool{}}
	for _, c := range e.Changes {
		if !c.Undone {
			u.paths[c.Path] = true
			u.paths[c.From] = true
		}
	}
	for _, id := range e.Undoes {
		all[id] = append(all[id], u)
	}
}
