package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/records"
)

// maxColumnWidth keeps one long name from pushing every row off the screen.
const maxColumnWidth = 40

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w) // keeps the first error for Flush
	// Every line goes through here, so that no record can forge or erase one.
	say := func(line string) { fmt.Fprintln(out, records.Printable(line)) }
	say(r.headline())
	for _, note := range r.Notes {
		say("note: " + note)
	}
	for _, t := range r.tables() {
		say("")
		say(t.title)
		widths := make([]int, len(t.columns))
		rows := append([]row{{cells: strings.Fields(strings.ToUpper(strings.Join(t.columns, " ")))}}, t.rows...)
		for _, row := range rows {
			for i, cell := range row.cells {
				widths[i] = max(widths[i], min(utf8.RuneCountInString(records.Printable(cell)), maxColumnWidth))
			}
		}
		widths[len(widths)-1] = 0
		for _, row := range rows {
			var line string
			for i, cell := range row.cells {
				line += fmt.Sprintf("  %-*s", widths[i], records.Printable(cmp.Or(cell, "-")))
			}
			say(line)
			for _, detail := range row.details {
				say("      " + detail)
			}
		}
	}
	for _, p := range r.Policies {
		say("")
		say("Policy " + p.title())
		for _, line := range p.lines() {
			say("  " + line)
		}
	}
	return out.Flush()
}
