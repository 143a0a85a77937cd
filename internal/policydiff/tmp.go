package policydiff

import (
	"path"

	"github.com/sandboxd/sandboxd/fsrules"
)

func isTmp(dir string) bool {
	return dir == fsrules.Resolve("/tmp") || dir == fsrules.Resolve("/var/tmp")
}

// ownEntriesOnly reports whether a grant covers only what runs in the workdir made.
func (s *side) ownEntriesOnly(g grant) bool { return !s.Filesystem.SharedTmp && isTmp(g.top) }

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
	if !a.Filesystem.SharedTmp || b.Filesystem.SharedTmp {
		return nil
	}
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		if a.nearest(fsrules.Resolve(dir)).level > none {
			changes = append(changes, change(a.at("filesystem_policy", "shared_tmp"), "use other programs' entries in", dir))
		}
	}
	return changes
}
