package records

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandboxd/sandboxd/internal/base/pasting"
)

// summaryItems keeps a summary short enough to hand to a model.
const summaryItems = 5

// Summary describes a run's violations in a few lines for a terminal. It is
// empty when there are none. e may be nil, for a run that has not ended.
func (e *RunEnd) Summary(violations []Violation) string {
	if e != nil && e.RecordsComplete {
		return summarize(violations, "%d violations in all; --records FILE lists every one")
	}
	return summarize(violations, "at least %d violations; --records FILE lists that many, and any more have no record")
}

func summarize(violations []Violation, totalFormat string) string {
	var out strings.Builder
	for i, v := range violations {
		// A limit explains why the run ended, so it is never cut.
		if i >= summaryItems && v.Kind != Limit {
			continue
		}
		outcome := "blocked"
		if v.Decision == Warn {
			outcome = "audit: would have blocked"
		}
		fmt.Fprintf(&out, "sandboxd: %s %s %s", outcome, Printable(v.Operation), Printable(v.Target))
		if v.Binary != "" {
			fmt.Fprintf(&out, " by %s", Printable(v.Binary))
		}
		if v.Count > 1 {
			fmt.Fprintf(&out, " (%d times)", v.Count)
		}
		fmt.Fprintf(&out, "\n%s", Explanation(v.Reason, v.Fix))
	}
	if len(violations) > summaryItems {
		fmt.Fprintf(&out, "sandboxd: "+totalFormat+"\n", len(violations))
	}
	return out.String()
}

// Explanation lays out a decision's reason, and its fix as lines to paste.
func Explanation(reason, fix string) string {
	out := "  " + Printable(reason) + "\n"
	if fix == "" {
		return out
	}
	out += "  To allow it, paste this at the end of a policy file (a new one starts with \"version: 1\"):\n"
	// Not indented, or YAML would take it for a part of the file's last section.
	for _, line := range pasting.Lines(fix) {
		out += Printable(line) + "\n"
	}
	return out
}

// Printable escapes whatever a terminal would act on. The tool chooses its
// paths and host names, and must not be able to forge or erase our lines.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
