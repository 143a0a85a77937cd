package fsrules

import (
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Git's configuration can name further places to take code from: a hooks path,
// an included file, a script. A hook or a harness's settings can be a link to
// one. They are looked up when a tool first changes something beneath a
// repository, so that starting a run costs nothing and no tree is walked.

const (
	// rememberFor is how long the user's own change to a repository can go unseen.
	rememberFor = time.Second
	// maxRemembered bounds the directories that are remembered at once.
	maxRemembered = 16384
)

// namedPlace is a protected path, with the links that lead to it.
type namedPlace struct {
	resolution
	danger danger
	// original is the workdir's own counterpart, if the place may be a copy of that.
	original string
	// anywhereBeneath stands in for work trees that were too many to list.
	anywhereBeneath bool
}

// namedPlaces remembers what the repository in each directory names.
type namedPlaces struct {
	mu    sync.Mutex
	byDir map[string][]namedPlace
	since time.Time
}

func (n *namedPlaces) forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.byDir = nil
}

func (n *namedPlaces) of(key string, find func() []namedPlace) []namedPlace {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byDir == nil || len(n.byDir) >= maxRemembered || time.Since(n.since) > rememberFor {
		n.byDir = map[string][]namedPlace{}
		n.since = time.Now()
	}
	places, known := n.byDir[key]
	if !known {
		places = find()
		n.byDir[key] = places
	}
	return places
}

// placesAround yields the places that a change to p could touch.
func (r *Rules) placesAround(p string) iter.Seq[namedPlace] {
	return func(yield func(namedPlace) bool) {
		// No directory has an empty name, so that key is free for these.
		for _, place := range r.namedPlaces.of("", r.placesOfTheRun) {
			if !yield(place) {
				return
			}
		}
		for _, place := range r.standIn.places(p) {
			if !yield(place) {
				return
			}
		}
		for dir := parent(p); dir != ""; dir = parent(dir) {
			find := func() []namedPlace { return r.placesOfCheckout(dir) }
			for _, place := range r.namedPlaces.of(dir, find) {
				if !yield(place) {
					return
				}
			}
		}
	}
}

// guardNamedPlaces lets a final refusal win over one that is up for review.
func (r *Rules) guardNamedPlaces(c change) guard {
	var reviewable guard
	for place := range r.placesAround(c.path) {
		g := r.guardPlace(c, place)
		if g.review != NoReview {
			reviewable = g
		} else if g.refuses() {
			return g
		}
	}
	return reviewable
}

func (r *Rules) guardPlace(c change, place namedPlace) guard {
	refusal := guard{danger: place.danger}
	switch {
	case place.danger == gitWorkTree:
		if c.op == Create && c.holds == Symlink && place.liesOnTheWay(c.path) {
			return refusal
		}
	case withinFold(c.path, place.path) && place.original != "":
		return guardCopy(c, r.originalIn(place, c.path), place.danger)
	case withinFold(c.path, place.path) || diverts(c, place):
		return refusal
	}
	return guard{}
}

// originalIn returns the workdir's file that p, in a place, may be a copy of, or "".
func (r *Rules) originalIn(place namedPlace, p string) string {
	if place.original == "" || !withinFold(p, place.path) {
		return ""
	}
	return r.ifReadable(place.original + p[len(place.path):])
}

// diverts reports whether a change could make a place's name lead elsewhere.
func diverts(c change, place namedPlace) bool {
	if isAmong(c.path, place.links...) {
		return true
	}
	if c.op != Rename && (c.op != Create || c.holds == Directory) {
		return false
	}
	leadsThrough := func(p string) bool { return withinFold(p, c.path) }
	return leadsThrough(place.path) || slices.ContainsFunc(place.links, leadsThrough)
}

// placesOfTheRun hold in every tree: the user's own configuration and start-up
// files, and what the repositories that the workdir lies in name.
func (r *Rules) placesOfTheRun() []namedPlace {
	userFiles := gitconfig.UserFiles(r.host.Home)
	places := resolvePlaces(userFiles, namedByGit)
	places = append(places, r.placesOfConfig(userFiles, r.workdir)...)
	places = append(places, resolvePlaces(r.linkedSettings(), harnessSettings)...)
	places = append(places, resolvePlaces(r.startedLater(), startUp)...)
	for dir := r.workdir; dir != ""; dir = parent(dir) {
		places = append(places, r.placesOfCheckout(dir)...)
	}
	return places
}

// placesOfCheckout lists what the repository that dir's .git entry leads to names.
func (r *Rules) placesOfCheckout(dir string) []namedPlace {
	var places []namedPlace
	c, found := checkoutAt(dir)
	if found {
		places = r.placesOfRepository(c)
	}
	if typeAt(dir+"/.git") != unix.S_IFREG || paths.Within(r.workdir, dir) {
		return places
	}
	// A tool can point a .git file at the workdir's repository at any time. So
	// what that names may be here too, but only as git worktree would copy it.
	own, found := r.workdirCheckout()
	if !found {
		return places
	}
	places = append(places, r.placesOfConfig(own.allConfigs(r.host.Home), dir)...)
	for i, place := range places {
		if len(place.links) == 0 && paths.Within(place.path, dir) {
			places[i].original = own.top + place.path[len(dir):]
		}
	}
	return places
}

// holdsNamedPlace reports whether dir, as a checkout of the workdir's
// repository, would have something to run that no rule has judged.
func (r *Rules) holdsNamedPlace(dir string) bool {
	own, found := r.workdirCheckout()
	if !found {
		return false
	}
	inDir := func(p string) bool { return paths.Within(p, dir) && typeAt(p) != 0 }
	return slices.ContainsFunc(r.placesOfConfig(own.allConfigs(r.host.Home), dir), func(place namedPlace) bool {
		return inDir(place.path) || slices.ContainsFunc(place.links, inDir)
	})
}

func (r *Rules) placesOfRepository(c checkout) []namedPlace {
	configs := c.allConfigs(r.host.Home)
	places := r.placesOfConfig(configs, c.top)
	for _, config := range c.ownConfigs() {
		// Relative places start at the work tree, wherever that is.
		for _, tree := range workTreesIn(config) {
			places = append(places, r.placesOfConfig(configs, tree)...)
		}
	}
	hooks := c.commonDir + "/hooks"
	linked := linkedHooks(hooks)
	for _, p := range append(c.ownConfigs(), hooks) {
		if typeAt(p) == unix.S_IFLNK {
			linked = append(linked, p)
		}
	}
	return slices.Concat(places, resolvePlaces(linked, namedByGit), placesOfWorkTrees(c))
}

func (r *Rules) placesOfConfig(files []string, worktree string) []namedPlace {
	found := gitconfig.PlacesOf(files, worktree, r.host.Home)
	named := slices.Concat(found.Includes, found.Programs)
	for _, dir := range found.Hooks {
		named = append(named, hookPaths(dir, worktree)...)
		named = append(named, linkedHooks(dir)...)
	}
	return resolvePlaces(named, namedByGit)
}

func resolvePlaces(names []string, danger danger) []namedPlace {
	var places []namedPlace
	for _, name := range names {
		found := resolve(name)
		// People turn hooks off by pointing them at /dev/null.
		if found.path != "" && found.path != "/" && typeAt(found.path) != unix.S_IFCHR {
			places = append(places, namedPlace{resolution: found, danger: danger})
		}
	}
	return places
}
