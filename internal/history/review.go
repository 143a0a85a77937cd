package history

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
)

// A policy can hold a dry run's changes until a person approves them. Only the
// run's own supervisor, which asks that person, can then apply them.

// Hold keeps Store.Apply from making a dry run's changes. It comes before KeepChanges.
func (r *Recorder) Hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(&line{Kind: lineHeld})
}

// Kept returns a dry run once Ended has been called.
func (r *Recorder) Kept() *Run { return r.run }

// ApplyHeld makes the changes of a dry run that has ended, if they still have the Digest that was approved.
func (r *Recorder) ApplyHeld(approved string) (*Applied, error) {
	store := r.run.store
	held, err := store.lockForUndo(0)
	if err != nil {
		return nil, err
	}
	defer unlock(held)
	if store.unfinishedUndo() != "" {
		return nil, errors.New(`an undo or apply was cut short here; the user must first complete it with "sandboxd undo"`)
	}
	digest, err := r.run.Digest()
	if err != nil {
		return nil, err
	}
	if digest != approved {
		return nil, errors.New("the changes are not those that were approved")
	}
	return store.apply(r.run)
}

// Digest is a SHA-256 of all that applying a dry run would do. It leaves out times
// and inodes, so that the same changes to the same files have the same digest.
func (r *Run) Digest() (string, error) {
	sum := sha256.New()
	for _, c := range r.Changes() {
		oldContent := ""
		if r.contents[c.Before.id()].Saved {
			oldContent = c.Before.ID
		}
		before, errBefore := r.describe(c.Before, oldContent)
		after, errAfter := r.describe(c.After, r.entries[c.Path].copyAfter)
		errEncode := json.NewEncoder(sum).Encode([]any{Text(c.Path), Text(c.From), before, after})
		if err := errors.Join(errBefore, errAfter, errEncode); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// describe returns what a digest takes in of a state, and of the content saved under a name.
func (r *Run) describe(state *State, saved string) ([]any, error) {
	if state == nil {
		return nil, nil
	}
	facts := []any{state.Mode, state.UID, state.GID, state.Target, state.Xattrs}
	if saved == "" {
		return facts, nil
	}
	file, err := openSaved(r.savedPath(saved))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return append(facts, sum.Sum(nil)), err
}

// applyOf returns the run that made a held dry run's changes, since whoever started
// the command knows only the dry run's id. Any other run stands for itself.
func (s Store) applyOf(run *Run) (*Run, error) {
	if !run.held {
		return run, nil
	}
	later, err := s.activeSince(run.Started)
	for _, other := range later {
		if other.Applies == run.RunID && other.name > run.name {
			return other, nil
		}
	}
	return run, err
}
