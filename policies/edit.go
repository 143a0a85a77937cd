package policies

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Edit is a change to a policy file. Each part is YAML in the shape of a policy, or empty.
type Edit struct {
	// Remove takes out the list items that it has, and each key that it gives a plain value.
	Remove string `json:"remove,omitempty"`
	// Add joins maps and lists, and sets plain values. An entry of network_policies
	// whose key is taken gets another, or each one's binaries would reach the other's hosts.
	Add string `json:"add,omitempty"`
}

// Apply returns the file's text with the change made. Comments stay, and so does the
// layout of the lines that it has no need to touch. It does not check that the result loads.
func (e Edit) Apply(file Source) ([]byte, error) {
	text := toUTF8(file.Text)
	usesCRLF := strings.Contains(text, "\r\n")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if strings.TrimSpace(text) == "" {
		text = "version: 1\n"
	}
	before, err := parseForEditing(file.Name, text)
	if err != nil {
		return nil, err
	}
	after, err := e.applyToTree(before)
	if err != nil {
		return nil, err
	}

	edited := splice(text, before, after)
	// Lines are spliced by their looks, so the parser has the last word.
	if reread, err := parseForEditing(file.Name, edited); err != nil || !sameNode(copyNode(reread), after) {
		edited = render(after, 0)
	}
	if usesCRLF {
		edited = strings.ReplaceAll(edited, "\n", "\r\n")
	}
	return []byte(edited), nil
}

// parseForEditing returns the file's map as it is written, with its aliases.
func parseForEditing(name, text string) (*yaml.Node, error) {
	d := &decoder{file: name}
	// This bounds what following the aliases can cost.
	if d.parse([]byte(text)); len(d.errors) > 0 {
		return nil, d.errors.tidy()
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(respellJSON(text)), &document); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New(name + ": a policy is a map of keys, in the file's first document")
	}
	root := document.Content[0]
	root.HeadComment = strings.TrimSpace(document.HeadComment + "\n\n" + root.HeadComment)
	root.FootComment = strings.TrimSpace(root.FootComment + "\n\n" + document.FootComment)
	return root, nil
}

func (e Edit) applyToTree(before *yaml.Node) (*yaml.Node, error) {
	after := copyNode(before)
	if e.Remove != "" {
		unwanted, err := parseForEditing("what to remove", e.Remove)
		if err != nil {
			return nil, err
		}
		subtractNode(after, copyNode(unwanted))
	}
	if e.Add == "" {
		return after, nil
	}
	wanted, err := parseForEditing("what to add", e.Add)
	if err != nil {
		return nil, err
	}
	wanted = copyNode(wanted)
	removeKey(wanted, "version")
	renameClashingEntries(childOf(wanted, "network_policies"), childOf(after, "network_policies"))
	addNode(after, wanted)
	return after, nil
}

func renameClashingEntries(wanted, existing *yaml.Node) {
	for i := 0; wanted != nil && wanted.Kind == yaml.MappingNode && i < len(wanted.Content); i += 2 {
		key := wanted.Content[i]
		key.Value = freeKey(key.Value, func(name string) bool {
			other := childOf(existing, name)
			return other != nil && !sameNode(other, wanted.Content[i+1])
		})
	}
}

func addNode(into, from *yaml.Node) {
	if into.Kind != from.Kind || from.Kind == yaml.ScalarNode || len(into.Content) == 0 {
		comment := into.LineComment
		*into = *from
		into.LineComment = comment
		return
	}
	if from.Kind == yaml.SequenceNode {
		mergeNode(into, from, nil)
		return
	}
	for pair := range slices.Chunk(from.Content, 2) {
		if have := childOf(into, pair[0].Value); have != nil {
			addNode(have, pair[1])
		} else {
			into.Content = append(into.Content, pair...)
		}
	}
}

// subtractNode reports whether nothing is left of the node.
func subtractNode(from, unwanted *yaml.Node) (emptied bool) {
	switch {
	case unwanted.Kind == yaml.ScalarNode:
		return true
	case from.Kind != unwanted.Kind || len(from.Content) == 0:
		return false
	case from.Kind == yaml.SequenceNode:
		from.Content = slices.DeleteFunc(from.Content, func(item *yaml.Node) bool {
			return slices.ContainsFunc(unwanted.Content, func(other *yaml.Node) bool { return sameNode(item, other) })
		})
	default:
		for pair := range slices.Chunk(unwanted.Content, 2) {
			if have := childOf(from, pair[0].Value); have != nil && subtractNode(have, pair[1]) {
				removeKey(from, pair[0].Value)
			}
		}
	}
	return len(from.Content) == 0
}
