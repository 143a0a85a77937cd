package policies

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// decoder reads one file and collects its problems.
type decoder struct {
	rules    func(path string) (string, error) // see Source.Rules
	file     string
	embedded bool // a preset of ours
	errors   Problems
	warnings Problems

	rangedPorts int // how many its ranges have held so far
}

func (d *decoder) fail(at position, message, hint string) {
	d.errors = append(d.errors, at.problem(message, hint))
}

// warn gives a warning that every run repeats.
func (d *decoder) warn(at position, message, hint string) {
	d.warnings = append(d.warnings, at.problem(message, hint))
}

// advise gives a warning that only "policy validate" shows. See asAdvice.
func (d *decoder) advise(at position, message, hint string) {
	d.warnings = append(d.warnings, at.problem(message, hint).asAdvice())
}

func (d *decoder) at(n *yaml.Node) position { return position{d.file, n.Line, n.Column} }

// parse returns the root of the only document in data, or nil after an error.
func (d *decoder) parse(data []byte) *yaml.Node {
	whole := position{file: d.file}
	if len(data) > maxFileBytes {
		d.fail(whole, fmt.Sprintf("the file is larger than %d KiB", maxFileBytes>>10), "split it into several --policy files")
		return nil
	}
	text := toUTF8(data)
	if !d.checkCharacters(text) {
		return nil
	}
	text = respellJSON(text)
	var root *yaml.Node
	for stream := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := stream.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			d.fail(position{d.file, 1, 1}, "the file holds no policy", `start it with "version: 1"`)
			return nil
		case errors.Is(err, io.EOF):
			if !d.measure(root, 1, &budget{nodes: maxNodes, bytes: maxExpandedBytes}) {
				return nil
			}
			d.applyMergeKeys(root)
			return root
		case err != nil:
			d.failSyntax(err, text)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
			// A stray "---" hides nothing.
		case root != nil:
			d.fail(d.at(&document), "a policy file holds one YAML document, and this starts a second", "give each its own --policy")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// toUTF8 undoes the encodings that Windows editors and shells save in, so that
// our own messages can count lines.
func toUTF8(data []byte) string {
	var order binary.ByteOrder
	switch {
	case len(data)%2 == 0 && bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case len(data)%2 == 0 && bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return strings.TrimPrefix(string(data), "\ufeff")
	}
	units := make([]uint16, 0, len(data)/2)
	for i := 2; i < len(data); i += 2 {
		units = append(units, order.Uint16(data[i:]))
	}
	return string(utf16.Decode(units))
}

// checkCharacters finds what the YAML parser would refuse without saying where,
// and what it would count as a line break although an editor shows none: a
// grant could hide behind one at the end of a comment.
func (d *decoder) checkCharacters(text string) bool {
	at := position{d.file, 1, 1}
	for i, c := range text {
		switch {
		case c == '\n':
			at.line++
			at.column = 0
		case c == '\r' || c == '\t':
		case c == 0 || c == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			d.fail(at, "the file is not UTF-8 text", "save it as UTF-8, or as UTF-16 with a byte order mark")
			return false
		case isInvisible(c):
			d.fail(at, fmt.Sprintf("the file contains the control character %U", c), "remove it")
			return false
		}
		at.column++
	}
	return true
}

func isInvisible(c rune) bool {
	return c < ' ' || 0x7f <= c && c <= 0x9f || c == '\u2028' || c == '\u2029' || c == '\ufeff' || c == 0xfffe || c == 0xffff
}

// failSyntax recovers a position from yaml.v3's error, which has only text.
func (d *decoder) failSyntax(err error, text string) {
	at := position{file: d.file, line: 1}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		number, cause, _ := strings.Cut(rest, ": ")
		at.line, _ = strconv.Atoi(number)
		message = cause
	}
	hint := "check the indentation and quoting on this line and those after it"
	if anchor, ok := strings.CutPrefix(message, "unknown anchor '"); ok {
		anchor, _, _ = strings.Cut(anchor, "'")
		before, _, _ := strings.Cut(text, "*"+anchor)
		at.line = strings.Count(before, "\n") + 1
		hint = "put quotes around a value that starts with *"
	} else if strings.Contains(message, "alphabetic or numeric") {
		hint = "put quotes around a value that starts with * or &"
	} else if tab := d.findIndentingTab(text, at.line); tab.line > 0 {
		at = tab
		message = "this line is indented with a tab"
		hint = "indent with spaces"
	} else if strings.Contains(text, "${") && strings.Contains(message, "expected ','") {
		hint = "inside [...] or {...}, put quotes around a value that holds ${...}"
	}
	d.fail(at, "invalid YAML: "+message, hint)
}

func (d *decoder) findIndentingTab(text string, fromLine int) position {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if rest := strings.TrimLeft(line, " "); number >= fromLine && strings.HasPrefix(rest, "\t") {
			return position{d.file, number, len(line) - len(rest) + 1}
		}
	}
	return position{}
}

type budget struct{ nodes, bytes int }

// measure walks the document as its readers will, following aliases, so that
// they need not fear cycles or exponential growth.
func (d *decoder) measure(n *yaml.Node, depth int, left *budget) bool {
	n = followAlias(n)
	left.nodes--
	left.bytes -= len(n.Value)
	switch {
	case depth > maxDepth:
		d.fail(d.at(n), fmt.Sprintf("values are nested more than %d deep", maxDepth), "look for an alias that contains itself")
		return false
	case left.nodes < 0 || left.bytes < 0:
		d.fail(d.at(n), fmt.Sprintf("with aliases followed, the file holds more than %d values or %d KiB", maxNodes, maxExpandedBytes>>10), "")
		return false
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		d.fail(d.at(n), fmt.Sprintf("the YAML tag %q is not supported", n.Tag), "put quotes around a value that starts with !")
	}
	for _, child := range n.Content {
		if !d.measure(child, depth+1, left) {
			return false
		}
	}
	return true
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
