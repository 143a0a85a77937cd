package policydiff

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

type level uint8

const (
	none level = iota
	public
	readable
	writable
)

// grant gives a level to a tree, down to the next grant in it.
type grant struct {
	policies.Path
	top   string
	level level
}

func (s *side) placeGrants() {
	fs := s.Filesystem
	s.grants = map[string]grant{}
	add := func(level level, paths ...policies.Path) {
		for _, p := range paths {
			if top := s.resolve(p); level > s.grants[top].level {
				s.grants[top] = grant{p, top, level}
			}
		}
	}
	add(writable, fs.ReadWrite...)
	if fs.IncludeWorkdir {
		add(writable, policies.Path{Text: "${workdir}", Source: s.at("filesystem_policy", "include_workdir")})
	}
	add(readable, fs.ReadOnly...)
	add(public, fs.ReadPublic...)
	// Sorting puts outer paths first, and each is settled by the grant above it.
	for _, top := range slices.Sorted(maps.Keys(s.grants)) {
		if g := s.grants[top]; g.level == public && s.nearest(path.Dir(top)).level > public {
			g.level = readable
			s.grants[top] = g
		}
	}
}

func (s *side) nearest(p string) grant {
	for ; ; p = path.Dir(p) {
		if g, ok := s.grants[p]; ok || p == path.Dir(p) {
			return g
		}
	}
}

// reaches reports whether anything at or beneath p has the level.
func (s *side) reaches(p string, level level) bool {
	for top, g := range s.grants {
		if g.level >= level && strings.HasPrefix(strings.ToLower(top), strings.ToLower(strings.TrimSuffix(p, "/")+"/")) {
			return true
		}
	}
	return s.nearest(p).level >= level
}

// filesystem compares levels where either policy lists a path, as they change nowhere else.
func filesystem(a, b *side) (changes []Change) {
	tops := slices.AppendSeq(slices.Collect(maps.Keys(a.grants)), maps.Keys(b.grants))
	slices.Sort(tops)
	for _, top := range slices.Compact(tops) {
		mine, theirs := a.nearest(top), b.nearest(top)
		listed := mine
		if mine.top != top {
			listed = theirs
		} else {
			theirs = b.surelyCovering(top)
		}
		switch {
		// A deeper read_public skips the permissions of the directories above it.
		case mine.level == public && (theirs.level == none || theirs.level == public && len(mine.top) > len(theirs.top)):
			changes = append(changes, change(listed.Source, "read what is world-readable in", listed.Text))
		case mine.level <= theirs.level:
		case mine.level == readable && theirs.level == public:
			changes = append(changes, change(listed.Source, "read, as root, what is not world-readable in", listed.Text))
		case mine.level == readable:
			changes = append(changes, change(listed.Source, "read", listed.Text))
		case theirs.level == none:
			changes = append(changes, change(listed.Source, "read and write", listed.Text))
		default:
			changes = append(changes, change(listed.Source, "write", listed.Text))
		}
	}
	return append(changes, sharedTmp(a, b)...)
}

// exception is one alternative of a protected pattern.
type exception struct {
	policies.Path
	base, pattern string
	hidden        bool
	// folds means that comparing the pattern in lower case is as good as the
	// run's way of ignoring case. That fails for classes such as [!a] and [A-z].
	folds bool
}

// placeExceptions includes what a run protects on behalf of other sections.
func (s *side) placeExceptions() (all []exception) {
	add := func(p policies.Path, hidden bool, alternatives ...string) {
		for _, alternative := range alternatives {
			base, rest := cutBase(alternative)
			base = fsrules.Resolve(base)
			if path.Base(rest) == "**" {
				rest = rest[:len(rest)-1]
			}
			folds := !strings.Contains(rest, "[") || rest == strings.ToLower(rest) && !strings.ContainsAny(rest, "!^")
			if folds {
				rest = strings.ToLower(rest)
			}
			all = append(all, exception{p, base, path.Join(glob.Escape(strings.ToLower(base)), rest), hidden, folds})
		}
	}
	for _, p := range s.Protect.Hidden {
		add(p, true, s.alternatives(p)...)
	}
	for _, p := range s.Protect.ReadOnly {
		add(p, false, s.alternatives(p)...)
	}
	for _, c := range s.Credentials {
		if c.FromEnv == "" {
			add(c.FromFile, true, glob.Escape(s.resolve(c.FromFile)))
		}
	}
	for _, p := range s.Sockets.Unix {
		if p.Anchored() {
			add(p, false, glob.Escape(s.resolve(p)))
		}
	}
	return all
}

func protect(a, b *side) []Change {
	changes := lostExceptions(a, a.exceptions, b.exceptions)
	if len(a.Protect.Except) > 0 {
		// A preset's rule is no stand-in for a file's, as protect.except lifts it.
		changes = append(changes, lostExceptions(a, written(a.exceptions), written(b.exceptions))...)
	}
	return append(changes, newExcepts(a, b)...)
}

// written returns the exceptions that do not come from a preset.
func written(all []exception) []exception {
	return slices.DeleteFunc(slices.Clone(all), func(e exception) bool { return e.Optional })
}

// newExcepts lists the items of a's protect.except that b's do not cover.
func newExcepts(a, b *side) (changes []Change) {
	var theirs []string
	for _, p := range b.Protect.Except {
		for _, alternative := range b.alternatives(p) {
			theirs = append(theirs, alternative, path.Join(alternative, "**"))
		}
	}
	for _, p := range a.Protect.Except {
		if !every(a.alternatives(p), func(alternative string) bool { return a.globs.covered('/', alternative, theirs...) }) {
			changes = append(changes, change(p.Source, "use, though a preset or a default protects it,", p.Text))
		}
	}
	return changes
}

// lostExceptions lists those of theirs that mine lack, where a grants something for them to take away.
func lostExceptions(a *side, mine, theirs []exception) (changes []Change) {
	var hidden, unwritable []string
	same := map[string]exception{}
	for _, e := range mine {
		if !same[e.pattern].hidden {
			same[e.pattern] = e
		}
		if tree := []string{e.pattern, path.Join(e.pattern, "**")}; e.folds {
			if unwritable = append(unwritable, tree...); e.hidden {
				hidden = append(hidden, tree...)
			}
		}
	}
	for _, e := range theirs {
		twin, kept := same[e.pattern]
		var verbs []string
		if e.hidden && !twin.hidden && a.reaches(e.base, public) && (!e.folds || !a.globs.covered('/', e.pattern, hidden...)) {
			verbs = append(verbs, "read")
		}
		if !kept && a.reaches(e.base, writable) && (!e.folds || !a.globs.covered('/', e.pattern, unwritable...)) {
			verbs = append(verbs, "write")
		}
		if verbs != nil {
			changes = append(changes, change(e.Source, strings.Join(verbs, " and "), e.Text))
		}
	}
	return changes
}

func programs(a, b *side) (changes []Change) {
	if b.Exec.NoShell && !a.Exec.NoShell {
		changes = append(changes, change(b.at("exec", "shell"), "run a shell"))
	}
	switch {
	case !b.Exec.Restricted:
		return changes
	case !a.Exec.Restricted:
		return append(changes, change(b.at("exec", "allow"), "run any readable program"))
	}
	var theirs []string
	for _, p := range b.Exec.Allow {
		theirs = append(theirs, b.runnable(p)...)
	}
	listed := make(map[string]bool, len(theirs))
	for _, pattern := range theirs {
		listed[pattern] = true
	}
	for _, p := range a.Exec.Allow {
		if !every(a.runnable(p), func(pattern string) bool { return listed[pattern] || a.globs.covered('/', pattern, theirs...) }) {
			changes = append(changes, change(p.Source, "run", p.Text))
		}
	}
	return changes
}

// runnable returns globs for the files that an item of exec.allow lets run.
func (s *side) runnable(p policies.Path) (patterns []string) {
	for _, alternative := range s.alternatives(p) {
		written, rest := cutBase(alternative)
		base := fsrules.Resolve(written)
		changeable := s.nearest(base).level == writable && !s.protects(base)
		if !changeable && s.steerable(written, maxLinks) {
			continue // a link that a tool could change allows nothing
		}
		patterns = append(patterns, path.Join(glob.Escape(base), rest))
		if info, err := os.Stat(base); rest == "" && (err != nil || info.IsDir()) {
			patterns = append(patterns, path.Join(glob.Escape(base), "**"))
		}
		if rest == "" || rest == "**" || changeable {
			continue
		}
		// The links that a glob matches allow their targets, wherever those are.
		names, _ := doublestar.Glob(os.DirFS(base), rest, doublestar.WithFilesOnly()) // a malformed one matches nothing
		for _, name := range names {
			if file := path.Join(base, name); fsrules.Resolve(file) != file && !s.steerable(file, maxLinks) {
				patterns = append(patterns, glob.Escape(fsrules.Resolve(file)))
			}
		}
	}
	return patterns
}

// protects reports whether an exception covers p or a directory above it.
func (s *side) protects(p string) bool {
	return slices.ContainsFunc(s.exceptions, func(e exception) bool {
		matches := func(name string) bool {
			return s.globs.compile(e.pattern, '/').Match(name) || s.globs.compile(path.Join(e.pattern, "**"), '/').Match(name)
		}
		// The base is in lower case; a pattern that does not fold keeps its own case after that.
		rest, under := strings.CutPrefix(p, e.base)
		return matches(strings.ToLower(p)) || under && matches(strings.ToLower(e.base)+rest)
	})
}

// maxLinks is the kernel's limit on symlinks in one path.
const maxLinks = 40

// steerable reports whether a link on the way to p lies in a writable directory.
func (s *side) steerable(p string, linksLeft int) bool {
	dir, names := "/", strings.Split(p, "/")
	for i, name := range names {
		target, err := os.Readlink(path.Join(dir, name))
		if err != nil {
			dir = path.Join(dir, name)
			continue
		}
		if !path.IsAbs(target) {
			target = dir + "/" + target
		}
		return linksLeft == 0 || s.nearest(dir).level == writable || s.steerable(target+"/"+strings.Join(names[i+1:], "/"), linksLeft-1)
	}
	return false
}
