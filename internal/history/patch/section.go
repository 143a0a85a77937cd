package patch

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/records"
)

// A terminal's colours, as git uses them.
const (
	plain  = ""
	bold   = "\x1b[1m"
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	cyan   = "\x1b[36m"
	reset  = "\x1b[m"
)

func (p *plan) paint(color, text string) string {
	if !p.Color || color == plain || text == "" {
		return text
	}
	return color + text + reset
}

// section gives one edit's part of the patch.
func (p *plan) section(e *edit) []byte {
	c, err := p.compare(e)
	if err != nil { // it has changed since the plan was made
		return p.noteLine(p.omission(e.Change, whyNotKept))
	}
	header := p.header(e, c)
	if len(header) == 1 {
		return p.noteLine(p.omission(e.Change, whyNoPatch(e.before.state, e.after.state)))
	}
	var out bytes.Buffer
	for _, line := range header {
		out.WriteString(p.paint(bold, line) + "\n")
	}
	switch {
	case !c.isBinary:
		p.writeHunks(&out, c.hunks)
	case p.Terminal:
		fmt.Fprintf(&out, "Binary files %s and %s differ\n", p.label("a/", e.before), p.label("b/", e.after))
	default:
		out.WriteString("GIT binary patch\n")
		writeLiteral(&out, c.after)
		writeLiteral(&out, c.before) // for -R
	}
	return out.Bytes()
}

func (p *plan) header(e *edit, c comparison) []string {
	from := p.relative(e.before.path)
	to := p.relative(e.after.path)
	oldMode := gitMode(e.before.state)
	newMode := gitMode(e.after.state)
	lines := []string{"diff --git " + quote("a/"+from) + " " + quote("b/"+to)}
	keptMode := ""
	switch {
	case !e.before.exists():
		lines = append(lines, "new file mode "+newMode)
	case !e.after.exists():
		lines = append(lines, "deleted file mode "+oldMode)
	case oldMode != newMode:
		lines = append(lines, "old mode "+oldMode, "new mode "+newMode)
	default:
		keptMode = " " + oldMode
	}
	if from != to {
		lines = append(lines, "rename from "+quote(from), "rename to "+quote(to))
	}
	if !c.differs() {
		return lines
	}
	// git applies a binary patch only if it has the whole names.
	digits := 7
	if c.isBinary && !p.Terminal {
		digits = 40
	}
	lines = append(lines, "index "+objectName(e.before, c.before)[:digits]+".."+objectName(e.after, c.after)[:digits]+keptMode)
	if c.isBinary {
		return lines
	}
	return append(lines, "--- "+p.label("a/", e.before), "+++ "+p.label("b/", e.after))
}

func (p *plan) label(prefix string, s side) string {
	if !s.exists() {
		return "/dev/null"
	}
	return quote(prefix + p.relative(s.path))
}

func (p *plan) writeHunks(out *bytes.Buffer, hunks []byte) {
	for line := range bytes.Lines(hunks) {
		text := strings.TrimSuffix(string(line), "\n")
		if p.Terminal {
			text = visible(text)
		}
		out.WriteString(p.paint(colorOf(line[0]), text))
		out.WriteByte('\n')
	}
}

func colorOf(marker byte) string {
	switch marker {
	case '@':
		return cyan
	case '+':
		return green
	case '-':
		return red
	}
	return plain
}

// visible keeps a line from moving the cursor or reordering what is read. Tabs stay.
func visible(line string) string {
	parts := strings.Split(line, "\t")
	for i, part := range parts {
		parts[i] = records.Printable(part)
	}
	return strings.Join(parts, "\t")
}
