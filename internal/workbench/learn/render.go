package learn

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

// maxComments keeps a flood from taking the file past what a policy may hold.
const maxComments = 50

func (s set) sorted() []string { return slices.Sorted(maps.Keys(s)) }

// grants returns the policy file for what has been learned so far.
func (l *Learner) grants() (string, error) {
	g := grant.Grant{Presets: l.presets.sorted(), Network: map[string]grant.Entry{}}
	writes := l.fold(l.writes, true, nil)
	for _, path := range writes.sorted() {
		g.Files.ReadWrite = append(g.Files.ReadWrite, l.shorten(path))
	}
	for _, path := range l.fold(l.reads, false, writes).sorted() {
		g.Files.ReadOnly = append(g.Files.ReadOnly, l.shorten(path))
	}
	g.Exec.Allow = l.programs.sorted()
	for _, program := range slices.Sorted(maps.Keys(l.endpoints)) {
		g.Network[newKey(g, program)] = l.entryFor(program)
	}
	return g.Proposal()
}

func (l *Learner) entryFor(program string) grant.Entry {
	listed := l.shorten(program)
	if strings.Contains(program, "*") {
		listed = glob.Escape(program)
	}
	entry := grant.Entry{Binaries: []grant.Binary{{Path: listed}}}
	for _, e := range mergeEndpoints(l.endpoints[program]) {
		entry.Endpoints = append(entry.Endpoints, grant.Endpoint{Endpoint: e})
	}
	return entry
}

// shorten writes a path so that it means the same for another user and checkout.
func (l *Learner) shorten(path string) string {
	switch {
	case paths.Within(path, l.workdir) && !paths.Within(l.home, l.workdir):
		return "${workdir}/" + strings.TrimPrefix(path[len(l.workdir):], "/")
	case paths.Within(path, l.home) && l.home != "/":
		return "~" + path[len(l.home):]
	}
	return path
}

func newKey(g grant.Grant, program string) string {
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(program)), func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') })
	base := fmt.Sprintf("%.32s", cmp.Or(strings.Join(words, "_"), "program"))
	key := base
	for n := 2; g.Network[key].Binaries != nil; n++ {
		key = fmt.Sprintf("%s_%d", base, n)
	}
	return key
}

// render adds to the grants what a reviewer needs to know, as comments.
func (l *Learner) render() (string, error) {
	grants, err := l.grants()
	var out strings.Builder
	// A line break in a name would end the comment and start a grant.
	// See TestHostileRecordsGrantOnlyTheirTargets.
	comment := func(text string) { out.WriteString("# " + records.Printable(text) + "\n") }
	comment("Proposed by sandboxd policy learn. Review it before use.")
	if len(l.sources) > 0 {
		comment("It adds to: --policy " + strings.Join(l.sources, " --policy "))
	}
	out.WriteString(grants)
	if len(l.withheld) > 0 {
		out.WriteString("\n# Blocked, and NOT granted:\n")
	}
	for _, w := range l.withheld[:min(len(l.withheld), maxComments)] {
		comment(fmt.Sprintf("- %.40s %.*q by %.*q", w.Operation, maxQuoted, w.Target, maxQuoted, w.Binary))
		comment(fmt.Sprintf("  %.*s", maxReason, w.Reason))
	}
	if more := len(l.withheld) - maxComments; more > 0 {
		comment(fmt.Sprintf("- and %d more, which --json lists", more))
	}
	if len(l.notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range l.notes {
		comment(note)
	}
	return out.String(), err
}
