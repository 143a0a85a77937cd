package history

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// An apply is an undo with before and after swapped: the same planner checks that
// each path is as the dry run found it, and the same restorer takes the steps.

var errChangedMeanwhile = errors.New("it changed during the dry run")

// Applied is what an apply did. It is a run, and can be undone.
type Applied struct {
	Outcome
	// RunID is empty if the workdir had the changes already.
	RunID string
	// Applies is the id of the dry run.
	Applies string
	// Resumed says that it completed an apply that had been cut short.
	Resumed bool
}

// Apply makes a dry run's changes in the workdir. An empty runID means the last
// dry run that changed something. If a path is no longer as the dry run found it,
// Apply changes nothing and returns a ConflictError.
//
// It first completes an apply or undo that was cut short.
func (s Store) Apply(runID string) (*Applied, error) {
	held, err := s.lockForUndo(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: nothing has run here", ErrNoRun)
	}
	if err != nil {
		return nil, err
	}
	defer unlock(held)

	resumed, err := s.completeUnfinished(UndoRequest{})
	if err != nil {
		return nil, err
	}
	if resumed != nil && resumed.applies != "" && strings.HasPrefix(resumed.applies, runID) {
		return s.verifyResumed(resumed)
	}
	dry, err := s.findDryRun(runID)
	if err != nil {
		return nil, err
	}
	if dry.held {
		why := fmt.Sprintf("may get the changes of %s only with the approval that its policy asks for; run the command again to ask", dry.RunID)
		return nil, ConflictError{{string(dry.Workdir), why}}
	}
	return s.apply(dry)
}

func (s Store) verifyResumed(resumed *Undone) (*Applied, error) {
	dry, err := s.findDryRun(resumed.applies)
	if err != nil {
		return nil, err
	}
	return verified(resumed, goalsOfDryRun(dry))
}

func (s Store) findDryRun(runID string) (*Run, error) {
	if runID == "" {
		return s.lastChange("dry run", func(run *Run) bool { return run.DryRun })
	}
	run, err := s.Find(runID)
	if err == nil && !run.DryRun {
		return nil, fmt.Errorf("%w: %.200q was not a dry run, so its changes have been made", ErrNoRun, run.RunID)
	}
	return run, err
}

func (s Store) apply(dry *Run) (*Applied, error) {
	workdir := string(dry.Workdir)
	switch {
	case dry.Live:
		return nil, ConflictError{{workdir, fmt.Sprintf("is in use by dry run %s, which is still going", dry.RunID)}}
	case !dry.compared || dry.full:
		return nil, ConflictError{{workdir, fmt.Sprintf("has changes by dry run %s that were not kept", dry.RunID)}}
	}
	active, err := s.activeSince(dry.Started)
	if err != nil {
		return nil, err
	}
	all := goalsOfDryRun(dry)
	header := Header{RunID: strings.ToLower(rand.Text()[:16]), Session: dry.Session, Workdir: dry.Workdir, Limits: dry.Limits, Applies: dry.RunID}
	p := planner{judge: newJudge(all, active), files: tree{mayUnlock: true}, workdir: workdir, steps: map[string]*step{}}
	steps := p.plan(header.RunID)
	if len(p.conflicts) > 0 {
		return nil, ConflictError(p.conflicts)
	}
	if len(steps) == 0 {
		return &Applied{Outcome: Outcome{Complete: true}, Applies: dry.RunID}, nil
	}
	hides := func(name string) bool { return all.byPath[name] == nil || all.byPath[name].hidden }
	done, err := s.carryOut(s.Begin(Config{Header: header, Hides: hides}), steps, true)
	if err != nil {
		return nil, err
	}
	return verified(done, all)
}

// goalsOfDryRun describes each path as if a run had left it as the dry run found it.
func goalsOfDryRun(dry *Run) *goals {
	// It has no originals, so that no file passes for intact without a look at it.
	found := newRun(dry.store, dry.name)
	all := &goals{byPath: map[string]*goal{}}
	for _, e := range dry.changedEntries() {
		expected := &entry{path: e.path, after: e.before}
		if dry.contents[e.before.id()].Saved {
			expected.copyAfter = e.before.ID
		}
		g := &goal{path: e.path, latest: use{expected, found}, want: e.after, hidden: e.hidden}
		if e.copyAfter != "" {
			g.saved = dry.savedPath(e.copyAfter)
		}
		all.byPath[e.path] = g
	}
	return all
}

// verified reads back every path that an apply has changed.
func verified(done *Undone, all *goals) (*Applied, error) {
	files := tree{mayUnlock: true}
	defer files.close()
	for _, g := range all.sorted() {
		err := files.with(g.path, func(fd int, now *State) error {
			if !g.isReached(fd, now) {
				return errors.New("it is not as the dry run left it")
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("verify %q: %w; to take the changes back: sandboxd undo %s", g.path, err, done.RunID)
		}
	}
	return &Applied{Outcome: done.Outcome, RunID: done.RunID, Applies: done.applies, Resumed: done.Resumed}, nil
}

// isReached compares what a diff shows. Only root can set every owner and time.
func (g *goal) isReached(fd int, now *State) bool {
	if now == nil || g.want == nil {
		return now == g.want
	}
	const typeAndPermissions = 0o170777
	if now.Mode&typeAndPermissions != g.want.Mode&typeAndPermissions || now.Target != g.want.Target {
		return false
	}
	return !now.isRegular() || now.Size == g.want.Size && (g.saved == "" || holdsSaved(fd, g.saved))
}
