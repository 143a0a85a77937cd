package history

import (
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitindex"
)

// Conflict is a path that an undo cannot restore, or not without destroying work.
type Conflict struct {
	Path string `json:"path"`
	Why  string `json:"reason"`
}

// ConflictError says that nothing was changed, and why.
type ConflictError []Conflict

func (e ConflictError) Error() string {
	text := fmt.Sprintf("nothing was changed: %q %s", e[0].Path, e[0].Why)
	if len(e) > 1 {
		text += fmt.Sprintf(", and there are %d more conflicts", len(e)-1)
	}
	return text
}

// judge looks for work that is not the runs' own.
type judge struct {
	goals *goals
	// others are the runs that are not being undone, and did not end before those began.
	others []*Run
	// lastToMeet is the last run that changed each file or its names, by the file's ID.
	lastToMeet map[string]*Run
	// copyOf has the ID of the file for which an undo made a copy, by the copy's ID.
	copyOf map[string]string
}

func newJudge(all *goals, active []*Run) *judge {
	j := &judge{goals: all, lastToMeet: map[string]*Run{}, copyOf: map[string]string{}}
	for _, run := range active {
		if !slices.ContainsFunc(all.runs, func(undone *Run) bool { return undone.name == run.name }) {
			j.others = append(j.others, run)
		}
		for _, e := range run.entries {
			j.lastToMeet[e.before.id()] = run
			j.lastToMeet[e.after.id()] = run
		}
		j.noteCopies(run)
	}
	return j
}

func (j *judge) noteCopies(undo *Run) {
	for _, s := range undo.restoring.steps {
		e := undo.entries[s.path()]
		if e != nil && s.To.isRegular() && e.after.isRegular() && e.after.ID != s.To.ID && undo.originals[e.after.ID] == nil {
			j.copyOf[e.after.ID] = s.To.ID
		}
	}
}

// lineage returns a file's ID, and those of the files that it stands in for.
func (j *judge) lineage(id string) (ids []string) {
	for ; id != "" && !slices.Contains(ids, id); id = j.copyOf[id] {
		ids = append(ids, id)
	}
	return ids
}

// lastChangedBy reports whether a file's last change was no later than a time. An
// undo that has put it back since has moved its ctime, and kept its mtime.
func (j *judge) lastChangedBy(now *State, moment int64) bool {
	last := j.lastToMeet[now.ID]
	return now.Changed <= moment || last != nil && last.Undoes != nil && now.Modified <= moment
}

// whyNotOwn says why the change to a path may not be the runs' alone, or gives "".
func (j *judge) whyNotOwn(g *goal) string {
	for i, u := range g.uses {
		if u.unsettled {
			return fmt.Sprintf("is in use by run %s, which is still going", u.run.RunID)
		}
		for _, other := range j.others {
			if theirs := other.entries[g.path]; theirs != nil && theirs.mixesWith(u.entry) {
				return fmt.Sprintf("was changed by run %s at the same time", other.RunID)
			}
		}
		isExplained := slices.ContainsFunc(g.uses, func(other use) bool { return other != u && other.overlaps(u.entry) })
		if u.disturbed && !isExplained {
			return "was also changed by something else during or after the run"
		}
		if i > 0 && !isExplained && !j.follows(u, g.uses[i-1]) {
			return fmt.Sprintf("was changed between runs %s and %s", g.uses[i-1].run.RunID, u.run.RunID)
		}
	}
	return ""
}

// overlaps reports whether two runs had a path at the same time.
func (e *entry) overlaps(other *entry) bool {
	return (e.unsettled || other.first < e.settled) && (other.unsettled || e.first < other.settled)
}

// mixesWith reports whether e's run changed a path while ours had it.
func (e *entry) mixesWith(ours *entry) bool {
	if !e.overlaps(ours) || !e.unsettled && !e.isChanged() {
		return false
	}
	// Writes are not seen, so a file that was open may have been written at any time.
	return ours.wasOpen || e.last+touchInterval > ours.first
}

// follows reports whether a run found a path as the runs before it left it.
func (j *judge) follows(u, previous use) bool {
	if u.before.looksLike(previous.after) || j.wasChangedByALostName(previous, u.before, u.first) {
		return true
	}
	for _, earlier := range j.goals.versions[u.before.id()] {
		if earlier.settled < u.first && earlier.isChanged() && u.before.looksLike(earlier.after) {
			return true
		}
	}
	if !u.before.isRegular() || !u.run.contents[u.before.ID].Saved {
		return false
	}
	found, err := openSaved(u.run.savedPath(u.before.ID))
	if err != nil {
		return false
	}
	defer found.Close()
	return previous.left(found, u.before)
}

// isAsLeft reports whether a path still holds what the runs left there.
func (j *judge) isAsLeft(g *goal, fd int, now *State) bool {
	left := g.expected()
	if !now.isRegular() || !left.isRegular() {
		return now.looksLike(left)
	}
	if now.looksLike(left) && now.ID == left.ID && (!now.wasTouchedSince(left) || g.latest.run.isIntact(left.ID)) {
		return true
	}
	if now.ID == left.ID && j.wasChangedByALostName(g.latest, now, math.MaxInt64) {
		return true
	}
	if g.latest.copyAfter == "" {
		// A program can set a file's size and time back, but not its ctime. That also
		// moves with its names, though, which is harmless if another run did it.
		other := j.lastToMeet[now.ID]
		isExplained := other != nil && other.name > g.latest.run.name && (other.Undoes != nil || !other.contents[now.ID].Written)
		return now.looksLike(left) && isExplained
	}
	file, err := reopen(fd, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return g.latest.left(file, now)
}

// wasChangedByALostName reports whether the runs took a file from what one of them left
// to a later state, by another name that they then removed. No record has that state.
func (j *judge) wasChangedByALostName(previous use, later *State, until int64) bool {
	return slices.ContainsFunc(j.goals.departures[later.id()], func(u use) bool {
		isBetween := u.first > previous.settled && max(u.first, u.settled) < until
		// If the name went to TMPDIR, clearing that has moved the file's ctime.
		isInTime := j.lastChangedBy(later, u.settled) || later.Links < u.before.Links && later.Modified <= u.settled
		return isBetween && isInTime && u.run.contents[later.ID].Saved && j.follows(u, previous)
	})
}

// wasTouchedSince goes by ctime, where that tells. It also moves when a file loses a
// name, as in the run's TMPDIR, and when we look into one that its owner may not read.
func (s *State) wasTouchedSince(earlier *State) bool {
	return s.Changed != earlier.Changed && s.Links == earlier.Links && s.Mode&unix.S_IRUSR != 0
}

// left reports whether a file holds the same work as the copy of what a run left.
func (u use) left(file *os.File, state *State) bool {
	if u.copyAfter == "" || !state.hasAttributesOf(u.after) {
		return false
	}
	copied, err := openSaved(u.run.savedPath(u.copyAfter))
	if err != nil {
		return false
	}
	defer copied.Close()
	if isGitIndex(u.path) && sameStagedFiles(copied, file) {
		return true
	}
	return sameBytes(copied, file)
}

func isGitIndex(name string) bool {
	return path.Base(name) == "index" && strings.Contains(name, "/.git/")
}

// sameStagedFiles compares two of git's indexes. Any "git status", such as an
// editor's or a prompt's, rewrites the index with fresh times, and that is no work.
func sameStagedFiles(a, b io.ReaderAt) bool {
	parse := func(from io.ReaderAt) ([]gitindex.Entry, error) {
		text, err := io.ReadAll(io.NewSectionReader(from, 0, gitindex.MaxBytes+1))
		if err != nil {
			return nil, err
		}
		return gitindex.Parse(text)
	}
	ours, errOurs := parse(a)
	theirs, errTheirs := parse(b)
	return errOurs == nil && errTheirs == nil && slices.EqualFunc(ours, theirs, func(x, y gitindex.Entry) bool {
		return x.Path == y.Path && x.ID == y.ID
	})
}

// isRestored reports whether a path already holds what it held before.
func (g *goal) isRestored(fd int, now *State) bool {
	switch {
	case !now.looksLike(g.want):
		return false
	case !now.isRegular() || now.Size == 0:
		return true
	case g.saved != "":
		return holdsSaved(fd, g.saved)
	}
	return g.lost == "" && now.ID == g.want.ID
}

func whyChanged(left, now *State) string {
	switch {
	case now == nil:
		return "has been removed since the run"
	case left == nil:
		return "has been made again since the run"
	}
	return "has changed since the run"
}
