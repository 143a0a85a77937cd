package fsrules

import (
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// TmpEntries knows which entries of /tmp and /var/tmp belong to the runs in one
// workdir. Every program of the host shares those directories, so a grant of
// one covers only these entries.
type TmpEntries interface {
	// Look reports whether an entry was made by such a run, or is a free name.
	Look(entry string) (own, free bool)
	// Granted reports whether the ruleset has a rule for the file now at path.
	Granted(path string) bool
}

// TmpDirs lists the temporary directories that every program of the host shares.
func TmpDirs() []string { return []string{"/tmp", "/var/tmp"} }

// grantsOwnEntriesOnly reports whether a grant of dir leaves out other programs' entries.
func (m *model) grantsOwnEntriesOnly(dir string) bool {
	// Whoever works in /tmp itself hands the tool what is there.
	isWorkdir := m.filesystem.IncludeWorkdir && dir == m.workdir
	return !m.filesystem.SharedTmp && !isWorkdir && slices.Contains(m.tmpDirs, dir)
}

// markTmp narrows the grants of the shared temporary directories.
func (m *model) markTmp() {
	for _, name := range TmpDirs() {
		m.tmpDirs = append(m.tmpDirs, Resolve(name))
	}
	for _, dir := range m.tmpDirs {
		g, granted := m.grants[dir]
		if granted && m.grantsOwnEntriesOnly(dir) {
			g.ownEntriesOnly = true
			g.replaceable = false
			m.grants[dir] = g
		}
	}
}

// TmpGrant is a temporary directory whose own entries the tool may use.
type TmpGrant struct {
	Dir      string
	Writable bool
}

// TmpGrants lists the grants that cover only the workdir's own entries.
func (r *Rules) TmpGrants() []TmpGrant {
	var list []TmpGrant
	for dir, g := range r.grants {
		if g.ownEntriesOnly {
			list = append(list, TmpGrant{Dir: dir, Writable: g.level == Writable})
		}
	}
	slices.SortFunc(list, func(a, b TmpGrant) int { return strings.Compare(a.Dir, b.Dir) })
	return list
}

// cover is the grant that applies to a path at this moment.
type cover struct {
	grant
	top string // the path that the grant is for; empty if there is none
	// tmpEntry is the entry of a temporary directory that the path lies in.
	tmpEntry string
	// foreign means that tmpEntry is another program's. The grant, if there is
	// one, is then that of a tree around the temporary directory.
	foreign bool
	// vacant means that nothing had the name tmpEntry.
	vacant bool
}

// covering is nearest, but looks at who owns an entry of a temporary directory.
func (m *model) covering(p string) cover {
	top, g := m.nearest(p)
	if !g.ownEntriesOnly {
		return cover{grant: g, top: top}
	}
	if p == top {
		// Names are no secret, and removing a tree opens the directory above it.
		return cover{grant: grant{level: Readable, dir: true, source: g.source}, top: top}
	}
	entry := entryBeneath(top, p)
	if m.host.Tmp != nil {
		own, free := m.host.Tmp.Look(entry)
		if own || free {
			g.replaceable = true
			return cover{grant: g, top: entry, tmpEntry: entry, vacant: free}
		}
	}
	outerTop, outer := m.nearest(parent(top))
	return cover{grant: outer, top: outerTop, tmpEntry: entry, foreign: true}
}

// entryBeneath returns the entry of dir that leads to p.
func entryBeneath(dir, p string) string {
	name, _, _ := strings.Cut(p[len(dir)+1:], "/")
	return dir + "/" + name
}

// tmpRights is what the kernel grants on an own entry. The broker makes every
// change, so only reading and running are needed.
func (r *Rules) tmpRights() uint64 {
	if r.programs.restricted {
		return readRights
	}
	return readRights | ll.AccessFSExecute
}

// kernelRightsInTmp is what rules for single entries add for p.
func (r *Rules) kernelRightsInTmp(p string, c cover) uint64 {
	if c.tmpEntry == "" || c.foreign {
		return 0
	}
	if r.host.Tmp.Granted(c.tmpEntry) || p != c.tmpEntry && r.host.Tmp.Granted(p) {
		return r.tmpRights()
	}
	return 0
}
