package policydiff

import (
	"slices"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/policies"
)

// filesystem compares levels where either policy lists a path, as they change nowhere else.
func filesystem(a, b *side) []Change {
	tops := slices.Concat(a.files.Tops(), b.files.Tops())
	slices.Sort(tops)
	var changes []Change
	for _, top := range slices.Compact(tops) {
		mine := a.files.Nearest(top)
		theirs := b.files.Nearest(top)
		listed := b.listing(theirs)
		if mine.Top == top {
			theirs = b.files.SurelyCovering(top)
			listed = a.listing(mine)
		}
		if gain := gainOver(mine, theirs); gain != "" {
			changes = append(changes, change(listed.Source, gain, listed.Text))
		}
	}
	return append(changes, sharedTmp(a, b)...)
}

// gainOver words what only the first of two grants allows, or returns "".
func gainOver(mine, theirs fsrules.Grant) string {
	// A deeper read_public skips the permissions of the directories above it.
	isDeeper := theirs.Level == fsrules.Public && len(mine.Top) > len(theirs.Top)
	switch {
	case mine.Level == fsrules.Public && (theirs.Level == fsrules.None || isDeeper):
		return "read what is world-readable in"
	case mine.Level <= theirs.Level:
		return ""
	case mine.Level == fsrules.Readable && theirs.Level == fsrules.Public:
		return "read, as root, what is not world-readable in"
	case mine.Level == fsrules.Readable:
		return "read"
	case theirs.Level == fsrules.None:
		return "read and write"
	}
	return "write"
}

// listing returns a grant's text and line.
func (s *side) listing(g fsrules.Grant) policies.Path {
	if g.Source == fsrules.WorkdirSource {
		g.Source = s.at("filesystem_policy", "include_workdir")
	}
	return g.Path
}

// sharedTmp lists the directories in which only a reaches other programs' entries.
func sharedTmp(a, b *side) []Change {
	var changes []Change
	for _, dir := range fsrules.TmpDirs() {
		foreign := fsrules.Resolve(dir) + fsrules.AnyEntry
		gains := a.files.SurelyCovering(foreign).Level > b.files.SurelyCovering(foreign).Level
		if gains && b.files.Nearest(foreign).OwnEntriesOnly {
			changes = append(changes, change(a.at("filesystem_policy", "shared_tmp"), "use other programs' entries in", dir))
		}
	}
	return changes
}
