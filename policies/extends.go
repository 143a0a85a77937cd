package policies

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// extension is one item of extends.
type extension struct {
	path string // absolute
	at   position
	// rules is that of the Source which names it.
	rules func(path string) (string, error)
}

func (l *layer) readExtends(v value) {
	for _, item := range v.list() {
		name := item.text()
		if _, _, isPreset := presetText(name); isPreset {
			item.fail(fmt.Sprintf("%.80q is a preset, and extends takes files", name), `list it under presets, or write "./" before a file's name`)
			continue
		}
		home, _ := os.UserHomeDir()
		dir, _ := filepath.Abs(filepath.Dir(v.d.file))
		path := Path{Text: name}.Expand(dir, home)
		switch {
		case name == "":
		case path == "" || strings.Contains(name, "${"):
			item.fail(fmt.Sprintf("%.80q is not a path from this file's directory, from / or from ~", name), "")
		default:
			l.extends = append(l.extends, extension{path, item.at, v.d.rules})
		}
	}
}

func (e extension) read() (*layer, Problems) {
	// A tool may have written a policy that an editor shows, and an error would quote the file.
	if ending := strings.ToLower(filepath.Ext(e.path)); e.rules != nil && ending != ".yaml" && ending != ".yml" {
		return &layer{}, Problems{e.at.problem(fmt.Sprintf("%q is not opened here, as its name does not end in .yaml", e.path), "")}
	}
	text, err := readRegular(e.path, maxFileBytes, 0)
	if err != nil {
		return &layer{}, Problems{e.at.problem("cannot read the policy that this extends: "+err.Error(), "a path is taken from this file's directory")}
	}
	l, problems := Source{Name: e.path, Text: append([]byte{}, text...), Rules: e.rules}.read()
	l.extended = []string{e.path}
	return l, problems
}

// withExtended puts the files that each layer extends before it, so that its own variables
// win. A file is taken once, however often it is named.
func withExtended(layers []*layer) (all []*layer, problems Problems) {
	if !slices.ContainsFunc(layers, func(l *layer) bool { return l.extends != nil }) {
		return layers, nil
	}
	taken := map[string]bool{}
	var add func(l *layer, chain []string)
	add = func(l *layer, chain []string) {
		own := realPath(l.file)
		if l.file != "" && taken[own] {
			return
		}
		taken[own] = true
		chain = append(slices.Clip(chain), own)
		for _, e := range l.extends {
			target := realPath(e.path)
			switch start := slices.Index(chain, target); {
			case start >= 0:
				problems = append(problems, e.at.problem("extends goes round in a cycle: "+strings.Join(chain[start:], " extends ")+" extends "+target, ""))
			case taken[target]:
			case len(taken) > maxSources:
				problems = append(problems, e.at.problem(fmt.Sprintf("the policy is made of more than %d files", maxSources), ""))
				return
			default:
				base, errs := e.read()
				problems = append(problems, errs...)
				add(base, chain)
				taken[target] = true // even if it could not be read
			}
		}
		all = append(all, l)
	}
	for _, l := range layers {
		add(l, nil)
	}
	// The last file that was named is still the policy's own, even if an earlier one extends it.
	for _, l := range layers {
		if l.file != "" {
			all[len(all)-1].namedLast = l.file
		}
	}
	return all, problems
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

// Extended returns the files that extends has taken in.
func (p *Policy) Extended() []string { return p.extended }
