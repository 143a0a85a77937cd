package advice

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// mark is one tree or name of a danger.
type mark struct {
	text, what string
	writeOnly  bool
}

func (m mark) appliesTo(write bool) bool { return write || !m.writeOnly }

// places knows which files on this host are sensitive. Its paths have their
// links resolved, as targets do.
type places struct {
	workdir, home string
	trees         []mark
	names         map[string]mark
	nameGlobs     []mark
	toolchains    []toolchain

	mu       sync.Mutex
	searched map[search]string
}

type toolchain struct{ dir, preset string }

func newPlaces(workdir, home string) *places {
	p := &places{workdir: workdir, home: home, names: map[string]mark{}, searched: map[search]string{}}
	for _, d := range dangers() {
		p.addDanger(d)
	}
	p.addLinkedSettings()
	p.addToolchains()
	return p
}

func (p *places) addDanger(d danger) {
	for tree := range strings.FieldsSeq(d.trees) {
		p.addTree(policies.Path{Text: tree}.Expand("", p.home), d)
	}
	for variable := range strings.FieldsSeq(d.variables) {
		for _, tree := range filepath.SplitList(os.Getenv(variable)) {
			p.addTree(tree, d)
		}
	}
	for name := range strings.FieldsSeq(d.names) {
		m := mark{name, d.what, d.writeOnly}
		if strings.Contains(name, "*") {
			p.nameGlobs = append(p.nameGlobs, m)
			continue
		}
		p.names[name] = m
		// Dotfiles are often links to a file with another name.
		p.addTree(policies.Path{Text: "~/" + name}.Expand("", p.home), d)
	}
}

func (p *places) addTree(path string, d danger) {
	if real := fsrules.Resolve(path); real != "" {
		p.trees = append(p.trees, mark{real, d.what, d.writeOnly})
	}
}

// addLinkedSettings follows the links that dotfile managers leave.
func (p *places) addLinkedSettings() {
	if p.home == "" {
		return
	}
	for _, dir := range []string{p.home, p.home + "/.config"} {
		entries, _ := os.ReadDir(dir) // what we cannot list, we cannot follow
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if entry.Type() == os.ModeSymlink && p.inSettings(path) {
				p.addTree(path, danger{what: settings, writeOnly: true})
			}
		}
	}
}

func (p *places) addToolchains() {
	for preset, dirs := range policies.Toolchains() {
		for _, dir := range dirs {
			real := fsrules.Resolve(dir.Expand("", p.home))
			// A variable such as CONDA_PREFIX can make a preset grant the home directory.
			if real == "" || paths.Within(p.home, real) {
				continue
			}
			p.toolchains = append(p.toolchains, toolchain{real, preset})
			p.addTree(real, danger{what: trusted, writeOnly: true})
		}
	}
	// The longest first, so that nested toolchains give the same answer in every run.
	slices.SortFunc(p.toolchains, func(a, b toolchain) int { return strings.Compare(b.dir+" "+b.preset, a.dir+" "+a.preset) })
}

// toolchainOf returns the preset that grants a path, or "".
func (p *places) toolchainOf(path string) string {
	for _, t := range p.toolchains {
		if paths.Within(path, t.dir) {
			return t.preset
		}
	}
	return ""
}

// known says what a path is by its name and place, or returns "" if those are harmless.
func (p *places) known(path string, write bool) string {
	if matchesAny(computeDevices, path) || !write && matchesAny(machineFigures, path) {
		return ""
	}
	for name := range strings.SplitSeq(path, "/") {
		if what := p.knownName(name, write); what != "" {
			return what
		}
	}
	for _, m := range p.trees {
		if m.appliesTo(write) && paths.Within(path, m.text) {
			return m.what
		}
	}
	if write && p.inSettings(path) {
		return settings
	}
	return ""
}

func (p *places) knownName(name string, write bool) string {
	if m, found := p.names[name]; found && m.appliesTo(write) {
		return m.what
	}
	for _, m := range p.nameGlobs {
		if matched, _ := filepath.Match(m.text, name); matched && m.appliesTo(write) {
			return m.what
		}
	}
	return ""
}

func matchesAny(globs, text string) bool {
	for pattern := range strings.FieldsSeq(globs) {
		if matched, _ := filepath.Match(pattern, text); matched {
			return true
		}
	}
	return false
}

// inSettings reports whether a path is in a hidden entry of anyone's home
// directory. No list could name every program that keeps something there.
func (p *places) inSettings(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if strings.HasPrefix(filepath.Base(path), ".") && p.isHome(filepath.Dir(path)) {
			return true
		}
	}
	return false
}

func (p *places) isHome(dir string) bool {
	return dir == p.home || dir == "/root" || filepath.Dir(dir) == "/home"
}

// unsafe says why a path must not be granted with all beneath it, or returns "".
func (p *places) unsafe(path string, write bool) string {
	if what := p.known(path, write); what != "" {
		return "it is " + what
	}
	switch {
	case path == "/":
		return "it is the root directory"
	case p.isHome(path) || path == "/home" || paths.Within(p.home, path):
		return "it is or holds a home directory, with its keys and start-up files"
	case path == "/tmp" || path == "/var/tmp":
		return "it holds the files of every other program"
	}
	// These count even while absent, since the grant outlives this moment.
	for _, m := range p.trees {
		if m.appliesTo(write) && paths.Within(m.text, path) {
			return "it takes in " + m.text + ", " + m.what
		}
	}
	return p.inspect(path, write)
}
