package history

import (
	"cmp"
	"fmt"
	"path"
	"slices"
)

// A regular file is restored once, however many names it had. If the file itself
// is still somewhere, it is given its names back. Otherwise it is copied from the store.

const stagedPrefix = ".sandboxd-undo-"

// holder is a path that has a file which is to be restored.
type holder struct {
	path  string
	state *State
}

func (p *planner) findSources(undoID string) {
	var order []string
	names := map[string][]*step{} // by the ID of the file that they had
	for _, s := range p.sortedSteps() {
		if !s.To.isRegular() {
			continue
		}
		if names[s.To.ID] == nil {
			order = append(order, s.To.ID)
		}
		names[s.To.ID] = append(names[s.To.ID], s)
	}
	holders := p.findHolders(names)
	for i, id := range order {
		first := names[id][0]
		staged := path.Join(p.stagingDir(first.path()), fmt.Sprintf("%s%s-%d", stagedPrefix, undoID, i))
		p.restoreFile(names[id], holders[id], staged)
	}
}

func (p *planner) findHolders(names map[string][]*step) map[string]holder {
	holders := map[string]holder{}
	for _, s := range p.steps {
		if !s.From.isRegular() {
			continue
		}
		// An undo may have put a copy in the place of the file that a run moved.
		if left := s.goal.expected(); left.isRegular() && holders[left.ID].state == nil && s.From.isVersion(left) {
			holders[left.ID] = holder{s.path(), s.From}
		}
		holders[s.From.ID] = holder{s.path(), s.From}
	}
	sought := map[string]*step{}
	for id, steps := range names {
		if holders[id].state == nil && int(steps[0].To.Links) > len(steps) {
			sought[id] = steps[0]
		}
	}
	if len(sought) > 0 {
		p.findOtherNames(sought, holders)
	}
	return holders
}

// findOtherNames searches the workdir, since no record has a file's other names.
// Where it finds none, the file is restored as a copy.
func (p *planner) findOtherNames(sought map[string]*step, holders map[string]holder) {
	eachRegularFile(p.workdir, func(t Target, now *State) {
		var s *step
		for _, id := range p.judge.lineage(now.ID) {
			s = cmp.Or(s, sought[id])
		}
		if s == nil || p.steps[t.Path] != nil {
			return
		}
		isUntouched := now.isVersion(s.To) && now.hasAttributesOf(s.To)
		if !isUntouched && (p.judge.lastChangedBy(now, s.goal.latest.settled) || s.goal.wroteLast(now)) {
			p.add(&step{Path: Text(t.Path), From: now, To: s.To}) // the run changed it by the name that is gone
		}
		if isUntouched || p.steps[t.Path] != nil {
			holders[s.To.ID] = holder{t.Path, now}
			delete(sought, s.To.ID)
		}
	})
}

// wroteLast reports whether a file's last write was by the goal's runs. It goes by
// mtime, as ctime moves again when a session ends and takes a name in its TMPDIR along.
func (g *goal) wroteLast(now *State) bool {
	wrote := slices.ContainsFunc(g.uses, func(u use) bool { return u.run.contents[g.want.ID].Written })
	return wrote && !now.isVersion(g.want) && now.Modified <= g.latest.settled
}

// restoreFile says how each of one file's old names gets it back.
func (p *planner) restoreFile(steps []*step, h holder, staged string) {
	g := steps[0].goal
	if h.state == nil && g.saved == "" && g.want.Size > 0 {
		for _, s := range steps {
			p.conflict(s.path(), "was moved, and is no longer where the run left it")
		}
		return
	}
	var last *step
	for _, s := range steps {
		s.Saved = Text(g.saved)
		if h.state != nil && s.From.id() == h.state.ID {
			continue
		}
		s.Staged = Text(staged)
		if h.state != nil {
			s.LinkFrom = Text(h.path)
			s.Arrives = h.state.Modified
		}
		last = s
	}
	if last != nil {
		last.Last = true
	}
	steps[0].Rewrite = h.state != nil && p.differs(h, g)
}

// differs reports whether a holder's content must be written afresh.
func (p *planner) differs(h holder, g *goal) (differs bool) {
	if g.saved == "" {
		return g.want.Size == 0 && h.state.Size > 0
	}
	err := p.files.with(h.path, func(fd int, now *State) error {
		differs = !now.isRegular() || now.Size != g.want.Size || !holdsSaved(fd, g.saved)
		return nil
	})
	return differs || err != nil
}
