package fsrules

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// Level is how much a grant allows. Each includes those before it.
type Level uint8

// The levels.
const (
	None   Level = iota
	Public       // readable if everyone may read it
	Readable
	Writable
)

// grant gives a level to a file, or to a tree down to the next grant in it.
type grant struct {
	level  Level
	dir    bool
	source string
	text   string // the path as the policy wrote it
	// ownEntriesOnly marks a grant of a temporary directory. See covering.
	ownEntriesOnly bool
	// replaceable means that it covers the name too, which the tool may then
	// remove and make anew, whatever the directory above allows.
	replaceable bool
	// granted means that it was added to a running sandbox. See Widened.
	granted bool
}

// model is what a policy grants and takes back. It is worked out here alone:
// Rules enforces it, and Outline shows it to those who review a policy.
type model struct {
	host       Host
	workdir    string   // the host's, resolved
	tmpDirs    []string // resolved
	filesystem policies.Filesystem
	// forAnyHost takes every listed path to exist, and drops no rule as idle.
	forAnyHost bool

	grants     map[string]grant
	exceptions []exception
	lifts      []pattern // protect.except
	// hiddenElsewhere are the hidden exceptions that take nothing from a grant.
	hiddenElsewhere []exception
	// dependencies is where no rule guesses. It is nil if none does anywhere.
	dependencies []pattern
	// everWritable is where any run under the policy may write, however narrow this one is.
	everWritable []string

	hidesFiles      bool
	hasWildcards    bool // in some exception
	workdirDiverted bool // a link has appeared in a fixed workdir's path
	warnings        []string
}

// usualGrants is room for those of a preset.
const usualGrants = 48

func newModel(p *policies.Policy, host Host) model {
	return model{
		host:       host,
		workdir:    Resolve(host.Workdir),
		filesystem: p.Filesystem,
		grants:     make(map[string]grant, usualGrants),
	}
}

func (m *model) warn(format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
}

// nearest returns the innermost grant that covers p, and the path that it is for.
func (m *model) nearest(p string) (string, grant) {
	for at := p; at != ""; at = parent(at) {
		g, granted := m.grants[at]
		if granted && (g.dir || at == p) {
			return at, g
		}
	}
	return "", grant{}
}

func (m *model) levelAt(p string) Level {
	_, g := m.nearest(p)
	return g.level
}

// reaches reports whether anything at or beneath p has the level. It ignores
// letter case, as the exceptions that start at p do.
func (m *model) reaches(p string, level Level) bool {
	for top, g := range m.grants {
		if g.level >= level && withinFold(top, p) {
			return true
		}
	}
	return m.levelAt(p) >= level
}

// steerable reports whether a tool could have made a link on the way.
func (m *model) steerable(found resolution) bool {
	return slices.ContainsFunc(found.links, func(link string) bool {
		return m.levelAt(parent(link)) == Writable
	})
}

// noteDiversion looks at the very resolution that a rule is built on. A check
// before or after would miss a link that another run swaps in and out.
func (m *model) noteDiversion(found resolution) {
	for _, link := range found.links {
		if m.host.FixedWorkdir && paths.Within(m.host.Workdir, link) {
			m.workdirDiverted = true
		}
	}
}

// Exposes reports whether a tool could have chosen what a path holds, by writing
// the file or any link or directory on the way to it. The workdir counts even
// when it is read-only, as a repository is no more trusted.
func (r *Rules) Exposes(p string) bool {
	for _, step := range paths.Steps(p) {
		if paths.Within(step, r.workdir) {
			return true
		}
		for _, tree := range r.everWritable {
			if r.exposesIn(tree, step) {
				return true
			}
		}
	}
	return false
}

func (m *model) exposesIn(tree, p string) bool {
	if !paths.Within(p, tree) {
		return false
	}
	if !m.grantsOwnEntriesOnly(tree) {
		return true
	}
	// Such a grant covers only what tools made, and no tool made the caller's home.
	home := Resolve(m.host.Home)
	inHome := paths.Within(p, home) && home != tree
	return !inHome && !paths.Within(home, p)
}
