package policies

import (
	"slices"

	"gopkg.in/yaml.v3"
)

// applyMergeKeys replaces each "<<" with the keys of the maps that it names. A
// map's own keys win, and then those of the earlier map in a list.
//
// The document must have been measured: that counts every merged map in full,
// so it bounds the result and rules out cycles.
func (d *decoder) applyMergeKeys(n *yaml.Node) {
	// An alias has no content, and its anchor comes earlier, so is done already.
	for _, child := range n.Content {
		d.applyMergeKeys(child)
	}
	if n.Kind != yaml.MappingNode || !slices.ContainsFunc(n.Content, isMergeKey) {
		return
	}
	var own, sources []*yaml.Node
	merged := false
	for pair := range slices.Chunk(n.Content, 2) {
		switch {
		case !isMergeKey(pair[0]):
			own = append(own, pair...)
		case merged:
			d.fail(d.at(pair[0]), "this map already has a merge key", `write "<<: [*a, *b]"`)
		default:
			merged = true
			sources = d.mergeSources(pair[1])
		}
	}
	taken := map[string]bool{}
	takeKeys(taken, own)
	for _, source := range sources {
		for pair := range slices.Chunk(source.Content, 2) {
			if !taken[followAlias(pair[0]).Value] {
				own = append(own, pair...)
			}
		}
		// Only now, so that a key which one source repeats is still reported.
		takeKeys(taken, source.Content)
	}
	n.Content = own
}

func isMergeKey(n *yaml.Node) bool { return followAlias(n).Tag == "!!merge" }

func takeKeys(taken map[string]bool, pairs []*yaml.Node) {
	for pair := range slices.Chunk(pairs, 2) {
		taken[followAlias(pair[0]).Value] = true
	}
}

func (d *decoder) mergeSources(n *yaml.Node) (sources []*yaml.Node) {
	items := []*yaml.Node{n}
	if list := followAlias(n); list.Kind == yaml.SequenceNode {
		items = list.Content
	}
	for _, item := range items {
		source := followAlias(item)
		if source.Kind != yaml.MappingNode {
			d.fail(d.at(item), "a merge key takes a map, or a list of maps", `write "<<: *name", where &name marks a map`)
			continue
		}
		sources = append(sources, source)
	}
	return sources
}
