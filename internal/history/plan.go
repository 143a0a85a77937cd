package history

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// step takes one path from what it holds to what it should. An undo writes down all
// its steps before it takes any, so that the next one can complete it.
type step struct {
	Path Text   `json:"path"`
	From *State `json:"from,omitempty"`
	To   *State `json:"to,omitempty"`

	// Staged is where the regular file that the path is to get waits meanwhile. It is
	// made as another name of LinkFrom, or else as a copy of Saved. All the names of
	// one file share it, and the one that is Last takes it away.
	Staged   Text `json:"staged,omitempty"`
	LinkFrom Text `json:"link_from,omitempty"`
	Last     bool `json:"last,omitempty"`
	// Saved has the content. Without it, a file that must be written is left empty.
	Saved Text `json:"saved,omitempty"`
	// Rewrite puts that content in the file itself, so that all its names get it.
	Rewrite bool `json:"rewrite,omitempty"`
	// Arrives is the mtime of the file at LinkFrom.
	Arrives int64 `json:"arrives,omitempty"`

	goal *goal // nil for a path that the runs did not change
}

func (s *step) path() string { return string(s.Path) }

// planner works out an undo's steps. It changes nothing.
type planner struct {
	request UndoRequest
	judge   *judge
	files   tree
	workdir string

	steps map[string]*step
	// conflicts stop the undo. Under Force, they are the paths that are left alone.
	conflicts []Conflict
}

func (p *planner) conflict(name, why string) {
	p.conflicts = append(p.conflicts, Conflict{Path: name, Why: why})
	delete(p.steps, name)
}

func (p *planner) sortedSteps() []*step {
	return slices.SortedFunc(maps.Values(p.steps), func(a, b *step) int { return cmp.Compare(a.Path, b.Path) })
}

// plan returns the steps in the order of their paths. Staged files are named for undoID.
func (p *planner) plan(undoID string) []*step {
	defer p.files.close()
	for _, g := range p.judge.goals.sorted() {
		err := p.files.with(g.path, func(fd int, now *State) error {
			p.addGoal(g, fd, now)
			return nil
		})
		if err != nil {
			p.conflict(g.path, "cannot be looked at: "+err.Error())
		}
	}
	if len(p.conflicts) > 0 && !p.request.Force {
		return nil // the rest would only report what follows from these
	}
	for _, s := range p.sortedSteps() {
		p.checkPlace(s)
	}
	p.findSources(undoID)
	for _, s := range slices.Backward(p.sortedSteps()) {
		p.checkEmptied(s)
	}
	p.addShutDirectories()
	return p.sortedSteps()
}

func (p *planner) addGoal(g *goal, fd int, now *State) {
	isAsLeft := p.judge.isAsLeft(g, fd, now)
	why := p.judge.whyNotOwn(g)
	switch {
	case now == nil && g.want == nil, !isAsLeft && g.isRestored(fd, now):
		return
	case g.lost != "":
		p.conflict(g.path, "was not saved: "+g.lost)
		return
	case now.isRegular() && isOpenForWriting(fd):
		p.conflict(g.path, "is open for writing in a program that is still running")
		return
	case !isAsLeft:
		why = whyChanged(g.expected(), now)
	}
	if why != "" && !p.request.Force {
		p.conflict(g.path, why)
		return
	}
	p.add(&step{Path: Text(g.path), From: now, To: g.want, goal: g})
}

func (p *planner) add(s *step) { p.steps[s.path()] = s }

// willBeDir reports whether a path is a directory once the steps are taken.
func (p *planner) willBeDir(name string) bool {
	if s := p.steps[name]; s != nil {
		return s.To.isDir()
	}
	_, err := p.files.dir(name)
	return err == nil
}

func (p *planner) checkPlace(s *step) {
	if s.To != nil && !p.willBeDir(path.Dir(s.path())) {
		p.conflict(s.path(), "has no directory to go back to")
	}
}

// checkEmptied keeps a directory from being removed with anything else in it.
func (p *planner) checkEmptied(s *step) {
	if !s.From.isDir() || s.To.isDir() {
		return
	}
	names, err := p.files.list(s.path())
	if err != nil {
		p.conflict(s.path(), "cannot be listed: "+err.Error())
	}
	for _, name := range names {
		child := s.path() + "/" + name
		if inside := p.steps[child]; inside == nil || inside.To != nil {
			p.conflict(s.path(), fmt.Sprintf("now holds %q", name))
			return
		}
	}
}

// addShutDirectories gives a step to each directory that must be opened up for a
// moment, so that its mode is put back even after a kill.
func (p *planner) addShutDirectories() {
	seen := map[string]bool{}
	for _, s := range p.sortedSteps() {
		dir := path.Dir(s.path())
		if seen[dir] || p.steps[dir] != nil {
			continue
		}
		seen[dir] = true
		state, err := p.files.state(dir)
		if err == nil && isShut(state) {
			p.steps[dir] = &step{Path: Text(dir), From: state, To: state}
		}
	}
}

func isShut(dir *State) bool { return dir.isDir() && dir.Mode&0o700 != 0o700 }

// stagingDir returns the nearest directory above a path that is there from start to end.
func (p *planner) stagingDir(name string) string {
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		s := p.steps[dir]
		if s == nil || s.From.isDir() && s.To.isDir() {
			return dir
		}
	}
}
