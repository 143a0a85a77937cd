package fsrules

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// The user's own git runs what a repository's hooks and configuration name,
// unconfined. So a tool can write neither in any directory that git would take
// for a repository, wherever it lies: a link or a .git file can lead git there.
// Nor can it make a repository of a directory that already holds them.

// repositoryKind says how much of a repository a directory is.
type repositoryKind uint8

const (
	noRepository repositoryKind = iota
	// sharedPart has objects and refs but no HEAD. Git uses it only where a
	// commondir file names it, and ordinary source trees can look like this.
	sharedPart
	wholeRepository
)

// ReviewedPrefix starts the name under which the broker prepares its copy of a
// reviewed file. No tool can touch such a name, not even that of another run.
const ReviewedPrefix = ".sandboxd-reviewed-"

// ConfigNames are the configuration files of a repository.
func ConfigNames() []string { return []string{"config", "config.worktree"} }

func isDotGit(p string) bool { return strings.EqualFold(path.Base(p), ".git") }

// kindOf follows is_git_directory in git's setup.c, as if dir also had the
// entry named added. A name of any type counts, since a link's target can
// appear later.
func kindOf(dir, added string) repositoryKind {
	if isDotGit(dir) {
		return wholeRepository
	}
	has := func(name string) bool { return strings.EqualFold(name, added) || typeAt(dir+"/"+name) != 0 }
	shared := has("objects") && has("refs")
	switch {
	case has("HEAD") && (shared || has("commondir")):
		return wholeRepository
	case shared:
		return sharedPart
	}
	return noRepository
}

func isRepositoryConfig(p string) bool {
	return isAmong(path.Base(p), ConfigNames()...) && kindOf(parent(p), "") != noRepository
}

// isHarmlessConfig reports whether a tool could have written what has the name p.
func isHarmlessConfig(p string) bool {
	if kind := typeAt(p); kind == 0 || kind == unix.S_IFDIR {
		return true
	}
	text, err := readSmallFile(p)
	return err == nil && gitconfig.JudgeChange(nil, text) == nil
}

// runsNothing reports whether git would find no code to run in a repository.
func runsNothing(dir string, kind repositoryKind) bool {
	for _, name := range ConfigNames() {
		if !isHarmlessConfig(dir + "/" + name) {
			return false
		}
	}
	return !holdsHooks(dir+"/hooks", kind)
}

// guardRepositories judges a change by what git would later make of it.
func (r *Rules) guardRepositories(c change) guard {
	if g := guardHooks(c); g.refuses() {
		return g
	}
	dir := parent(c.path)
	name := path.Base(c.path)
	switch {
	case isRepositoryConfig(c.path):
		return guardConfig(c)
	case isDotGit(c.path):
		return r.guardDotGit(c)
	case c.op == Create && isAmong(name, "HEAD", "objects", "refs", "commondir"):
		return guardCompletion(c)
	case c.op == Write && isAmong(name, "commondir") && kindOf(dir, "") != noRepository:
		return guardCommonDir(c)
	}
	return guard{}
}

func guardConfig(c change) guard {
	switch {
	case c.op == Metadata: // git init tries out chmod on it
		return guard{}
	case c.op == Create && c.holds == Directory:
		return guard{}
	case c.op == Create && c.holds == RegularFile:
		return guard{danger: gitConfig, review: ReviewContent}
	case (c.op == Delete || c.op == Rename) && isHarmlessConfig(c.path):
		return guard{}
	}
	return guard{danger: gitConfig}
}

func (r *Rules) guardDotGit(c change) guard {
	switch {
	case c.op == Create && c.holds == RegularFile && typeAt(c.path) != unix.S_IFREG:
		if r.holdsNamedPlace(parent(c.path)) {
			return guard{danger: gitDirectory}
		}
		r.namedPlaces.forget() // its directory is about to become a checkout
		return guard{danger: gitPointer, review: ReviewWriter}
	case c.op == Write, c.op == Create && c.holds == RegularFile:
		return guard{danger: gitPointer, review: ReviewWriter}
	case c.op == Create && c.holds != Directory:
		return guard{danger: gitPointer}
	case c.op == Rename && typeAt(c.path) == unix.S_IFDIR:
		// Under another name, what it holds could be edited and then put back.
		if paths.Within(r.workdir, parent(c.path)) || !runsNothing(c.path, wholeRepository) {
			return guard{danger: gitDirectory}
		}
	}
	return guard{}
}

// guardCommonDir judges the file that sends git elsewhere for a repository's
// hooks and configuration. Only a linked worktree has any use for one.
func guardCommonDir(c change) guard {
	dir := parent(c.path)
	if isDotGit(dir) || typeAt(dir+"/objects") != 0 || c.op == Create && c.holds != RegularFile {
		return guard{danger: gitPointer}
	}
	return guard{danger: gitPointer, review: ReviewWriter}
}

// guardCompletion judges an entry that could make a repository of its directory.
func guardCompletion(c change) guard {
	dir := parent(c.path)
	name := path.Base(c.path)
	before := kindOf(dir, "")
	after := kindOf(dir, name)
	if after > before && !runsNothing(dir, after) {
		return guard{danger: gitDirectory}
	}
	var g guard
	if isAmong(name, "commondir") && after != noRepository {
		g = guardCommonDir(c)
	}
	g.completes = after > before
	return g
}
