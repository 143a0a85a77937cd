package fsrules

import (
	"os"
	"path"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// What the ruleset will grant is planned here, so that its answers can be foretold.

func (r *Rules) planKernel() {
	r.kernel = make(map[string]uint64, usualGrants)
	for p, g := range r.grants {
		// A rule inside /proc lapses when the kernel evicts the entry from its cache.
		if g.level < Readable || paths.Within(parent(p), "/proc") {
			continue
		}
		// Landlock has no rule that takes rights away, so it gets only own entries.
		if g.ownEntriesOnly {
			continue
		}
		rights := uint64(readRights)
		if !r.programs.restricted {
			rights |= ll.AccessFSExecute
		}
		// Any directory could come to hold a protected file, so the broker makes
		// every change in one. It makes them in turn, so no rename can race a check.
		// It opens every regular file too, since it must save one first.
		if g.level == Writable && !g.dir && typeAt(p) != unix.S_IFREG && r.excepted(p, readOnly) == nil {
			rights |= writeRights
		}
		r.grantAround(p, rights)
	}
	if r.programs.restricted {
		for _, p := range r.programs.executable() {
			r.kernel[p] |= ll.AccessFSExecute
		}
	}
}

// grantAround grants a tree. If our state is in it, it grants what lies beside
// the way there instead, and the broker supplies the directories on the way.
func (r *Rules) grantAround(p string, rights uint64) {
	if r.host.State == "" || !paths.Within(r.host.State, p) {
		r.kernel[p] |= rights
		return
	}
	entries, _ := os.ReadDir(p) // unreadable: grant nothing in it
	for _, entry := range entries {
		child := path.Join(p, entry.Name())
		if child != r.host.State && entry.Type()&os.ModeSymlink == 0 {
			r.grantAround(child, rights)
		}
	}
}

func (r *Rules) kernelRights(p string) (rights uint64) {
	for at := p; at != ""; at = parent(at) {
		if granted := r.kernel[at]; granted != 0 && r.ruleHolds(at) {
			rights |= granted
		}
	}
	return rights
}

type inode struct{ dev, ino uint64 }

// ruleHolds reports whether p is still the file that its rule was made for. A
// rule is tied to an inode, so it is lost when someone replaces the file.
func (r *Rules) ruleHolds(p string) bool {
	r = r.enforced()
	// Nobody replaces /usr, and most opens are spared the look.
	if r.ruleInodes == nil || parent(p) == "/" && r.grants[p].level != Writable {
		return true
	}
	now, exists := inodeAt(p)
	if !exists {
		return true // then no call gets that far
	}
	return r.ruleInodes[p] == now
}

// Aliased reports whether the kernel would allow what d denies. Landlock goes by
// inode, so a bind mount or hard link can reach a grant under another name.
func (r *Rules) Aliased(d Decision) bool {
	if d.cause != notGranted || d.op != Read {
		return false
	}
	onTheWay := map[inode]bool{}
	for at := d.path; at != ""; at = parent(at) {
		id, exists := inodeAt(at)
		if exists {
			onTheWay[id] = true
		}
	}
	for p, rights := range r.kernel {
		if rights&readRights == 0 || paths.Within(d.path, p) {
			continue
		}
		id, exists := inodeAt(p)
		if exists && onTheWay[id] {
			return true
		}
	}
	return false
}

func inodeAt(p string) (id inode, exists bool) {
	var stat unix.Stat_t
	err := unix.Lstat(p, &stat)
	return inode{stat.Dev, stat.Ino}, err == nil
}

// kernelGrants works out Landlock's answer.
func (r *Rules) kernelGrants(op Op, p string, c cover) bool {
	var needed uint64
	switch op {
	case Read:
		needed = ll.AccessFSReadFile
	case Write:
		needed = ll.AccessFSWriteFile
	case Exec:
		needed = ll.AccessFSReadFile | ll.AccessFSExecute
	default:
		return false // the broker makes every change to a name
	}
	missing := r.kernelLacks(p, needed)
	return missing == 0 || missing&^r.kernelRightsInTmp(p, c) == 0
}

// kernelLacks returns those of some rights that no rule gives on p. It asks the
// outermost rules first, since those at the top need no look at the disk.
func (r *Rules) kernelLacks(p string, rights uint64) uint64 {
	if p == "" {
		return rights
	}
	missing := r.kernelLacks(parent(p), rights)
	if missing != 0 && r.kernel[p]&missing != 0 && r.ruleHolds(p) {
		missing &^= r.kernel[p]
	}
	return missing
}
