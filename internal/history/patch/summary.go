package patch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/records"
)

const (
	// maxNamed bounds the omitted paths that are named for each reason.
	maxNamed = 50
	// The widths of the two columns of a stat, which fit in 80 with the count between them.
	maxNameWidth = 48
	maxBarWidth  = 20
)

func (p *plan) noteLine(note string) []byte { return []byte(p.paint(yellow, "# "+note) + "\n") }

func (p *plan) name(c records.Change) string {
	if c.From != "" {
		return quote(p.relative(c.From)) + " => " + quote(p.relative(c.Path))
	}
	return quote(p.relative(c.Path))
}

func (p *plan) omission(c records.Change, why string) string {
	return fmt.Sprintf("Not shown (%s): %s %s", why, c.Kind, p.name(c))
}

// notes says what the patch leaves out.
func (p *plan) notes() []string {
	var notes []string
	if p.run.Live {
		notes = append(notes, "The run has not ended, so its latest changes may be missing.")
	}
	if p.hasGaps {
		notes = append(notes, "Not all of the run's changes could be recorded.")
	}
	byReason := map[string][]*edit{}
	for _, e := range p.edits {
		if e.omitted != "" {
			byReason[e.omitted] = append(byReason[e.omitted], e)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		edits := byReason[why]
		// Every commit changes a dozen of git's files, and sed -i touches all it reads. Their names say little.
		if (why == whyGit || why == whyTime) && len(p.Paths) == 0 {
			notes = append(notes, fmt.Sprintf("Not shown (%s): %s", why, countByKind(edits)))
			continue
		}
		named := min(len(edits), maxNamed)
		for _, e := range edits[:named] {
			notes = append(notes, p.omission(e.Change, why))
		}
		if named < len(edits) {
			notes = append(notes, fmt.Sprintf("Not shown (%s): a further %s", why, countByKind(edits[named:])))
		}
	}
	return notes
}

func countByKind(edits []*edit) string {
	counts := map[records.ChangeKind]int{}
	for _, e := range edits {
		counts[e.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}

func (p *plan) writeStat(out *output) {
	var files []File
	var nameWidth, most, added, removed int
	for _, e := range p.edits {
		if e.omitted != "" {
			continue
		}
		file := p.summarize(e)
		if file.Omitted != "" {
			out.add(p.noteLine(p.omission(file.Change, file.Omitted)))
			continue
		}
		files = append(files, file)
		nameWidth = max(nameWidth, utf8.RuneCountInString(p.name(file.Change)))
		most = max(most, file.Added+file.Removed)
		added += file.Added
		removed += file.Removed
	}
	for _, file := range files {
		out.add(fmt.Appendf(nil, " %-*s | %s\n", min(nameWidth, maxNameWidth), p.name(file.Change), p.amount(file, most)))
	}
	if len(files) > 0 {
		out.add(fmt.Appendf(nil, " %s changed, %s(+), %s(-)\n", counted(len(files), "file"), counted(added, "insertion"), counted(removed, "deletion")))
	}
}

// amount draws a file's changed lines, to the scale of the file that has the most.
func (p *plan) amount(file File, most int) string {
	if file.Binary {
		return "Bin"
	}
	scale := max(most, maxBarWidth)
	bar := func(mark string, lines int) string { return strings.Repeat(mark, (lines*maxBarWidth+scale-1)/scale) }
	count := fmt.Sprintf("%*d ", len(fmt.Sprint(most)), file.Added+file.Removed)
	return strings.TrimRight(count+p.paint(green, bar("+", file.Added))+p.paint(red, bar("-", file.Removed)), " ")
}
