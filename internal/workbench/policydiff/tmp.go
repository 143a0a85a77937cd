package policydiff

import (
	"path"

	"github.com/sandboxd/sandboxd/fsrules"
)

func isTmp(dir string) bool {
	return dir == fsrules.Resolve("/tmp") || dir == fsrules.Resolve("/var/tmp")
}

// ownEntriesOnly reports whether a grant covers only what runs in the workdir made.
func (s *side) ownEntriesOnly(g grant) bool {
	isWorkdir := s.Filesystem.IncludeWorkdir && g.top == fsrules.Resolve(s.workdir)
	return !s.Filesystem.SharedTmp && !isWorkdir && isTmp(g.top)
}

// surelyCovering returns the grant that covers p whoever made it.
func (s *side) surelyCovering(p string) grant {
	g := s.nearest(p)
	if s.ownEntriesOnly(g) && g.top != p {
		return s.nearest(path.Dir(g.top))
	}
	return g
}

// sharedTmp lists the directories in which only a reaches other programs' entries.
func sharedTmp(a, b *side) (changes []Change) {
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		// No policy names this entry, so it stands for another program's.
		foreign := fsrules.Resolve(dir) + "/<entry>"
		if b.ownEntriesOnly(b.nearest(foreign)) && a.surelyCovering(foreign).level > b.surelyCovering(foreign).level {
			changes = append(changes, change(a.at("filesystem_policy", "shared_tmp"), "use other programs' entries in", dir))
		}
	}
	return changes
}
