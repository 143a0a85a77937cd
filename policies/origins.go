package policies

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Show loads sources as Load does, and returns the effective policy as YAML. If origins is
// set, or a file extends another, a comment says where each rule came from.
func Show(origins bool, sources ...string) ([]byte, error) {
	layers, problems := readSources(sources)
	layers, errs := expand(layers)
	// Before merging, which changes the layers.
	found := map[ruleKey]string{}
	origins = origins || slices.ContainsFunc(layers, func(l *layer) bool { return l.extends != nil })
	for _, l := range layers {
		if origins && len(problems)+len(errs) == 0 {
			l.noteOrigins(found)
		}
	}
	p, err := mergeAll(layers, append(problems, errs...))
	switch {
	case err != nil:
		return nil, err
	case !origins:
		return p.YAML()
	}
	if p.Filesystem.Default {
		strict, _ := readSource(defaultPreset)
		strict.noteOrigins(found)
	}
	for _, entry := range p.Network {
		found[ruleKey{"/network_policies", entry.Key}] = entry.Source
	}
	root := nodeOf(p)
	eachRule(root, "", func(key ruleKey, commented *yaml.Node) {
		// A file's name is not trusted to be one line.
		commented.LineComment = string(escapeInvisible([]byte(strings.Join(strings.Fields(found[key]), " "))))
	})
	return encodeYAML(root)
}

// ruleKey is a rule's place in the document, and its value.
type ruleKey struct{ path, value string }

func nodeOf(p *Policy) *yaml.Node {
	var root yaml.Node
	_ = root.Encode(p.document()) // as YAML does, which the tests show never to fail
	return &root
}

// noteOrigins claims each rule of the layer's that is not a default. A later layer's claim wins.
func (l *layer) noteOrigins(found map[ruleKey]string) {
	defaults := map[ruleKey]bool{}
	eachRule(nodeOf(&Policy{}), "", func(key ruleKey, _ *yaml.Node) { defaults[key] = true })
	lines := map[ruleKey]string{}
	for path, list := range map[string][]Path{
		"/filesystem_policy/read_only": l.Filesystem.ReadOnly, "/filesystem_policy/read_write": l.Filesystem.ReadWrite,
		"/filesystem_policy/read_public": l.Filesystem.ReadPublic, "/protect/read_only": l.Protect.ReadOnly, "/protect/hidden": l.Protect.Hidden,
		"/protect/except": l.Protect.Except, "/exec/allow": l.Exec.Allow, "/sockets/unix": l.Sockets.Unix,
	} {
		for _, p := range list {
			lines[ruleKey{path, p.Text}] = p.Source
		}
	}
	eachRule(nodeOf(&l.Policy), "", func(key ruleKey, _ *yaml.Node) {
		if line, known := lines[key]; known {
			found[key] = line
		} else if !defaults[key] {
			found[key] = l.at.file
		}
	})
}

// eachRule visits each value, list item and named entry, with the node that can bear its comment.
func eachRule(n *yaml.Node, path string, visit func(ruleKey, *yaml.Node)) {
	switch n.Kind {
	case yaml.ScalarNode:
		visit(ruleKey{path, n.Value}, n)
	case yaml.SequenceNode:
		n.Style = 0 // one item a line
		for _, item := range n.Content {
			if item.Kind == yaml.MappingNode {
				item = item.Content[1] // its name
			}
			eachRule(item, path, visit)
		}
	default:
		isNamed := slices.Contains([]string{"/network_policies", "/tools", "/credentials", "/network_middlewares"}, path)
		for pair := range slices.Chunk(n.Content, 2) {
			if isNamed {
				visit(ruleKey{path, pair[0].Value}, pair[0])
			} else {
				eachRule(pair[1], path+"/"+pair[0].Value, visit)
			}
		}
	}
}
