package fsrules

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
)

// A policy that wants no record of reads can leave them to Landlock, which is much
// quicker than trapping them. That takes a policy whose reads Landlock can express.

// maxPublicEntries bounds the walk of the read_public trees. /etc has a few thousand.
const maxPublicEntries = 20_000

// kernelReads is whether reads are left to the kernel, or else why not.
type kernelReads struct {
	enabled  bool
	obstacle string
}

// KernelReads reports whether opens for reading can skip the broker.
func (r *Rules) KernelReads() bool { return r.kernelReads.enabled }

// WhyReadsAreTrapped names the part of the policy that only the broker can
// enforce. It is empty if the policy asks for reads to be watched.
func (r *Rules) WhyReadsAreTrapped() string { return r.kernelReads.obstacle }

// keepReadsInKernel leaves reads to the kernel if the policy allows that. The
// tool then loses what only the broker could add, such as looking upwards.
func (r *Rules) keepReadsInKernel(watch policies.Watch) {
	if watch == policies.WatchAll {
		return
	}
	r.kernelReads.obstacle = r.findObstacle()
	if r.kernelReads.obstacle != "" {
		return
	}
	public := publicWalk{grants: r.grants, rights: map[string]uint64{}}
	for top, g := range r.grants {
		if g.level == Public {
			public.visit(top)
		}
	}
	if public.entries > maxPublicEntries {
		r.kernelReads.obstacle = fmt.Sprintf("read_public covers more than %d entries", maxPublicEntries)
		return
	}
	for p, rights := range public.rights {
		r.kernel[p] |= rights
	}
	r.upwards.enabled = false
	r.kernelReads.enabled = true
}

func (r *Rules) findObstacle() string {
	switch {
	case r.hidesFiles:
		return "files are hidden"
	case r.LimitsExec():
		return "exec limits the programs"
	case r.kernelRights("/proc")&readRights != readRights:
		return "the tool may read only its own part of /proc"
	case r.upwards.checkout.top != "":
		return "git reads above the workdir"
	}
	for _, p := range slices.Sorted(maps.Keys(r.grants)) {
		g := r.grants[p]
		switch {
		case g.ownEntriesOnly && r.kernelRights(p) == 0:
			return fmt.Sprintf("the tool may read only its own entries in %q", p)
		case g.level < Readable:
			continue
		case g.level == Writable && typeAt(p) == 0:
			return fmt.Sprintf("%q does not exist yet", p)
		case r.kernelRights(p) == 0:
			return fmt.Sprintf("%q holds sandboxd's own state", p)
		}
	}
	return ""
}

// publicWalk turns read_public trees into Landlock rules. Each file gets a rule
// of its own, since one for its directory would also cover a secret that
// someone puts there later.
type publicWalk struct {
	grants  map[string]grant
	rights  map[string]uint64
	entries int
}

// visit reports whether any user may list every directory at and beneath p.
func (w *publicWalk) visit(p string) (listable bool) {
	if g, granted := w.grants[p]; granted && g.level != Public {
		return g.level != None
	}
	var stat unix.Stat_t
	if err := unix.Lstat(p, &stat); err != nil {
		return false
	}
	public := stat.Mode&unix.S_IROTH != 0
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if public {
			w.rights[p] = ll.AccessFSReadFile
		}
		return true
	}
	if stat.Mode&unix.S_IXOTH == 0 {
		return false
	}
	// The right to list reaches all the way down.
	listable = w.visitEntries(p) && public
	if listable {
		w.rights[p] = ll.AccessFSReadDir
	}
	return listable
}

func (w *publicWalk) visitEntries(dir string) (listable bool) {
	entries, err := os.ReadDir(dir)
	w.entries += len(entries)
	if err != nil || w.entries > maxPublicEntries {
		return false
	}
	listable = true
	for _, entry := range entries {
		// A link is judged by where it leads.
		if entry.Type() != fs.ModeSymlink && !w.visit(path.Join(dir, entry.Name())) {
			listable = false
		}
	}
	return listable
}
