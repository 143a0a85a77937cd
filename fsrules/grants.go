package fsrules

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// listedPath is one item of filesystem_policy, and where it leads.
type listedPath struct {
	resolution
	entry    policies.Path
	expanded string
	level    Level
}

// addGrants places the items of filesystem_policy. It places all that it can,
// even if it returns a reason why no run may start.
func (m *model) addGrants(p *policies.Policy) error {
	listed := m.resolveListed()
	listed, errMissing := m.dropMissing(listed, p.Landlock.HardRequirement)

	// A link in a writable tree may have been planted by an earlier call, to
	// steer a grant. So those come last, and must gain nothing.
	var throughLinks []listedPath
	for _, l := range listed {
		if leadsThroughWritable(l, listed) {
			throughLinks = append(throughLinks, l)
		} else {
			m.addGrant(l)
		}
	}
	m.markTmp()
	errSteered := m.addGrantsThroughLinks(throughLinks)
	m.settleNested(listed)

	var errRoot error
	if root := m.grants["/"]; root.level == Writable {
		errRoot = fmt.Errorf("%s: the root directory cannot be writable", root.source)
	}
	return cmp.Or(errMissing, errSteered, errRoot)
}

func (m *model) resolveListed() []listedPath {
	listed := m.resolveEach(m.filesystem.ReadWrite, Writable)
	if m.filesystem.IncludeWorkdir {
		workdir := policies.Path{Text: "${workdir}", Source: WorkdirSource}
		listed = append(listed, m.resolveEach([]policies.Path{workdir}, Writable)...)
	}
	for _, l := range listed {
		m.everWritable = append(m.everWritable, l.path)
	}
	listed = append(listed, m.resolveEach(m.filesystem.ReadOnly, Readable)...)

	// For anyone but root, file permissions already draw that line.
	publicLevel := Readable
	if m.host.Root {
		publicLevel = Public
	}
	return append(listed, m.resolveEach(m.filesystem.ReadPublic, publicLevel)...)
}

func (m *model) resolveEach(entries []policies.Path, level Level) []listedPath {
	var listed []listedPath
	for _, entry := range entries {
		expanded := entry.Expand(m.host.Workdir, m.host.Home)
		if namesCaller(expanded) {
			continue
		}
		found := resolve(expanded)
		m.noteDiversion(found)
		if m.forAnyHost && found.path != "" {
			found.err = nil
			found.dir = true
		}
		listed = append(listed, listedPath{resolution: found, entry: entry, expanded: expanded, level: level})
	}
	return listed
}

// namesCaller reports whether a path means something else to each process. We
// would resolve it to the supervisor's; the broker gives each tool its own.
func namesCaller(p string) bool {
	for _, own := range [...]string{"/proc/self", "/proc/thread-self", "/proc/net", "/proc/mounts", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"} {
		if paths.Within(p, own) {
			return true
		}
	}
	return false
}

// dropMissing drops a preset's paths that this host lacks, and under hard_requirement refuses the others.
func (m *model) dropMissing(listed []listedPath, hardRequirement bool) ([]listedPath, error) {
	listed = slices.DeleteFunc(listed, func(l listedPath) bool { return l.err != nil && l.entry.Optional })
	var problems []error
	anyExists := false
	for _, l := range listed {
		switch {
		case l.err == nil:
			anyExists = true
		case hardRequirement:
			problems = append(problems, fmt.Errorf("%s: %q: %w, and the policy says hard_requirement", l.entry.Source, l.entry.Text, l.err))
		}
	}
	if !anyExists && problems == nil {
		return listed, errors.New("filesystem_policy grants no path that exists, so no program could start")
	}
	return listed, errors.Join(problems...)
}

// grantsSomething reports whether the path exists, or is for the tool to make.
func (l listedPath) grantsSomething() bool {
	return l.err == nil || l.level == Writable && l.lacksOnlyLastName()
}

func (l listedPath) lacksOnlyLastName() bool {
	return errors.Is(l.err, fs.ErrNotExist) && l.path != "" && typeAt(parent(l.path)) == unix.S_IFDIR
}

// grantOf takes a path that does not exist yet for a directory.
func (l listedPath) grantOf(level Level) grant {
	return grant{level: level, dir: l.dir || l.err != nil, source: l.entry.Source, text: l.entry.Text}
}

func leadsThroughWritable(l listedPath, all []listedPath) bool {
	for _, link := range l.links {
		for _, tree := range all {
			if tree.err == nil && tree.level == Writable && paths.Within(parent(link), tree.path) {
				return true
			}
		}
	}
	return false
}

func (m *model) addGrant(l listedPath) {
	if !l.grantsSomething() || l.level <= m.grants[l.path].level {
		return
	}
	m.grants[l.path] = m.placedGrant(l)
}

func (m *model) placedGrant(l listedPath) grant {
	g := l.grantOf(l.level)
	// Editors replace a file by renaming over it, and builds remove their output
	// directory. A device, or the project itself, must stay where it is.
	if l.level == Writable && !paths.Within(m.workdir, l.path) {
		g.replaceable = g.dir || typeAt(l.path) == unix.S_IFREG
	}
	return g
}

// addGrantsThroughLinks returns an error for the first grant that gains anything.
func (m *model) addGrantsThroughLinks(listed []listedPath) error {
	var first error
	for _, l := range listed {
		gains := l.grantsSomething() && m.covering(l.path).level < l.level
		if gains && first == nil {
			first = fmt.Errorf("%s: %q leads to %q through a link that a tool could have made; name the real path", l.entry.Source, l.expanded, l.path)
		}
		m.addGrant(l)
	}
	return first
}

// settleNested says what a read grant means inside another grant.
func (m *model) settleNested(listed []listedPath) {
	// Outer paths go first, as each is settled by the grant above it.
	slices.SortStableFunc(listed, func(a, b listedPath) int { return len(a.path) - len(b.path) })
	for _, l := range listed {
		if l.level == Writable || m.grants[l.path].level == Writable {
			continue
		}
		_, above := m.nearest(path.Dir(l.path))
		switch {
		case above.ownEntriesOnly && m.covering(l.path).foreign:
			// It is another program's, so there is nothing to take back.
		case above.level == Writable && (l.err == nil || errors.Is(l.err, fs.ErrNotExist)):
			// Read-only inside writable holds even before the path exists.
			m.grants[l.path] = l.grantOf(Readable)
			m.pin(l.entry.Source, l.resolution)
		case above.level == Readable && !above.ownEntriesOnly && m.grants[l.path].level == Public:
			delete(m.grants, l.path)
		}
	}
}
