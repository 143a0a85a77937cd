package policies

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The YAML library keeps comments, but not blank lines, indentation or the width of
// lines. So only the parts that an edit changes are encoded, and put among the old lines.

// splice returns text, which parsed as before, changed to mean after.
func splice(text string, before, after *yaml.Node) string {
	if !isBlock(before) {
		return render(after, 0)
	}
	s := splicer{lines: slices.Collect(strings.Lines(strings.TrimSuffix(text, "\n") + "\n"))}
	s.spliceMap(before, after, len(s.lines))
	s.copyTo(len(s.lines))
	return s.out.String()
}

// splicer copies lines in order, leaving some out and putting others in.
type splicer struct {
	lines []string
	next  int // the first line that has been neither copied nor skipped
	out   strings.Builder
}

func (s *splicer) copyTo(end int) {
	for ; s.next < end; s.next++ {
		s.out.WriteString(s.lines[s.next])
	}
}

func (s *splicer) replace(start, end int, text string) {
	s.copyTo(start)
	s.out.WriteString(text)
	s.next = max(s.next, end)
}

// endOf returns the line after a map's pair or a list's item. The comments and blank
// lines before the next one are left to that.
func (s *splicer) endOf(siblings []*yaml.Node, index, stride, parentEnd int) int {
	end := parentEnd
	if index+stride < len(siblings) {
		end = siblings[index+stride].Line - 1
	}
	for ; end > siblings[index].Line; end-- {
		if line := strings.TrimSpace(s.lines[end-1]); line != "" && !strings.HasPrefix(line, "#") {
			break
		}
	}
	return end
}

func (s *splicer) spliceMap(before, after *yaml.Node, end int) {
	last := 0
	for i := 0; i < len(before.Content); i += 2 {
		key := before.Content[i]
		last = s.endOf(before.Content, i, 2, end)
		s.splicePair(key, before.Content[i+1], childOf(after, key.Value), last)
	}
	for pair := range slices.Chunk(after.Content, 2) {
		if keyIndex(before, pair[0].Value) < 0 {
			s.replace(last, last, render(&yaml.Node{Kind: yaml.MappingNode, Content: pair}, before.Content[0].Column-1))
		}
	}
}

func (s *splicer) splicePair(key, before, after *yaml.Node, end int) {
	sameShape := after != nil && isBlock(before) && before.Kind == after.Kind
	switch {
	case after == nil:
		s.replace(key.Line-1, end, "")
	case sameNode(copyNode(before), after):
	case sameShape && before.Kind == yaml.MappingNode:
		s.spliceMap(before, after, end)
	case sameShape:
		s.spliceList(before, after, end)
	default:
		// The comments around the pair are not among the lines that go.
		bare := &yaml.Node{Kind: key.Kind, Tag: key.Tag, Style: key.Style, Value: key.Value, LineComment: key.LineComment}
		s.replace(key.Line-1, end, render(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{bare, after}}, key.Column-1))
	}
}

// spliceList relies on an edit's keeping the order of items, and adding only at the end.
func (s *splicer) spliceList(before, after *yaml.Node, end int) {
	remaining := after.Content
	last := 0
	for i, item := range before.Content {
		last = s.endOf(before.Content, i, 1, end)
		if len(remaining) > 0 && sameNode(copyNode(item), remaining[0]) {
			remaining = remaining[1:]
		} else {
			s.replace(item.Line-1, last, "")
		}
	}
	if len(remaining) > 0 {
		s.replace(last, last, render(&yaml.Node{Kind: yaml.SequenceNode, Content: remaining}, before.Column-1))
	}
}

func isBlock(n *yaml.Node) bool { return len(n.Content) > 0 && n.Style&yaml.FlowStyle == 0 }

func render(n *yaml.Node, indent int) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	// Nodes that were parsed always encode.
	_ = encoder.Encode(n)
	_ = encoder.Close()
	var indented strings.Builder
	for line := range strings.Lines(text.String()) {
		if line != "\n" {
			indented.WriteString(strings.Repeat(" ", indent))
		}
		indented.WriteString(line)
	}
	return indented.String()
}
