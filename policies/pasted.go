package policies

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/internal/base/pasting"
)

// explainPasted names what comes along when a policy is copied from a web page
// or a chat, which the YAML parser reports as something else or not at all.
func (d *decoder) explainPasted(data []byte) {
	if len(data) > maxFileBytes {
		return
	}
	failed := len(d.errors) > 0
	number := 0
	for line := range strings.Lines(toUTF8(data)) {
		number++
		before, _, found := strings.Cut(line, "\u00a0")
		switch {
		case failed && strings.HasPrefix(line, "```"):
			d.fail(position{d.file, number, 1}, "this line is a Markdown code fence", "keep only what is between the fences")
			return
		case found && !strings.Contains(before, "#"):
			// In a file that loads it is part of a value, and may keep a path from matching.
			report := d.warn
			if failed {
				report = d.fail
			}
			report(position{d.file, number, utf8.RuneCountInString(before) + 1}, "this is a no-break space (U+00A0), which YAML reads as text", "type an ordinary space")
			return
		}
	}
}

// joinPastedFixes folds each section of a pasted fix into the section of the
// same name that the file already has.
func joinPastedFixes(root *yaml.Node, data []byte) {
	heading := firstHeadingLine(data)
	if heading == 0 || root.Kind != yaml.MappingNode {
		return
	}
	pairs := root.Content
	root.Content = nil
	for pair := range slices.Chunk(pairs, 2) {
		key := pair[0]
		section := pair[1]
		if key.Line < heading || !pasting.IsSection(key.Value) {
			root.Content = append(root.Content, key, section)
			continue
		}
		if key.Value == "network_policies" {
			renameTakenEntries(section, childOf(root, key.Value))
		}
		joinKey(root, key, section)
	}
}

// firstHeadingLine returns the line at which pasted fixes start, or 0.
func firstHeadingLine(data []byte) int {
	number := 0
	for line := range strings.Lines(toUTF8(data)) {
		number++
		if strings.TrimRight(line, " \r\n") == pasting.Heading {
			return number
		}
	}
	return 0
}

// joinKey adds a key to a map, joining lists and maps with those that are there.
// Anything else is left as a repeated key, for the reader to report.
func joinKey(into, key, added *yaml.Node) {
	i := keyIndex(into, key.Value)
	if i < 0 {
		into.Content = append(into.Content, key, added)
		return
	}
	// A copy, so that the grant does not also reach an alias of this value.
	joined := *followAlias(into.Content[i+1])
	joined.Content = slices.Clone(joined.Content)
	switch {
	case isNull(&joined):
		joined = *added
	case joined.Kind == yaml.SequenceNode && added.Kind == yaml.SequenceNode:
		joined.Content = append(joined.Content, added.Content...)
	case joined.Kind == yaml.MappingNode && added.Kind == yaml.MappingNode && len(joined.Content)+len(added.Content) <= 2*maxListItems:
		for pair := range slices.Chunk(added.Content, 2) {
			joinKey(&joined, pair[0], pair[1])
		}
	default:
		into.Content = append(into.Content, key, added)
		return
	}
	into.Content[i+1] = &joined
}

// renameTakenEntries keeps two entries with one key apart. Joining them would
// let each one's binaries reach the other's endpoints.
func renameTakenEntries(added, existing *yaml.Node) {
	if existing == nil || added.Kind != yaml.MappingNode {
		return
	}
	taken := map[string]bool{}
	for pair := range slices.Chunk(followAlias(existing).Content, 2) {
		taken[pair[0].Value] = true
	}
	for pair := range slices.Chunk(added.Content, 2) {
		key := pair[0]
		if taken[key.Value] {
			key.Value += "_line" + strconv.Itoa(key.Line)
		}
	}
}
