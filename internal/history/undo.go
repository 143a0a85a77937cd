package history

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/records"
)

// UndoRequest says what to take back.
type UndoRequest struct {
	// RunID defaults to the last run that changed something, which may be an undo.
	RunID string
	// Since takes back every later run as well.
	Since bool
	// Paths, if there are any, are the only ones to restore, with all beneath them.
	// They are absolute, and free of links above their last name.
	Paths []string
	// Force restores a path even if it has changed since, once that has been saved.
	// It leaves alone the paths that cannot be restored.
	Force bool
	// Session, if set, keeps the undo to that session's runs, and makes it one of them.
	Session string
	// Sessionless keeps the undo to the runs that had no session.
	Sessionless bool
	// Allow, if set, sees all that the undo would do. Any conflict that it gives
	// stops the undo, even under Force.
	Allow func([]Restoration) []Conflict
}

func (r UndoRequest) isConfined() bool { return r.Session != "" || r.Sessionless }

func (r UndoRequest) covers(run *Run) bool { return !r.isConfined() || run.Session == r.Session }

// Undone is what an undo did. It is a run itself, and can be undone in turn.
type Undone struct {
	Outcome
	// RunID is empty if everything was as it had been already.
	RunID  string
	Undoes []string
	// Resumed says that it completed an undo that had been cut short.
	Resumed bool
	// Skipped are the paths that Force could not restore.
	Skipped []Conflict
	// DryRun says that there was nothing to take back, as the run was a dry one.
	DryRun bool

	applies string // the dry run, if the steps were an apply's
}

// MarshalJSON gives the form in which every route answers.
func (u *Undone) MarshalJSON() ([]byte, error) {
	changes := []records.Change{}
	for _, c := range u.Changes {
		changes = append(changes, c.Change)
	}
	return json.Marshal(struct {
		RunID    string           `json:"run_id,omitempty"`
		Undoes   []string         `json:"undoes"`
		Changes  []records.Change `json:"changes"`
		Complete bool             `json:"undo_complete"`
		Resumed  bool             `json:"resumed,omitempty"`
		Skipped  []Conflict       `json:"skipped,omitempty"`
	}{u.RunID, u.Undoes, changes, u.Complete, u.Resumed, u.Skipped})
}

// Undo restores what some runs changed. If that would destroy anything else, it
// changes nothing and returns a ConflictError.
//
// It first completes an undo that was cut short. If the request names no run, or
// one that this took back, that is all that it does.
func (s Store) Undo(request UndoRequest) (*Undone, error) {
	held, err := s.lockForUndo(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: nothing has run here", ErrNoRun)
	}
	if err != nil {
		return nil, err
	}
	defer unlock(held)

	resumed, err := s.completeUnfinished(request)
	if err != nil || resumed != nil && resumed.answers(request) {
		return resumed, err
	}
	runs, err := s.choose(request)
	if err != nil {
		return nil, err
	}
	if runs[0].DryRun {
		return &Undone{Outcome: Outcome{Complete: true}, Undoes: []string{runs[0].RunID}, DryRun: true}, nil
	}
	return s.undo(runs, request)
}

func (u *Undone) answers(request UndoRequest) bool {
	return slices.ContainsFunc(u.Undoes, func(id string) bool { return strings.HasPrefix(id, request.RunID) })
}

func (s Store) lockForUndo(flags int) (*os.File, error) {
	return lock(s.dir, os.O_RDONLY, unix.LOCK_EX|flags)
}

// choose returns the runs to take back, oldest first.
func (s Store) choose(request UndoRequest) ([]*Run, error) {
	first, err := s.firstToUndo(request)
	if err == nil {
		first, err = s.applyOf(first)
	}
	if err != nil {
		return nil, err
	}

	if !request.Since {
		return []*Run{first}, nil
	}
	runs, err := s.activeSince(first.Started)
	runs = slices.DeleteFunc(runs, func(run *Run) bool {
		return run.name < first.name || !request.covers(run) || run.name != first.name && len(run.entries) == 0
	})
	if len(runs) == 0 {
		return []*Run{first}, err // a dry run, and no change since
	}
	return runs, err
}

func (s Store) firstToUndo(request UndoRequest) (*Run, error) {
	switch {
	case request.RunID == "":
		return s.lastChange("run", func(run *Run) bool { return request.covers(run) && !run.DryRun })
	case request.isConfined():
		return s.FindIn(request.Session, request.RunID)
	}
	return s.Find(request.RunID)
}

func (s Store) undo(runs []*Run, request UndoRequest) (*Undone, error) {
	all := merge(runs)
	if len(request.Paths) > 0 {
		if err := all.narrow(request.Paths); err != nil {
			return nil, err
		}
	}
	active, err := s.activeSince(runs[0].Started)
	if err != nil {
		return nil, err
	}
	header := headerOfUndo(runs, request.Session)
	p := planner{
		request: request, judge: newJudge(all, active), files: tree{mayUnlock: true},
		workdir: string(header.Workdir), steps: map[string]*step{},
	}
	steps := p.plan(header.RunID)
	for _, run := range runs {
		if run.full && len(request.Paths) == 0 {
			p.conflict(p.workdir, fmt.Sprintf("has changes by run %s that were not recorded", run.RunID))
		}
	}
	if len(p.conflicts) > 0 && !request.Force {
		return nil, ConflictError(p.conflicts)
	}
	if refused := request.refusals(steps); len(refused) > 0 {
		return nil, ConflictError(refused)
	}
	if len(steps) == 0 {
		return &Undone{Outcome: Outcome{Complete: true}, Undoes: header.Undoes, Skipped: p.conflicts}, nil
	}
	hides := func(name string) bool { return all.byPath[name] == nil || all.byPath[name].hidden }
	undone, err := s.carryOut(s.Begin(Config{Header: header, Hides: hides}), steps, request.Force)
	if err != nil {
		return nil, err
	}
	undone.Skipped = p.conflicts
	return undone, nil
}

func headerOfUndo(runs []*Run, session string) Header {
	header := Header{RunID: strings.ToLower(rand.Text()[:16]), Session: session, Workdir: runs[0].Workdir, Limits: runs[len(runs)-1].Limits}
	header.Limits.NoContents = false // what an undo overwrites is always saved
	for _, run := range runs {
		header.Undoes = append(header.Undoes, run.RunID)
	}
	return header
}

// carryOut records what the steps will change, writes them down, and takes them.
func (s Store) carryOut(recorder *Recorder, steps []*step, mustSaveAll bool) (*Undone, error) {
	r := &restorer{Recorder: recorder, files: tree{mayUnlock: true}}
	err := r.noteAll(steps)
	if err == nil && mustSaveAll {
		err = r.run.firstUnsaved()
	}
	if err == nil {
		err = r.writePlan(steps)
	}
	if err != nil {
		r.run.restoring = restoring{}
		r.unwritten = nil // a plan that is written late would be carried out
		r.Close()
		return nil, fmt.Errorf("%w: %w", errNotStaged, err)
	}
	return r.finish()
}

// noteAll saves what the steps will destroy.
func (r *restorer) noteAll(steps []*step) error {
	defer r.files.close()
	moved := map[Text]bool{}
	rewritten := map[Text]bool{}
	for _, s := range steps {
		moved[s.LinkFrom] = true
		if s.Rewrite {
			rewritten[cmp.Or(s.LinkFrom, s.Path)] = true
		}
	}
	for _, s := range steps {
		err := r.files.with(s.path(), func(fd int, now *State) error {
			if now.id() != s.From.id() {
				return fmt.Errorf("%q has just been replaced", s.path())
			}
			t := Target{Path: s.path(), FD: fd, By: func() (string, int) { return "", 0 }}
			keepsFile := s.To.isRegular() && s.Staged == ""
			switch {
			case rewritten[s.Path]:
				r.Writing(t)
			case keepsFile || moved[s.Path]:
				r.Touching(t)
			default:
				return r.Removing(t, func() error { return nil })
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) firstUnsaved() error {
	for _, e := range r.entries {
		if why := r.contents[e.before.id()].Why; why != "" {
			return fmt.Errorf("%q could not be saved first: %s", e.path, why)
		}
	}
	return nil
}

func (r *restorer) writePlan(steps []*step) error {
	store := r.run.store
	_ = os.Remove(store.unfinishedPath()) // the last undo may have been killed before it had a plan
	if err := os.Symlink(r.run.name, store.unfinishedPath()); err != nil {
		return err
	}
	for _, s := range steps {
		r.add(&line{Kind: lineStep, Step: s})
	}
	return r.commit(&line{Kind: linePlanned})
}

// finish takes the steps. If it fails halfway, the next undo goes on from there.
func (r *restorer) finish() (*Undone, error) {
	err := r.restore()
	if err != nil && !errors.Is(err, errNotStaged) {
		r.release()
		command := "undo"
		if r.run.Applies != "" {
			command = "apply"
		}
		return nil, fmt.Errorf("%w; put that right, and %s again to do the rest", err, command)
	}
	r.add(&line{Kind: lineRestored})
	undone := &Undone{Outcome: r.Ended(), RunID: r.run.RunID, Undoes: r.run.Undoes, applies: r.run.Applies}
	_ = os.Remove(r.run.store.unfinishedPath()) // else the next undo finds that it is finished
	r.Close()
	if err != nil {
		return nil, err
	}
	return undone, nil
}

// unfinishedPath is a link to the name of an undo that has begun, and not ended.
func (s Store) unfinishedPath() string { return filepath.Join(s.dir, "unfinished") }

func (s Store) unfinishedUndo() string {
	name, _ := os.Readlink(s.unfinishedPath()) // there is seldom one
	return name
}

// completeUnfinished returns nil if no undo was cut short.
func (s Store) completeUnfinished(request UndoRequest) (*Undone, error) {
	name := s.unfinishedUndo()
	if name == "" {
		return nil, nil
	}
	recorder, err := s.resume(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, os.Remove(s.unfinishedPath())
	}
	if err != nil {
		return nil, err
	}
	r := &restorer{Recorder: recorder, files: tree{mayUnlock: true}}
	if !r.run.restoring.planned {
		r.Close()
		return nil, os.Remove(s.unfinishedPath())
	}
	if request.isConfined() && r.run.Session != request.Session {
		r.release()
		return nil, errors.New(`another undo was cut short here; the user must first complete it with "sandboxd undo"`)
	}
	if conflicts := r.editsSinceKill(); len(conflicts) > 0 && !r.run.restoring.restored {
		r.release()
		return nil, conflicts
	}
	undone, err := r.finish()
	if err == nil {
		undone.Resumed = true
	}
	return undone, err
}
