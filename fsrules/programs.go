package fsrules

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// The kernel opens a program's loader with the right to execute.
const loaderPaths = "/lib64/ld-linux-x86-64.so.2 /lib/ld-linux-aarch64.so.1 /lib/ld-musl-x86_64.so.1 /lib/ld-musl-aarch64.so.1"

// programs is the policy's exec section.
type programs struct {
	restricted, noShell bool
	allowed             map[string]string // files and whole trees as of the start, with the rule for each
	later               []laterProgram
	shells, loaders     []string
	standIn             standIn
}

// laterProgram allows files in a writable tree, which may not exist yet.
type laterProgram struct {
	pattern glob.Pattern
	// tree is where the kernel grants execution. Landlock goes by inode, so a
	// grant further down would be lost when a build removes its directory.
	tree   string
	source string
}

// LimitsExec reports whether fewer programs may run than may be read. Landlock
// alone does not hold that line, since the loader and memfds also run programs.
func (r *Rules) LimitsExec() bool { return r.programs.restricted || r.programs.noShell }

func (r *Rules) compilePrograms(policy policies.Exec) error {
	r.programs = programs{restricted: policy.Restricted, noShell: policy.NoShell, allowed: map[string]string{}}
	if !r.LimitsExec() {
		return nil
	}
	for name := range strings.FieldsSeq(loaderPaths) {
		found := resolve(name)
		if found.err == nil {
			r.programs.loaders = append(r.programs.loaders, found.path)
		}
	}
	if policy.NoShell {
		r.programs.shells = append(strings.Fields(argv.Shells), path.Base(Resolve("/bin/sh")))
	}
	for _, entry := range policy.Allow {
		if err := r.allowProgram(entry); err != nil {
			return fmt.Errorf("%s: %q: %w", entry.Source, entry.Text, err)
		}
	}
	return nil
}

// placedProgram is what one item of exec.allow names on this host.
type placedProgram struct {
	base resolution // the glob's literal start
	rest string
	// writableTree is the grant around base, if a tool can change what is there.
	writableTree string
	// files are the matches elsewhere, which are settled at the start.
	files []resolution
	// steered are where links lead that a tool could point at any program for
	// its next call. They allow nothing.
	steered     []string
	baseSteered bool
}

func (m *model) placeProgram(allowed string) (placedProgram, error) {
	base, rest := splitGlob(allowed)
	placed := placedProgram{base: resolve(base), rest: rest}
	top, g := m.nearest(placed.base.path)
	if g.level == Writable && m.excepted(placed.base.path, readOnly) == nil {
		placed.writableTree = top
		return placed, nil
	}
	if m.steerable(placed.base) {
		placed.baseSteered = true
		placed.steered = []string{placed.base.path}
		return placed, nil
	}
	names, err := matchesIn(placed.base.path, rest)
	for _, name := range names {
		file := resolve(path.Join(placed.base.path, name))
		switch {
		case file.err != nil:
		case m.steerable(file):
			placed.steered = append(placed.steered, file.path)
		default:
			placed.files = append(placed.files, file)
		}
	}
	return placed, err
}

// matchesIn lists what a glob names in base. "." stands for all of it.
func matchesIn(base, rest string) ([]string, error) {
	if rest == "" || rest == "**" {
		return []string{"."}, nil
	}
	return doublestar.Glob(os.DirFS(base), rest, doublestar.WithFilesOnly())
}

func (r *Rules) allowProgram(entry policies.Path) error {
	allowed := r.expandGlob(entry)
	if allowed == "" {
		r.warn("%s: %q allows nothing, as there is no home directory", entry.Source, entry.Text)
		return nil
	}
	placed, err := r.placeProgram(allowed)
	if err != nil {
		return err
	}
	for _, target := range placed.steered {
		r.warn("%s: %q allows nothing through a link that a tool could change; list %q", entry.Source, entry.Text, target)
	}
	for _, file := range placed.files {
		r.programs.allowed[file.path] = entry.Source
	}
	if placed.writableTree == "" {
		return nil
	}
	return r.programs.allowLater(placed, entry.Source)
}

func (p *programs) allowLater(placed placedProgram, source string) error {
	rest := placed.rest
	if rest == "" && placed.base.dir {
		rest = "**"
	}
	matcher, err := glob.Compile(path.Join(glob.Escape(placed.base.path), rest), '/')
	if err != nil {
		return err
	}
	p.later = append(p.later, laterProgram{pattern: matcher, tree: placed.writableTree, source: source})
	return nil
}

func (p *programs) decide(file, readRule string) Decision {
	file = p.standIn.original(file)
	switch {
	case slices.Contains(p.loaders, file):
		return Decision{Rule: "exec", cause: loader}
	case slices.Contains(p.shells, path.Base(file)):
		return Decision{Rule: "exec.shell", cause: shell}
	case !p.restricted:
		return Decision{Allowed: true, Rule: readRule}
	}
	for at := file; at != ""; at = parent(at) {
		if source, listed := p.allowed[at]; listed {
			return Decision{Allowed: true, Rule: source}
		}
	}
	for _, later := range p.later {
		if later.pattern.Match(file) {
			return Decision{Allowed: true, Rule: later.source}
		}
	}
	return Decision{Rule: "exec.allow", cause: unlistedProgram}
}

// executable lists where the kernel must grant execution under exec.allow.
func (p *programs) executable() []string {
	paths := slices.Clone(p.loaders)
	for file := range p.allowed {
		if !slices.Contains(p.shells, path.Base(file)) {
			paths = append(paths, file)
		}
	}
	for _, later := range p.later {
		paths = append(paths, later.tree)
	}
	return p.standIn.executable(paths)
}
