package fsrules

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// core.worktree says where the user's next checkout writes, unconfined. Only a
// submodule needs it. So a tool may set it only as git does for one, and no link
// may then appear on the way to the directory that it names.

// maxSubmoduleEntries bounds the look into a repository's submodules.
const maxSubmoduleEntries = 20_000

// judgeConfig returns nil if a repository's configuration, at p, may become after.
func (r *Rules) judgeConfig(p string, before, after []byte) error {
	if err := gitconfig.JudgeChange(before, after); err != nil {
		return err
	}
	known := gitconfig.WorkTrees(before)
	for _, value := range gitconfig.WorkTrees(after) {
		if slices.Contains(known, value) {
			continue
		}
		if err := r.judgeWorkTree(parent(p), value); err != nil {
			return err
		}
		r.namedPlaces.forget()
	}
	return nil
}

func (r *Rules) judgeWorkTree(gitDir, value string) error {
	target := resolve(absoluteFrom(gitDir, value))
	// Any other spelling could come to lead elsewhere once a directory has moved.
	direct, _ := filepath.Rel(gitDir, target.path)
	switch {
	case !r.Decide(Create, target.path+AnyEntry).Allowed:
		return errors.New("core.worktree names a directory that the tool may not change")
	case len(target.links) > 0 || path.Clean(value) != direct:
		return errors.New("core.worktree is not the direct, relative path to its directory")
	case inRepository(target.path):
		return errors.New("core.worktree names a directory in a repository, where a checkout could write hooks")
	case !r.isSubmodule(gitDir, target.path):
		return errors.New("core.worktree may be set only for a submodule")
	}
	return nil
}

func inRepository(p string) bool {
	for at := p; at != ""; at = parent(at) {
		if kindOf(at, "") == wholeRepository {
			return true
		}
	}
	return false
}

// isSubmodule reports whether gitDir is where placesOfWorkTrees will find it
// whenever something on the way to its work tree changes.
func (r *Rules) isSubmodule(gitDir, workTree string) bool {
	own, found := r.workdirCheckout()
	if found && amongSubmodules(gitDir, own.commonDir) {
		return true
	}
	for at := parent(gitDir); at != ""; at = parent(at) {
		if path.Base(at) == ".git" && amongSubmodules(gitDir, at) && paths.Within(parent(workTree), parent(at)) {
			return true
		}
	}
	return false
}

func amongSubmodules(gitDir, repository string) bool {
	within, inside := strings.CutPrefix(gitDir, repository+"/")
	names := strings.Split(within, "/")
	if !inside || slices.ContainsFunc(names, holdsNoSubmodule) {
		return false
	}
	return names[0] == "modules" || names[0] == "worktrees" && slices.Contains(names, "modules")
}

// holdsNoSubmodule names the parts of a repository that are too large to look through.
func holdsNoSubmodule(name string) bool { return name == "objects" || name == "refs" }

// workTreesBeneath lists the directories that core.worktree names in any
// configuration beneath dirs. complete is false if there was too much to look at.
func workTreesBeneath(dirs ...string) (trees []string, complete bool) {
	budget := maxSubmoduleEntries
	visit := func(p string, entry fs.DirEntry, err error) error {
		budget--
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case budget < 0 || err != nil:
			budget = -1
			return fs.SkipAll
		case entry.IsDir() && holdsNoSubmodule(entry.Name()):
			return fs.SkipDir
		case isAmong(entry.Name(), ConfigNames()...) && kindOf(parent(p), "") != noRepository:
			trees = append(trees, workTreesIn(p)...)
		}
		return nil
	}
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, visit) // visit returns no error
	}
	return trees, budget >= 0
}

func workTreesIn(config string) []string {
	text, _ := readSmallFile(config) // git takes nothing from it either
	var trees []string
	for _, value := range gitconfig.WorkTrees(text) {
		trees = append(trees, path.Clean(absoluteFrom(parent(config), value)))
	}
	return trees
}

// placesOfWorkTrees keeps links out of the way to the work trees of a
// repository's submodules.
func placesOfWorkTrees(c checkout) []namedPlace {
	trees, complete := workTreesBeneath(c.commonDir+"/modules", c.commonDir+"/worktrees")
	var places []namedPlace
	for _, tree := range trees {
		places = append(places, namedPlace{resolution: resolution{path: tree}, danger: gitWorkTree})
	}
	if !complete {
		places = append(places, namedPlace{resolution: resolution{path: c.top}, danger: gitWorkTree, anywhereBeneath: true})
	}
	return places
}

// liesOnTheWay reports whether a link at p could divert a work tree.
func (place namedPlace) liesOnTheWay(p string) bool {
	return withinFold(place.path, p) || place.anywhereBeneath && withinFold(p, place.path)
}

// movesWorkTree reports whether moving a directory could change where a
// core.worktree leads: by moving its configuration, or by bringing a link.
func (r *Rules) movesWorkTree(from, to string) bool {
	if inRepository(parent(from)) || isDotGit(from) {
		trees, complete := workTreesBeneath(from)
		if len(trees) > 0 || !complete {
			return true
		}
	}
	for place := range r.placesAround(to) {
		if place.danger == gitWorkTree && place.path != to && place.liesOnTheWay(to) {
			return true
		}
	}
	return false
}
