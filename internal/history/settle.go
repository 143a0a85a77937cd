package history

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// To settle a path is to note what the run left there. Undo compares that with
// what it finds, to tell whether anyone has changed the path since. A long run
// settles as it goes, so that the user's edits meanwhile are not taken for its own.

const (
	settleInterval = 2 * time.Second
	// restTime is how long a path must have been left alone to be settled in passing.
	// A change that was noted a moment ago may not have been made yet.
	restTime = time.Second
	// guardianPatience is how long a reader waits for a killed run's guardian to seal it.
	guardianPatience = time.Second
)

// moment says how the time of settling stands to the run.
type moment int

const (
	whileRunning moment = iota
	justEnded
	// longAgo is for a run that died unseen, so that later changes may not be its own.
	longAgo
)

func (r *Recorder) settleLater() {
	// An undo notes all its paths before it changes any.
	if r.settler != nil || r.run.Undoes != nil || r.run.Applies != "" {
		return
	}
	r.settler = time.AfterFunc(settleInterval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.settler = nil
		if !r.run.sealed {
			r.settle(whileRunning, restTime)
		}
	})
}

// settle looks at the unsettled paths that have been left alone for some time.
func (r *Recorder) settle(when moment, alone time.Duration) {
	s := settling{Recorder: r, when: when, files: tree{mayUnlock: when != whileRunning}}
	defer s.files.close()
	if when == longAgo {
		s.lastAlive = r.lastWritten.Add(settleInterval).UnixNano()
	}
	for _, e := range r.run.unsettled() {
		if time.Since(time.Unix(0, e.last)) >= alone || when != whileRunning {
			s.settleOne(e)
		}
		if e.unsettled && when == whileRunning {
			r.settleLater()
		}
	}
	r.flush()
}

// unsettled puts edits before new files, and git's own files last: see copyAfter.
func (r *Run) unsettled() []*entry {
	var groups [3][]*entry
	for _, e := range r.entries {
		switch {
		case !e.unsettled:
		case strings.Contains(e.path, "/.git/") && !isGitIndex(e.path):
			groups[2] = append(groups[2], e)
		case e.before == nil:
			groups[1] = append(groups[1], e)
		default:
			groups[0] = append(groups[0], e)
		}
	}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b *entry) int { return cmp.Compare(a.path, b.path) })
	}
	return slices.Concat(groups[:]...)
}

type settling struct {
	*Recorder
	files     tree
	when      moment
	lastAlive int64
}

func (s *settling) settleOne(e *entry) {
	err := s.files.with(e.path, func(fd int, now *State) error {
		l := &line{Kind: lineAfter, Path: Text(e.path), State: now, Time: time.Now().UnixNano()}
		if s.when == whileRunning && now.isRegular() {
			l.Open = s.mayStillChange(fd, now)
		}
		if l.Open && e.settled != 0 && now.looksLike(e.after) {
			return nil
		}
		if now.isRegular() {
			s.describeContent(e, fd, l)
		}
		s.add(l)
		return nil
	})
	if err != nil && s.when != whileRunning {
		s.noteMissing()
	}
}

// mayStillChange takes an old file that the run has opened to be open still, unless
// the kernel says otherwise. Else later writes would be missed, and its old content dropped.
func (s *settling) mayStillChange(fd int, now *State) bool {
	if s.run.contents[now.ID].Written {
		return mayBeOpenForWriting(fd)
	}
	return isOpenForWriting(fd)
}

func (s *settling) describeContent(e *entry, fd int, l *line) {
	now := l.State
	l.Disturbed = s.when == longAgo && now.Changed > s.lastAlive
	l.SameContent = s.run.holdsOldContent(e, fd, now)
	if !l.SameContent && !l.Open && !s.run.isIntact(now.ID) {
		l.Copy = s.copyAfter(e, fd, now)
	}
	if s.when == whileRunning && !slices.Contains(s.byFile[now.ID], e) {
		s.byFile[now.ID] = append(s.byFile[now.ID], e)
	}
}

// isIntact reports whether a file is older than the run, which has not written to it.
func (r *Run) isIntact(id string) bool { return r.originals[id] != nil && !r.contents[id].Written }

func (r *Run) holdsOldContent(e *entry, fd int, now *State) bool {
	before := e.before
	switch {
	case !before.isRegular() || before.Size != now.Size:
		return false
	case before.ID == now.ID && r.isIntact(now.ID) && !r.contents[now.ID].Saved:
		return true
	case r.contents[before.ID].Saved:
		return holdsSaved(fd, r.savedPath(before.ID))
	}
	return before.ID == now.ID && before.Changed == now.Changed
}

func (r *Recorder) seal(when moment) {
	if r.run.sealed {
		return
	}
	if r.settler != nil {
		r.settler.Stop()
	}
	r.settle(when, 0)
	r.dropUnneeded()
	r.add(&line{Kind: lineSealed, Time: time.Now().UnixNano()})
	r.flush()
}

// A run that has begun to change files leaves a mark. If its supervisor is killed,
// the guardian finds the record by that, and seals it while that is still exact.
const markPrefix = "open-"

func (r *Recorder) markPath() string {
	return filepath.Join(rootIn(r.run.store.state()), markPrefix+r.run.name)
}

func (r *Recorder) mark() {
	if r.marked || r.file == nil {
		return
	}
	r.marked = true
	// Without it, the first reader seals the record.
	_ = withOwnRights(func() error { return os.Symlink(r.run.store.dir, r.markPath()) })
}

func (r *Recorder) unmark() {
	if r.marked {
		_ = os.Remove(r.markPath()) // a mark that stays does no harm
	}
}

// SealAbandoned is for a guardian, once it has killed the processes of a run whose
// supervisor died. It finishes the records that have no writer.
func SealAbandoned(state string) {
	entries, _ := os.ReadDir(rootIn(state)) // there is none before the first run
	for _, entry := range entries {
		name, isMark := strings.CutPrefix(entry.Name(), markPrefix)
		if !isMark {
			continue
		}
		mark := filepath.Join(rootIn(state), entry.Name())
		dir, err := os.Readlink(mark)
		if err != nil || isLocked(Store{dir}.recordPath(name)) {
			continue
		}
		if errors.Is(Store{dir}.sealAbandoned(name, justEnded), fs.ErrNotExist) {
			_ = os.Remove(mark) // its run has been pruned
		}
	}
}

func (s Store) sealAbandoned(name string, when moment) error {
	r, err := s.resume(name)
	if err != nil {
		return err
	}
	defer r.release()
	if r.run.restoring.unfinished() {
		return nil // the next undo completes it
	}
	// Another run's guardian may come by much later. Its own comes while the run's directory is there.
	if !r.run.awaitsGuardian() {
		when = longAgo
	}
	r.seal(when)
	r.unmark()
	return nil
}

func (r *Run) awaitsGuardian() bool {
	_, err := os.Lstat(string(r.Private))
	return err == nil
}

func awaitGuardian(run *Run) {
	giveUp := time.Now().Add(guardianPatience)
	for len(run.entries) > 0 && run.awaitsGuardian() && time.Now().Before(giveUp) {
		time.Sleep(10 * time.Millisecond)
	}
}
