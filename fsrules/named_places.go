package fsrules

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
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

func (r *Rules) guardNamedPlaces(c change) guard {
	// No directory has an empty name, so that key is free for these.
	if g := guardPlaces(c, r.namedPlaces.of("", r.placesOfTheRun)); g.refuses() {
		return g
	}
	for dir := parent(c.path); dir != ""; dir = parent(dir) {
		places := r.namedPlaces.of(dir, func() []namedPlace { return r.placesOfRepository(dir) })
		if g := guardPlaces(c, places); g.refuses() {
			return g
		}
	}
	return guard{}
}

func guardPlaces(c change, places []namedPlace) guard {
	for _, place := range places {
		if withinFold(c.path, place.path) || diverts(c, place) {
			return guard{danger: place.danger}
		}
	}
	return guard{}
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
		places = append(places, r.placesOfRepository(dir)...)
	}
	return places
}

func (r *Rules) placesOfRepository(worktree string) []namedPlace {
	gitDir := worktree + "/.git"
	switch typeAt(gitDir) {
	case 0:
		return nil
	case unix.S_IFREG:
		gitDir = pathInFile(gitDir, "gitdir: ")
		if gitDir == "" {
			return nil
		}
	}
	commonDir := pathInFile(gitDir+"/commondir", "")
	if commonDir == "" {
		commonDir = gitDir
	}
	own := []string{commonDir + "/config", gitDir + "/config.worktree"}
	places := r.placesOfConfig(append(gitconfig.UserFiles(r.host.Home), own...), worktree)

	linked := linkedHooks(commonDir + "/hooks")
	for _, p := range append(own, commonDir+"/hooks") {
		if typeAt(p) == unix.S_IFLNK {
			linked = append(linked, p)
		}
	}
	return append(places, resolvePlaces(linked, namedByGit)...)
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

// hookPaths returns what to protect for a configured directory of hooks.
func hookPaths(dir, worktree string) []string {
	if paths.Within(worktree, Resolve(dir)) {
		// The project itself must stay writable.
		var hooks []string
		for name := range strings.FieldsSeq(hookNames) {
			hooks = append(hooks, dir+"/"+name)
		}
		return hooks
	}
	// Husky's hooks, in .husky/_, run the scripts of the same name beside it.
	if filepath.Base(dir) == "_" && parent(dir) != worktree {
		return []string{parent(dir)}
	}
	return []string{dir}
}

func linkedHooks(dir string) []string {
	entries, _ := hookEntries(dir) // what git cannot list, it does not run
	var links []string
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 && isHook(entry.Name(), wholeRepository) {
			links = append(links, dir+"/"+entry.Name())
		}
	}
	return links
}

func resolvePlaces(names []string, danger danger) []namedPlace {
	var places []namedPlace
	for _, name := range names {
		found := resolve(name)
		// People turn hooks off by pointing them at /dev/null.
		if found.path != "" && found.path != "/" && typeAt(found.path) != unix.S_IFCHR {
			places = append(places, namedPlace{found, danger})
		}
	}
	return places
}

// pathInFile reads one of git's files that hold a path. It returns "" if there is none.
func pathInFile(name, prefix string) string {
	text, err := readSmallFile(name)
	named, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err != nil || !ok || len(named) > unix.PathMax {
		return ""
	}
	if !filepath.IsAbs(named) {
		named = parent(name) + "/" + named
	}
	return Resolve(named)
}
