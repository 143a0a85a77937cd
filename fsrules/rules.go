// Package fsrules turns a policy's file rules into a Landlock ruleset, and
// decides single file operations by the same rules.
//
// The ruleset is never wider than the policy. Where Landlock cannot express a
// rule it grants less, and the Decision tells the broker to supply the rest.
// The exceptions are hidden files and shells; see Rules.Sealed and Rules.LimitsExec.
//
// Paths given to the decision functions must be absolute and free of symlinks.
// Whether a path exists, and its size and times, are not hidden.
package fsrules

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// Host is what a policy is compiled against.
type Host struct {
	Workdir, Home string
	ABI           int  // Landlock's
	Root          bool // the tool runs as uid 0
	FixedWorkdir  bool // Workdir had no links in it when it was approved

	Readable []string   // further files that the run needs, such as a CA bundle
	Private  []string   // the sandbox's own directories
	Guarded  []string   // never writable, whatever the policy says
	Secret   []string   // nor readable
	State    string     // out of reach, apart from Private
	Tmp      TmpEntries // nil if the workdir has no entries in /tmp, and can make none
}

type level uint8

const (
	none   level = iota
	public       // readable if everyone may read it
	readable
	writable
)

// grant gives a level to a file, or to a tree down to the next grant in it.
type grant struct {
	level  level
	dir    bool
	source string
	// tmp means that it covers only the workdir's own entries. See covering.
	tmp bool
	// replaceable means that it covers the name too, which the tool may then
	// remove and make anew, whatever the directory above allows.
	replaceable bool
}

// Rules is a compiled policy. It is safe for concurrent use.
type Rules struct {
	host       Host
	grants     map[string]grant
	workdir    string // the host's, resolved
	exceptions []exception
	lifts      []exception // protect.except
	named      namedPlaces
	programs   programs
	kernel     map[string]uint64 // Landlock rights by path
	ruleInodes map[string]inode  // what those paths led to when the ruleset was built
	sealed     bool
	wildcards  bool // some exception has one
	diverted   bool // a link has appeared in a fixed workdir's path
	mayTrace   bool // syscalls.allow has ptrace
	warnings   []string
}

// The sources of rules that no line of a policy spells out.
const (
	ownSource    = "sandboxd"
	secretSource = "credentials"
)

// Compile resolves the policy's paths on this host and plans the ruleset.
func Compile(p *policies.Policy, host Host) (*Rules, error) {
	r := &Rules{host: host, grants: make(map[string]grant, 48), kernel: make(map[string]uint64, 48)}
	r.workdir = Resolve(host.Workdir)
	r.mayTrace = slices.Contains(p.Syscalls.Allow, "ptrace")
	listed, err := r.resolveGrants(p)
	if err != nil {
		return nil, err
	}
	if err := r.addGrants(listed, p.Filesystem); err != nil {
		return nil, err
	}
	r.addBaseline()
	if err := r.addExceptions(p.Protect); err != nil {
		return nil, err
	}
	if r.diverted {
		return nil, fmt.Errorf("the workdir %q now leads through a link, which a tool could have made", host.Workdir)
	}
	if err := r.compilePrograms(p.Exec); err != nil {
		return nil, err
	}
	r.narrow(p.Within)
	r.planKernel()
	if gap := r.ioctlGap(); gap != "" {
		if p.Landlock.HardRequirement {
			return nil, errors.New(gap + ", and the policy says hard_requirement")
		}
		r.warnings = append(r.warnings, gap)
	}
	return r, nil
}

// narrow takes from the policy's writable trees what a named tool does not declare.
func (r *Rules) narrow(tool *policies.Tool) {
	if tool == nil || tool.Can(policies.FilesystemWrite) {
		return
	}
	for p, g := range r.grants {
		switch {
		case g.level != writable || g.source == ownSource:
		case tool.Can(policies.FilesystemRead):
			g.level = readable
			r.grants[p] = g
		default:
			delete(r.grants, p)
		}
	}
	r.addDevices() // they may have been covered by a tree that is now gone
}

// Warnings says which parts of the policy were skipped.
func (r *Rules) Warnings() []string { return r.warnings }

// Sealed reports whether the kernel can read files that the policy hides,
// which it must if programs beside them are to run. No open may then be left
// to the kernel.
func (r *Rules) Sealed() bool { return r.sealed }

type listedPath struct {
	resolution
	level           level
	source, written string
}

func (r *Rules) resolveGrants(p *policies.Policy) ([]listedPath, error) {
	var listed []listedPath
	var problems []error
	opened := 0
	add := func(paths []policies.Path, level level) {
		for _, entry := range paths {
			written := entry.Expand(r.host.Workdir, r.host.Home)
			if namesCaller(written) {
				continue
			}
			found := resolve(written)
			r.noteDiversion(found)
			switch {
			case found.err == nil:
				opened++
			case entry.Optional:
				continue
			case p.Landlock.HardRequirement:
				problems = append(problems, fmt.Errorf("%s: %q: %w, and the policy says hard_requirement", entry.Source, entry.Text, found.err))
			case level == writable && mayBeMade(found):
			default:
				r.warnings = append(r.warnings, fmt.Sprintf("%s: %q grants nothing: %v", entry.Source, entry.Text, found.err))
			}
			listed = append(listed, listedPath{found, level, entry.Source, written})
		}
	}
	add(p.Filesystem.ReadWrite, writable)
	if p.Filesystem.IncludeWorkdir {
		add([]policies.Path{{Text: r.host.Workdir, Source: "include_workdir"}}, writable)
	}
	add(p.Filesystem.ReadOnly, readable)
	if r.host.Root {
		add(p.Filesystem.ReadPublic, public)
	} else {
		add(p.Filesystem.ReadPublic, readable)
	}
	if opened == 0 && problems == nil {
		return nil, errors.New("filesystem_policy grants no path that exists, so no program could start")
	}
	return listed, errors.Join(problems...)
}

// mayBeMade reports whether a path lacks only its last name.
func mayBeMade(found resolution) bool {
	return errors.Is(found.err, fs.ErrNotExist) && found.path != "" && typeAt(parent(found.path)) == unix.S_IFDIR
}

// noteDiversion looks at the very resolution that a rule is built on. A check
// before or after would miss a link that another run swaps in and out.
func (r *Rules) noteDiversion(found resolution) {
	for _, link := range found.links {
		r.diverted = r.diverted || r.host.FixedWorkdir && paths.Within(r.host.Workdir, link)
	}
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

// grantsSomething reports whether the path exists, or is for the tool to make.
func (l listedPath) grantsSomething() bool {
	return l.err == nil || l.level == writable && mayBeMade(l.resolution)
}

func (r *Rules) addGrant(l listedPath) {
	if !l.grantsSomething() || l.level <= r.grants[l.path].level {
		return
	}
	g := grant{level: l.level, dir: l.dir || l.err != nil, source: l.source}
	// Editors replace a file by renaming over it, and builds remove their output
	// directory. A device, or the project itself, must stay where it is.
	if l.level == writable && !paths.Within(r.workdir, l.path) {
		g.replaceable = g.dir || typeAt(l.path) == unix.S_IFREG
	}
	r.grants[l.path] = g
}

func (r *Rules) addGrants(listed []listedPath, filesystem policies.Filesystem) error {
	mayBeWritten := func(link string) bool {
		return slices.ContainsFunc(listed, func(l listedPath) bool {
			return l.err == nil && l.level == writable && paths.Within(path.Dir(link), l.path)
		})
	}
	// A link in a writable tree may have been planted by an earlier call, to
	// steer this grant. It is followed only where that gains nothing.
	var steerable []listedPath
	for _, l := range listed {
		if slices.ContainsFunc(l.links, mayBeWritten) {
			steerable = append(steerable, l)
		} else {
			r.addGrant(l)
		}
	}
	if !filesystem.SharedTmp {
		r.markTmp(filesystem.IncludeWorkdir)
	}
	for _, l := range steerable {
		if l.grantsSomething() && r.covering(l.path).level < l.level {
			return fmt.Errorf("%s: %q leads to %q through a link that a tool could have made; name the real path", l.source, l.written, l.path)
		}
		r.addGrant(l)
	}
	if g := r.grants["/"]; g.level == writable {
		return fmt.Errorf("%s: the root directory cannot be writable", g.source)
	}
	// Outer paths go first, as each is settled by the grant above it.
	slices.SortStableFunc(listed, func(a, b listedPath) int { return len(a.path) - len(b.path) })
	for _, l := range listed {
		_, above := r.nearest(path.Dir(l.path))
		switch {
		case l.level == writable || r.grants[l.path].level == writable:
		case above.tmp && r.covering(l.path).foreign:
			// It is another program's, so there is nothing to take back.
		case above.level == writable && (l.err == nil || errors.Is(l.err, fs.ErrNotExist)):
			// Read-only inside writable holds even before the path exists.
			r.grants[l.path] = grant{level: readable, dir: l.dir || l.err != nil, source: l.source}
			r.pin(l.source, l.resolution)
		case above.level == readable && !above.tmp && r.grants[l.path].level == public:
			delete(r.grants, l.path)
		}
	}
	return nil
}

// nearest returns the innermost grant that covers p.
func (r *Rules) nearest(p string) (string, grant) {
	for at := p; at != ""; at = parent(at) {
		if g, ok := r.grants[at]; ok && (g.dir || at == p) {
			return at, g
		}
	}
	return "", grant{}
}

// parent is path.Dir for clean absolute paths, and "" above the root.
func parent(p string) string {
	i := strings.LastIndexByte(p, '/')
	switch {
	case i < 0 || p == "/":
		return ""
	case i == 0:
		return "/"
	}
	return p[:i]
}
