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
	allowed             map[string]grant // files and whole trees, as of the start
	later               []laterProgram
	shells, loaders     []string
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
	p := &r.programs
	p.restricted, p.noShell, p.allowed = policy.Restricted, policy.NoShell, map[string]grant{}
	if !r.LimitsExec() {
		return nil
	}
	for name := range strings.FieldsSeq(loaderPaths) {
		if found := resolve(name); found.err == nil {
			p.loaders = append(p.loaders, found.path)
		}
	}
	if p.noShell {
		p.shells = append(strings.Fields(argv.Shells), path.Base(Resolve("/bin/sh")))
	}
	for _, entry := range policy.Allow {
		if err := r.allowProgram(entry); err != nil {
			return fmt.Errorf("%s: %q: %w", entry.Source, entry.Text, err)
		}
	}
	return nil
}

func (r *Rules) allowProgram(entry policies.Path) error {
	p := &r.programs
	written := r.expand(entry)
	if written == "" {
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %q allows nothing, as there is no home directory", entry.Source, entry.Text))
		return nil
	}
	base, rest := split(written)
	found := resolve(base)
	if top, g := r.nearest(found.path); g.level == writable && r.excepted(found.path, readOnly) == nil {
		if rest == "" && found.dir {
			rest = "**"
		}
		pattern, err := glob.Compile(path.Join(glob.Escape(found.path), rest), '/')
		p.later = append(p.later, laterProgram{pattern, top, entry.Source})
		return err
	}
	// A tool could point such a link at any program for its next call.
	steered := func(to resolution) bool {
		if !r.steerable(to) {
			return false
		}
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %q allows nothing through a link that a tool could change; list %q",
			entry.Source, entry.Text, to.path))
		return true
	}
	if steered(found) {
		return nil
	}
	names := []string{""}
	if rest != "" && rest != "**" {
		var err error
		if names, err = doublestar.Glob(os.DirFS(found.path), rest, doublestar.WithFilesOnly()); err != nil {
			return err
		}
	}
	for _, name := range names {
		if file := resolve(path.Join(found.path, name)); file.err == nil && !steered(file) {
			p.allowed[file.path] = grant{level: readable, dir: file.dir, source: entry.Source}
		}
	}
	return nil
}

func (p *programs) decide(file, readRule string) Decision {
	switch {
	case slices.Contains(p.loaders, file):
		return Decision{Rule: "exec", cause: loader}
	case slices.Contains(p.shells, path.Base(file)):
		return Decision{Rule: "exec.shell", cause: shell}
	case !p.restricted:
		return Decision{Allowed: true, Rule: readRule}
	}
	for at := file; at != ""; at = parent(at) {
		if g, ok := p.allowed[at]; ok {
			return Decision{Allowed: true, Rule: g.source}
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
	return paths
}
