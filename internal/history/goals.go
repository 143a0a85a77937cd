package history

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// An undo first merges the runs that it takes back into one goal for each path.

// use is one run's change to a path.
type use struct {
	*entry
	run *Run
}

// goal is what a path should hold again.
type goal struct {
	path string
	uses []use // in the order in which they began
	// latest is the use that left what the path should hold now.
	latest use
	want   *State
	// saved is the path of want's content, if the store has that.
	saved string
	// lost says why want's content is nowhere, if it is.
	lost   string
	hidden bool
}

func (g *goal) expected() *State { return g.latest.after }

// goals is what some runs changed, taken together.
type goals struct {
	runs   []*Run // oldest first
	byPath map[string]*goal
	// versions has every use that left a regular file, by the file's ID.
	versions map[string][]use
	// departures has every use that took one of several names from a file, by the file's ID.
	departures map[string][]use
}

func merge(runs []*Run) *goals {
	all := &goals{runs: runs, byPath: map[string]*goal{}, versions: map[string][]use{}, departures: map[string][]use{}}
	var uses []use
	for _, run := range runs {
		for _, e := range run.entries {
			if e.after.isRegular() {
				all.versions[e.after.ID] = append(all.versions[e.after.ID], use{e, run})
			}
			if e.before.isRegular() && e.before.Links > 1 && e.after.id() != e.before.ID {
				all.departures[e.before.ID] = append(all.departures[e.before.ID], use{e, run})
			}
			if e.isChanged() || e.unsettled {
				uses = append(uses, use{e, run})
			}
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.first, b.first) })
	// A file with several names has one old state, which is the first that was seen.
	firstSeen := map[string]use{}
	for _, u := range uses {
		if _, seen := firstSeen[u.before.id()]; !seen && u.before.isRegular() {
			firstSeen[u.before.ID] = u
		}
		all.add(u)
	}
	for _, g := range all.byPath {
		all.findLatest(g)
		if g.want.isRegular() {
			all.findContent(g, firstSeen[g.want.ID])
		}
	}
	return all
}

func (all *goals) add(u use) {
	g := all.byPath[u.path]
	if g == nil {
		g = &goal{path: u.path, want: u.before, latest: u}
		all.byPath[u.path] = g
	}
	g.uses = append(g.uses, u)
	g.hidden = g.hidden || u.hidden
	if u.settled > g.latest.settled {
		g.latest = u
	}
}

// findLatest allows for a later run that changed the same file by another name.
func (all *goals) findLatest(g *goal) {
	for _, u := range all.versions[g.expected().id()] {
		if u.run != g.latest.run && u.settled > g.latest.settled && u.isChanged() {
			g.latest = u
		}
	}
}

// findContent looks in the run that first met a file, and then in the later ones,
// since a run that only moves a file does not save it.
func (all *goals) findContent(g *goal, first use) {
	g.want = first.before
	later := slices.DeleteFunc(slices.Clone(all.runs), func(run *Run) bool { return run == first.run })
	for _, run := range append([]*Run{first.run}, later...) {
		c := run.contents[g.want.ID]
		isThatVersion := run == first.run || run.originals[g.want.ID] != nil && run.originals[g.want.ID].Size == g.want.Size
		if c.Saved && isThatVersion {
			g.saved = run.savedPath(g.want.ID)
			return
		}
		if c.Why != "" && g.want.Size > 0 {
			g.lost = c.Why
			return
		}
	}
}

// narrow keeps the goals at or beneath some paths, and those that they need.
func (all *goals) narrow(wanted []string) error {
	var queue []*goal
	for _, top := range wanted {
		found := len(queue)
		for _, g := range all.byPath {
			if paths.Within(g.path, top) {
				queue = append(queue, g)
			}
		}
		if len(queue) == found {
			return fmt.Errorf("%q %w", top, ErrNotChanged)
		}
	}
	kept := all.withPartners(queue)
	for _, g := range slices.Collect(maps.Values(kept)) {
		for dir := path.Dir(g.path); g.want != nil && dir != "/"; dir = path.Dir(dir) {
			if above := all.byPath[dir]; above != nil && !above.expected().isDir() {
				kept[dir] = above
			}
		}
	}
	all.byPath = kept
	return nil
}

// withPartners adds the other end of each rename. Half of one could lose the file.
func (all *goals) withPartners(queue []*goal) map[string]*goal {
	byFile := map[string][]*goal{}
	for _, g := range all.byPath {
		for _, id := range g.files() {
			byFile[id] = append(byFile[id], g)
		}
	}
	kept := map[string]*goal{}
	for ; len(queue) > 0; queue = queue[1:] {
		g := queue[0]
		kept[g.path] = g
		for _, id := range g.files() {
			queue = append(queue, byFile[id]...)
			delete(byFile, id)
		}
	}
	return kept
}

// files returns the IDs of what the path held and holds.
func (g *goal) files() []string {
	return slices.DeleteFunc([]string{g.want.id(), g.expected().id()}, func(id string) bool { return id == "" })
}

func (all *goals) sorted() []*goal {
	return slices.SortedFunc(maps.Values(all.byPath), func(a, b *goal) int { return cmp.Compare(a.path, b.path) })
}
