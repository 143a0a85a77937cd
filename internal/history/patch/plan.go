package patch

import (
	"bytes"
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

// Why a change is left out of the patch.
const (
	whyHidden     = "hidden"
	whyOutside    = "outside the workdir"
	whyGit        = "git's own files"
	whyDirectory  = "empty directory"
	whySpecial    = "FIFO, socket or device"
	whyAttributes = "only permissions, owner or attributes"
	whyTime       = "only the time"
	whyTooLarge   = "larger than 32 MiB"
	whyNotKept    = "content not kept"
	whyDependent  = "needs a change that is left out"
)

// side is a file before or after an edit. It has no state where there was none.
type side struct {
	path  string
	state *history.State
}

func (s side) exists() bool { return s.state != nil }

// edit is one section of a patch. Both its sides are of one type, if both exist.
type edit struct {
	records.Change
	before, after side
	sameContent   bool
	omitted       string
}

func (e *edit) fileType() uint32 { return cmp.Or(e.before.state.Type(), e.after.state.Type()) }

func (e *edit) sides() []side {
	return slices.DeleteFunc([]side{e.before, e.after}, func(s side) bool { return !s.exists() })
}

func deletion(s side) *edit {
	return &edit{Change: records.Change{Path: s.path, Kind: records.Deleted}, before: s, after: side{path: s.path}}
}

func creation(s side) *edit {
	return &edit{Change: records.Change{Path: s.path, Kind: records.Created}, before: side{path: s.path}, after: s}
}

// plan has a run's edits, in an order in which git can apply them both ways.
type plan struct {
	Options
	run       *history.Run
	contents  *history.Contents
	edits     []*edit
	bytesRead int64
	// hasGaps says that the run changed more than it could list.
	hasGaps bool
}

func newPlan(run *history.Run, options Options) *plan {
	p := &plan{Options: options, run: run, contents: run.Contents()}
	changes := run.Changes()
	p.hasGaps = !run.Complete() && !slices.ContainsFunc(changes, func(c history.Change) bool { return c.Unsaved != "" })
	hidden := options.hiddenFiles(changes)
	directories := parentsOf(changes)
	for _, c := range changes {
		if !p.isWanted(c) {
			continue
		}
		for _, e := range p.editsOf(c) {
			if directories.imply(e) {
				continue
			}
			e.omitted = p.whyOmitted(e, hidden)
			p.edits = append(p.edits, e)
		}
	}
	if !options.Terminal && !options.Stat {
		omitDependents(p.edits)
	}
	p.edits = refillsLast(p.edits)
	return p
}

// hiddenFiles goes by ID, so that a secret stays hidden under any other name.
func (o Options) hiddenFiles(changes []history.Change) map[string]bool {
	hidden := map[string]bool{}
	for _, c := range changes {
		isHidden := c.Hidden || o.Hides != nil && (o.Hides(c.Path) || c.From != "" && o.Hides(c.From))
		for _, state := range []*history.State{c.Before, c.After, c.Replaced} {
			if isHidden && state != nil {
				hidden[state.ID] = true
			}
		}
	}
	return hidden
}

// parents has the directories that held a changed file before the run, and after it.
type parents struct{ before, after map[string]bool }

func parentsOf(changes []history.Change) parents {
	p := parents{before: map[string]bool{}, after: map[string]bool{}}
	for _, c := range changes {
		if c.Before != nil {
			p.before[filepath.Dir(cmp.Or(c.From, c.Path))] = true
		}
		if c.Replaced != nil {
			p.before[filepath.Dir(c.Path)] = true
		}
		if c.After != nil {
			p.after[filepath.Dir(c.Path)] = true
		}
	}
	return p
}

// imply reports whether an edit is of a directory that comes or goes with the files in it.
func (p parents) imply(e *edit) bool {
	if e.fileType() != unix.S_IFDIR || e.Kind == records.Metadata {
		return false
	}
	if e.after.exists() {
		return p.after[e.after.path]
	}
	return p.before[e.before.path]
}

func (p *plan) isWanted(c history.Change) bool {
	return len(p.Paths) == 0 || slices.ContainsFunc(p.Paths, func(top string) bool {
		return isWithin(c.Path, top) || c.From != "" && isWithin(c.From, top)
	})
}

func isWithin(path, top string) bool {
	return path == top || strings.HasPrefix(path, strings.TrimSuffix(top, "/")+"/")
}

// editsOf splits what git cannot say in one section.
func (p *plan) editsOf(c history.Change) []*edit {
	var edits []*edit
	if c.Replaced != nil {
		edits = append(edits, deletion(side{c.Path, c.Replaced}))
	}
	e := &edit{Change: c.Change, before: side{cmp.Or(c.From, c.Path), c.Before}, after: side{c.Path, c.After}, sameContent: c.SameContent}
	if !e.before.exists() || !e.after.exists() {
		return append(edits, e)
	}
	if c.Before.Type() != c.After.Type() || p.whyOutOfReach(e.before) != p.whyOutOfReach(e.after) {
		return append(edits, deletion(e.before), creation(e.after))
	}
	if e.fileType() == unix.S_IFLNK {
		e.sameContent = c.Before.Target == c.After.Target
	}
	return append(edits, e)
}

func (p *plan) whyOmitted(e *edit, hidden map[string]bool) string {
	sides := e.sides()
	outOfReach := p.whyOutOfReach(sides[0])
	switch {
	case slices.ContainsFunc(sides, func(s side) bool { return hidden[s.state.ID] }):
		return whyHidden
	case outOfReach != "":
		return outOfReach
	case e.Kind == records.Metadata && gitMode(e.before.state) == gitMode(e.after.state):
		return whyNoPatch(e.before.state, e.after.state)
	case e.fileType() == unix.S_IFDIR:
		return whyDirectory
	case e.fileType() != unix.S_IFREG && e.fileType() != unix.S_IFLNK:
		return whySpecial
	case e.sameContent:
		return ""
	case slices.ContainsFunc(sides, func(s side) bool { return s.state.Size > maxFileBytes }):
		return whyTooLarge
	case !p.hasContents(e):
		return whyNotKept
	}
	return ""
}

// whyNoPatch says how two files differ that are the same to git.
func whyNoPatch(before, after *history.State) string {
	sameOwner := before.UID == after.UID && before.GID == after.GID
	if before.Mode == after.Mode && sameOwner && maps.EqualFunc(before.Xattrs, after.Xattrs, bytes.Equal) {
		return whyTime
	}
	return whyAttributes
}

// whyOutOfReach says why git apply would refuse a path, and with it the whole patch.
func (p *plan) whyOutOfReach(s side) string {
	workdir := string(p.run.Workdir)
	if !isWithin(s.path, workdir) {
		return whyOutside
	}
	if isReservedByGit(p.relative(s.path), s.state.Type() == unix.S_IFLNK) {
		return whyGit
	}
	return ""
}

// relative leaves a path outside the workdir as it is.
func (p *plan) relative(path string) string {
	workdir := string(p.run.Workdir)
	if path == workdir {
		return "."
	}
	return strings.TrimPrefix(path, strings.TrimSuffix(workdir, "/")+"/")
}
