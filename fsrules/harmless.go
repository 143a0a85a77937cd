package fsrules

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// A preset can only guess from a file's name that it is a secret. The guess is
// dropped for a file that is a dependency's, that a tool wrote, or whose content
// git would hand the tool anyway. No tool can make that true of another file:
// the first rests on a path that no hidden file can be moved to, and the others
// on content that the tool would have to know already.

// dependencyGlobs match, below the workdir, what package managers install.
// Further down, "vendor" is also a name for a project's own parts, so there it
// counts only with Go's or Bundler's layout. The last is a virtual environment.
const dependencyGlobs = "**/node_modules*/* **/{site,dist}-packages/* vendor/*/* **/vendor/{*.*,bundle}/* " +
	"**/.env/{bin,etc,include,lib,lib64,share,pyvenv.cfg,.gitignore,.lock,CACHEDIR.TAG}"

// OwnFiles knows the files with a secret's name that tools wrote.
type OwnFiles interface {
	// Has reports whether nobody but a tool has written to the file that fd holds.
	Has(fd int) bool
}

// isGuess reports whether e is a preset's rule for a name at any depth of the workdir.
func (m *model) isGuess(e exception) bool {
	anyDepth := len(e.segments) > 0 && e.segments[0].anyDepth
	return e.liftable && e.effect == hidden && anyDepth && e.base == path.Clean(m.host.Workdir)
}

// compileDependencies is called once a rule guesses.
func (m *model) compileDependencies() {
	if m.dependencies != nil {
		return
	}
	for text := range strings.FieldsSeq(dependencyGlobs) {
		patterns, _ := compileGlob("/" + text) // a constant, so it compiles
		for _, p := range patterns {
			p.base = path.Join(m.workdir, p.base)
			m.dependencies = append(m.dependencies, p)
		}
	}
}

// Guesses reports whether any rule hides files for their names alone.
func (r *Rules) Guesses() bool { return r.dependencies != nil }

// spares reports whether e leaves out p and all beneath it, as a dependency's.
func (m *model) spares(e *exception, p string) bool {
	return e.guess && len(e.segments) > 0 && m.isDependency(p)
}

func (m *model) isDependency(p string) bool {
	return slices.ContainsFunc(m.dependencies, func(tree pattern) bool { return tree.matches(p) })
}

// reach is e.walk, for what e does not spare.
func (m *model) reach(e *exception, p string) positions {
	if m.spares(e, p) {
		return 0
	}
	return e.walk(p)
}

// changesDependencies reports whether moving a directory could make a part of
// it a dependency's, or end that. A move of the whole shows in reach.
func (m *model) changesDependencies(from, to string) bool {
	if m.isDependency(from) || m.isDependency(to) {
		return false
	}
	return slices.ContainsFunc(m.dependencies, func(tree pattern) bool { return tree.walk(from) != tree.walk(to) })
}

// ForHarmless decides afresh what was refused on a guess, if the file is no secret.
// fd holds the file, and is negative if the name is free. It must be the very
// file that the caller goes on to use, since another run can change what the path leads to.
func (r *Rules) ForHarmless(d Decision, fd int) Decision {
	if !d.guessed || d.Allowed || d.op == Exec || r.isHomeSecret(r.standIn.original(d.path)) || !r.isHarmless(d, fd) {
		return d
	}
	d = r.decideFully(change{op: d.op, path: d.path, holds: d.holds, harmless: true})
	d.guessed = d.Allowed
	return d
}

func (r *Rules) isHarmless(d Decision, fd int) bool {
	// A link would lead a secret that the user saves later to a name that is not hidden.
	if d.holds == Symlink || d.holds == Special {
		return false
	}
	if fd < 0 {
		return d.op != Read // what is made there later could be anyone's
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return true // each file in it is judged, and so is a move of them all
	case unix.S_IFREG:
		return r.host.Own != nil && r.host.Own.Has(fd) || r.isTracked(d.path, fd, &stat)
	}
	return false
}

// isHomeSecret reports whether p is where the user's own programs look for keys
// and settings. No tool may make those, nor is anything there a guess.
func (r *Rules) isHomeSecret(p string) bool {
	home := Resolve(r.host.Home)
	if !paths.Within(p, home) {
		return false
	}
	return slices.ContainsFunc(strings.Fields(homeSecrets), func(name string) bool { return withinFold(p, home+"/"+name) })
}

// isHarmlessNow looks at whatever has the name p. Nothing may be allowed on its word.
func (r *Rules) isHarmlessNow(p string) bool {
	fd, err := unix.Open(p, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return r.ForHarmless(r.Decide(Delete, p), fd).Allowed
}

// NamedLikeSecret reports whether a preset takes the path for a secret's. If the
// decision allows, the file behind it was found harmless.
func (d Decision) NamedLikeSecret() bool { return d.guessed }
