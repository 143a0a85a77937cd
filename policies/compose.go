package policies

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gopkg.in/yaml.v3"

	hostpaths "github.com/sandboxd/sandboxd/internal/base/paths"
)

// Compose returns one policy file that means what base, a file or a preset,
// would with the references added to its presets key. It keeps base's comments.
//
// Presets are written out, so that a reviewer sees the hosts and they no longer
// depend on who runs the policy. Those that grant files stay as names: only a
// preset may list a directory that some hosts lack without drawing a warning.
// So do those that protect files, as protect.except lifts only a preset's rules.
func Compose(base string, references ...string) ([]byte, error) {
	if len(references) >= maxSources {
		return nil, Problems{{Message: fmt.Sprintf("more than %d policies were given", maxSources)}}
	}
	data := []byte("version: 1\n")
	if _, _, ok := presetText(base); ok {
		references = append([]string{base}, references...)
	} else {
		var err error
		data, err = readFile(base)
		if err != nil {
			return nil, Problems{unreadable(base, err)}
		}
	}
	for _, reference := range references {
		if _, _, ok := presetText(reference); !ok {
			return nil, unknownPreset(reference)
		}
	}
	l, problems := read(base, data, "")
	c := composer{taken: slices.Clone(l.presets)}
	l.presets = union(l.presets, references...)
	policy, problems := examine(l, problems)
	if len(problems) > 0 {
		return nil, problems
	}
	// The hosts are about to become part of a file that the user trusts.
	if err := policy.Clients.Check(inProject); err != nil {
		return nil, err
	}
	text, err := c.compose(data, references, policy)
	if err != nil {
		return nil, fmt.Errorf("compose %s: %w", base, err)
	}
	// The sum can pass a limit that each part kept to.
	if _, problems := examine(read(filepath.Join(filepath.Dir(base), "the composed policy"), text, "")); len(problems) > 0 {
		return nil, problems
	}
	return text, nil
}

// inProject reports whether a file is reached through the current directory,
// where a repository or an earlier run could have put it.
func inProject(file string) bool {
	here, _ := syscall.Getwd() // unlike os.Getwd, it has no symlinks
	return here != "/" && slices.ContainsFunc(hostpaths.Steps(file), func(step string) bool { return step != here && hostpaths.Within(step, here) })
}

type composer struct {
	root      *yaml.Node
	own       *yaml.Node // the base's environment.set, as it was
	effective *yaml.Node // the merged policy, which settles values that clash
	taken     []string
}

func (c *composer) compose(base []byte, references []string, policy *Policy) ([]byte, error) {
	var document, effective yaml.Node
	stream := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(respellJSON(toUTF8(base)), "\r\n", "\n")))
	for len(document.Content) == 0 || isNull(document.Content[0]) {
		if err := stream.Decode(&document); err != nil {
			return nil, err
		}
	}
	merged, err := policy.YAML()
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(merged, &effective); err != nil {
		return nil, err
	}
	new(decoder).applyMergeKeys(&document) // the base has loaded, so this cannot fail
	// Aliases are written out, or adding to one list would add to all that share it.
	c.root = copyNode(document.Content[0])
	c.effective = effective.Content[0]
	c.own = childOf(childOf(copyNode(c.root), "environment"), "set")
	c.root.Style = 0
	document.Content[0] = c.root
	for _, reference := range references {
		c.add(reference)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// add takes in a preset, which is known to load.
func (c *composer) add(reference string) {
	if slices.Contains(c.taken, reference) {
		return
	}
	c.taken = append(c.taken, reference)
	name, data, _ := presetText(reference)
	d := &decoder{file: name, embedded: true}
	preset := d.parse(data)
	comment := preset.Content[0].HeadComment
	if name == offlinePreset || childOf(preset, "filesystem_policy") != nil || childOf(preset, "protect") != nil {
		c.name(reference)
		return
	}
	d.fillParameters(preset, reference)
	removeKey(preset, "preset")
	removeKey(preset, "version")
	if list := removeKey(preset, "presets"); list != nil {
		for _, item := range list.Content {
			c.add(item.Value)
		}
	}
	if entries := childOf(preset, "network_policies"); entries != nil {
		key := entries.Content[0] // a preset has one entry
		key.HeadComment = comment
		// Joining two entries would let each one's binaries reach the other's endpoints.
		existing := childOf(c.root, "network_policies")
		key.Value = freeKey(key.Value, func(name string) bool { return keyIndex(existing, name) >= 0 })
	}
	for i := 0; c.own != nil && i < len(c.own.Content); i += 2 {
		removeKey(childOf(childOf(preset, "environment"), "set"), c.own.Content[i].Value)
	}
	removeKey(c.effective, "environment") // it hides the values, and the last one wins anyway
	mergeNode(c.root, preset, c.effective)
}

// name adds a reference to the presets key, which goes near the top.
func (c *composer) name(reference string) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: []*yaml.Node{textNode(reference)}}
	if have := childOf(c.root, "presets"); have != nil {
		mergeNode(have, list, nil)
	} else {
		c.root.Content = slices.Insert(c.root.Content, 2, textNode("presets"), list)
	}
}

func mergeNode(into, from, effective *yaml.Node) {
	if into.Kind != from.Kind || len(into.Content) == 0 { // a scalar, or a key left empty
		into.Kind = from.Kind
		into.Tag = from.Tag
		into.Style = from.Style
		into.Value = from.Value
	}
	switch from.Kind {
	case yaml.MappingNode:
		into.Style = 0 // comments do not survive between braces
		for pair := range slices.Chunk(from.Content, 2) {
			if have := childOf(into, pair[0].Value); have != nil {
				mergeNode(have, pair[1], childOf(effective, pair[0].Value))
			} else {
				into.Content = append(into.Content, pair...)
			}
		}
	case yaml.SequenceNode:
		for _, item := range from.Content {
			if !slices.ContainsFunc(into.Content, func(have *yaml.Node) bool { return sameNode(have, item) }) {
				into.Content = append(into.Content, item)
			}
		}
	default:
		if effective != nil {
			into.Tag = effective.Tag
			into.Value = effective.Value
		}
	}
}
