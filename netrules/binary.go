package netrules

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// binary is one item of an entry's binaries.
type binary struct {
	source      policies.Path
	listed      string         // expanded
	resolved    string         // with symlinks followed; empty for a glob
	patterns    []glob.Pattern // of a glob: as listed, and with its directory resolved
	absent      bool           // when the rules were compiled
	interpreter string         // if it is a script
}

func compileBinary(p policies.Path, workdir, home string) (binary, error) {
	b := binary{source: p, listed: p.Text}
	isGlob := strings.Contains(p.Text, "*")
	if isGlob {
		// A workdir called "[a-z]*" must not widen the pattern.
		workdir = glob.Escape(workdir)
		home = glob.Escape(home)
	}
	if p.Anchored() {
		b.listed = p.Expand(workdir, home)
		if !filepath.IsAbs(b.listed) {
			return b, fmt.Errorf("binary %q starts at a directory that is not known", p.Text)
		}
	}
	switch {
	case isGlob:
		b.addPattern(b.listed)
		if dir, rest := glob.CutDir(b.listed); filepath.IsAbs(dir) {
			if resolved := filepath.Join(glob.Escape(resolve(dir)), rest); resolved != b.listed {
				b.addPattern(resolved)
			}
		}
	case p.Anchored():
		b.resolved = resolve(b.listed)
		info, err := os.Stat(b.resolved)
		b.absent = err != nil
		if !b.absent && info.Mode().IsRegular() {
			b.interpreter = interpreterOf(b.resolved)
		}
	}
	return b, nil
}

// addPattern skips a malformed glob, which drew a warning when it was loaded.
func (b *binary) addPattern(text string) {
	if pattern, err := glob.Compile(text, '/'); err == nil {
		b.patterns = append(b.patterns, pattern)
	}
}

// resolve follows symlinks, dangling ones too, so that a program built during
// the run is still found under the name that the kernel will report.
func resolve(path string) string {
	path = filepath.Clean(path)
	if !filepath.IsAbs(path) {
		return path
	}
	return fsrules.Resolve(path)
}

// interpreterOf returns the program that a script's "#!" line starts, or "".
// It only words warnings, and grants nothing.
func interpreterOf(script string) string {
	// The file may have become a FIFO since it was examined.
	f, err := os.OpenFile(script, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	var head [argv.ScriptHeadBytes]byte
	n, _ := f.Read(head[:])
	words := strings.Fields(strings.Join(argv.Shebang(head[:n]), " "))
	if len(words) == 0 {
		return ""
	}
	if filepath.Base(words[0]) != "env" {
		return resolve(words[0])
	}
	name := commandOfEnv(words)
	program, err := exec.LookPath(name)
	if err != nil {
		return name
	}
	return resolve(program)
}

// commandOfEnv returns the program that an env command line starts, or env
// itself if it names none.
func commandOfEnv(words []string) string {
	for _, word := range words[1:] {
		if !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return word
		}
	}
	return words[0]
}

func (b *binary) matches(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	if b.resolved != "" {
		return path == b.resolved || path == b.listed
	}
	return slices.ContainsFunc(b.patterns, func(p glob.Pattern) bool { return p.Match(path) })
}

// describe gives the listed path and whatever explains its not matching.
func (b *binary) describe() string {
	var notes []string
	if b.resolved != "" && b.resolved != b.listed {
		notes = append(notes, fmt.Sprintf("resolved to %q", b.resolved))
	}
	if b.interpreter != "" {
		notes = append(notes, fmt.Sprintf("a script, which runs as %q", b.interpreter))
	}
	if b.absent {
		notes = append(notes, "absent at start, so not followed if it is now a symlink")
	}
	if len(notes) == 0 {
		return fmt.Sprintf("%q", b.listed)
	}
	return fmt.Sprintf("%q (%s)", b.listed, strings.Join(notes, "; "))
}

func (e *entry) lists(path string) bool {
	for i := range e.binaries {
		if e.binaries[i].matches(path) {
			return true
		}
	}
	return false
}

// admits reports whether the entry lists the caller or one of its ancestors. A
// caller that could not be identified is refused whoever started it.
func (e *entry) admits(c Connection) bool {
	ancestors := c.Ancestors[:min(len(c.Ancestors), maxAncestors)]
	return filepath.IsAbs(c.Binary) && (e.lists(c.Binary) || slices.ContainsFunc(ancestors, e.lists))
}

// linksOutOf reports whether the binary is listed inside dir, but is a link to
// a program outside it.
func (b *binary) linksOutOf(dir string) bool {
	if dir == "" || b.absent || b.resolved == "" {
		return false
	}
	return strings.HasPrefix(b.listed, dir+"/") && !strings.HasPrefix(b.resolved, resolve(dir)+"/")
}

func (e *entry) binaryWarnings(workdir string) []string {
	var warnings []string
	for _, b := range e.binaries {
		switch {
		case b.interpreter != "" && !e.lists(b.interpreter):
			warnings = append(warnings, fmt.Sprintf(
				"%s: binary %q is a script, so listing it grants nothing; list its interpreter %q, which admits every script that it runs",
				b.source.Source, b.listed, b.interpreter))
		case b.interpreter == "" && b.linksOutOf(workdir):
			// A virtual environment's python is the usual case.
			warnings = append(warnings, fmt.Sprintf(
				"%s: binary %q resolves to %q, so that program has the grant however it is started",
				b.source.Source, b.listed, b.resolved))
		}
	}
	return warnings
}
