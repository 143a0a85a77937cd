package fsrules

import (
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/policies"
)

// Tools look upwards: they open each directory above the project, and read the
// project files that they find there. A tool that may read the workdir may do that
// too. Landlock can grant a directory only with all that is beneath it, so the
// broker makes these opens.
//
// Paths are judged once their links are resolved, so a link that has the name of
// a project file leads nowhere new.

// upwardsSource is the source of what is readable for lying above the workdir.
const upwardsSource = "above_workdir"

// upwards is what is known of the directories above the workdir.
type upwards struct {
	enabled bool
	// checkout is the one that the workdir is a subdirectory of, if the policy
	// grants its repository.
	checkout   checkout
	workspaces func() []workspace
}

// addUpwards grants the trees that programs are run from, which takes a rule in
// the kernel.
func (r *Rules) addUpwards(p *policies.Policy) {
	tool := p.Within
	readsNoFiles := tool != nil && !tool.Can(policies.FilesystemRead) && !tool.Can(policies.FilesystemWrite)
	if readsNoFiles || r.covering(r.workdir).level < Readable {
		return
	}
	r.upwards.enabled = true
	r.upwards.workspaces = sync.OnceValue(r.findWorkspaces)
	for dir := parent(r.workdir); dir != ""; dir = parent(dir) {
		if !r.isSharedDir(dir) {
			r.grantAbove(path.Join(dir, "node_modules"))
		}
	}
	r.addCheckout()
}

// grantAbove makes a directory readable, unless it is reached through a link.
func (r *Rules) grantAbove(dir string) {
	if typeAt(dir) != unix.S_IFDIR || Resolve(dir) != dir || paths.Within(r.workdir, dir) {
		return
	}
	if r.covering(dir).top == "" {
		r.grants[dir] = grant{level: Readable, dir: true, source: upwardsSource}
	}
}

// isSharedDir reports whether dir is where any user can leave a file.
func (m *model) isSharedDir(dir string) bool {
	return dir == sharedMemory || slices.Contains(m.tmpDirs, dir)
}

// mayBeProject reports whether all that is beneath dir can belong to one project.
// A stray manifest, or a repository of dotfiles, does not make the home directory one.
func (m *model) mayBeProject(dir string) bool {
	return dir != "/" && !m.isSharedDir(dir) && !paths.Within(Resolve(m.host.Home), dir)
}

// decideUpwards judges the reading of a path that no grant covers.
func (r *Rules) decideUpwards(p string) Decision {
	if !r.upwards.enabled || !r.readableUpwards(p) {
		return Decision{cause: notGranted}
	}
	for i := range r.hiddenElsewhere {
		e := &r.hiddenElsewhere[i]
		if e.matches(p) && (!e.liftable || !r.lifted(p)) {
			return e.refusal(Read, p, concealed)
		}
	}
	return Decision{Allowed: true, Rule: upwardsSource, byMode: true}
}

func (r *Rules) readableUpwards(p string) bool {
	switch typeAt(p) {
	case unix.S_IFDIR:
		return paths.Within(r.workdir, p) || r.inCheckout(p) || r.inWorkspace(p)
	case unix.S_IFREG:
		isProjectFile := r.isProjectFileAbove(p) || r.isMembersManifest(p)
		return isProjectFile && !holdsCredential(p) || r.readableInCheckout(p)
	}
	return false
}

// ForWatching adapts a decision to read to a watch. One on a directory above the
// workdir would report what the user does with the neighbours.
func (d Decision) ForWatching() Decision {
	if d.Rule == upwardsSource && d.byMode && typeAt(d.path) == unix.S_IFDIR {
		return Decision{op: d.op, path: d.path, cause: notGranted, lacks: lacks{grant: true}}
	}
	return d
}

// reachesUpwards reports whether looking upwards could read p, or something beneath it.
func (m *model) reachesUpwards(p string) bool {
	if m.levelAt(m.workdir) < Readable {
		return false
	}
	for at := p; at != ""; at = parent(at) {
		if path.Base(at) == "node_modules" && paths.Within(m.workdir, parent(at)) {
			return true
		}
	}
	return m.isProjectFileAbove(p)
}
