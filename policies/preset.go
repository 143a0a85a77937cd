package policies

import (
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	defaultPreset = "strict"
	offlinePreset = "no-network"
)

//go:embed presets/*.yaml
var presets embed.FS

func presetNames() []string {
	files, _ := presets.ReadDir("presets") // embedded, so it exists
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = strings.TrimSuffix(f.Name(), ".yaml")
	}
	return names
}

// presetText returns the preset that a reference, NAME or NAME:KEY=VALUE,..., names.
func presetText(reference string) (name string, data []byte, ok bool) {
	name, _, _ = strings.Cut(reference, ":")
	data, err := presets.ReadFile("presets/" + name + ".yaml")
	return name, data, err == nil && !strings.Contains(name, "/")
}

// Preset describes a built-in policy.
type Preset struct {
	Name        string      `json:"name" yaml:"name"`
	Kind        string      `json:"kind" yaml:"kind"` // base, profile, source, toolchain, protection or agent
	Description string      `json:"description" yaml:"description"`
	Parameters  []Parameter `json:"parameters" yaml:"parameters"`
	Text        string      `json:"text" yaml:"-"` // its file, with the blanks unfilled
}

// Presets describes the named presets, or all of them by kind.
func Presets(names ...string) ([]Preset, error) {
	if len(names) == 0 {
		names = presetNames()
	}
	var all []Preset
	for _, name := range names {
		_, data, ok := presetText(name)
		if !ok {
			return nil, unknownPreset(name)
		}
		file := struct{ Preset Preset }{Preset{Text: string(data), Parameters: []Parameter{}}}
		if err := yaml.Unmarshal(data, &file); err != nil {
			return nil, fmt.Errorf("read preset %s: %w", name, err)
		}
		all = append(all, file.Preset)
	}
	slices.SortStableFunc(all, func(a, b Preset) int { return cmp.Compare(a.Kind, b.Kind) })
	return all, nil
}

func unknownPreset(reference string) Problems {
	name, _, _ := strings.Cut(reference, ":")
	return Problems{{Message: fmt.Sprintf("there is no preset called %.80q", name), Hint: suggest(name, presetNames())}}
}

// checkOffline keeps the promise in no-network's name. Grants add up, so
// without this it would mean nothing beside a policy that lists a host.
func checkOffline(layers []*layer) (problems Problems) {
	if !slices.ContainsFunc(layers, func(l *layer) bool { return l.reference != "" && l.at.file == offlinePreset }) {
		return nil
	}
	for _, l := range layers {
		if len(l.Network)+len(l.Sockets.Listen)+len(l.Sockets.Unix) > 0 {
			problems = append(problems, l.at.problem("this grants network_policies or sockets, which the no-network preset forbids", "use strict in its place"))
		}
	}
	return problems
}

// keyIndex returns where a map's key is in its content, or -1.
func keyIndex(n *yaml.Node, key string) int {
	for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func childOf(n *yaml.Node, key string) *yaml.Node {
	if i := keyIndex(n, key); i >= 0 {
		return n.Content[i+1]
	}
	return nil
}

func removeKey(n *yaml.Node, key string) *yaml.Node {
	child := childOf(n, key)
	if i := keyIndex(n, key); i >= 0 {
		n.Content = slices.Delete(n.Content, i, i+2)
	}
	return child
}

func (l *layer) readPresets(v value) {
	l.presets = collect(v, func(item value) string {
		reference := item.text()
		if name, _, ok := presetText(reference); !ok && reference != "" {
			item.fail(fmt.Sprintf("there is no preset called %.80q", name), suggest(name, presetNames()))
			return ""
		}
		return reference
	})
}

// Toolchains maps the name of each toolchain preset to the paths that it would
// grant for reading on this host.
func Toolchains() map[string][]Path {
	all := map[string][]Path{}
	for _, name := range [...]string{"go", "java", "node", "python", "ruby", "rust", "user-tools"} {
		l, _ := readSource(name)
		all[name] = l.Filesystem.ReadOnly
	}
	return all
}
