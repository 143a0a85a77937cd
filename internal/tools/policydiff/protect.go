package policydiff

import (
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// exception is a protection in a form that can be compared with another.
type exception struct {
	fsrules.Protection
	pattern string
	// folds means that comparing the pattern in lower case is as good as the
	// run's way of ignoring case. That fails for classes such as [!a] and [A-z].
	folds bool
}

func exceptionsOf(files *fsrules.Outline) []exception {
	var all []exception
	for _, p := range files.Protections() {
		rest := p.Rest
		lower := strings.ToLower(rest)
		folds := !strings.Contains(rest, "[") || rest == lower && !strings.ContainsAny(rest, "!^")
		if folds {
			rest = lower
		}
		base := glob.Escape(strings.ToLower(p.Base))
		all = append(all, exception{Protection: p, pattern: path.Join(base, rest), folds: folds})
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
func lostExceptions(a *side, mine, theirs []exception) []Change {
	hidden := slices.DeleteFunc(slices.Clone(mine), func(e exception) bool { return !e.Hidden })
	stillHidden := a.coverageOf(hidden)
	stillUnwritable := a.coverageOf(mine)
	var changes []Change
	for _, e := range theirs {
		var verbs []string
		if e.Hidden && !stillHidden(e) && a.files.Reaches(e.Base, fsrules.Public) {
			verbs = append(verbs, "read")
		}
		if !stillUnwritable(e) && a.files.Reaches(e.Base, fsrules.Writable) {
			verbs = append(verbs, "write")
		}
		if verbs != nil {
			changes = append(changes, change(e.Source, strings.Join(verbs, " and "), e.Text))
		}
	}
	return changes
}

// coverageOf returns a test for whether some exceptions cover all that another does.
func (s *side) coverageOf(exceptions []exception) func(exception) bool {
	same := map[string]bool{}
	var trees []string
	for _, e := range exceptions {
		same[e.pattern] = true
		if e.folds {
			trees = append(trees, e.pattern, path.Join(e.pattern, "**"))
		}
	}
	return func(e exception) bool {
		return same[e.pattern] || e.folds && s.globs.covered('/', e.pattern, trees...)
	}
}
