package fsrules

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Git looks at its whole checkout, wherever it is started. In a subdirectory, a
// tool that is granted the repository may therefore list the checkout's
// directories, and read the files whose content git holds already.
//
// It goes by content, and not by the names in the index, because the tool can
// write the index. So the neighbours' untracked files and edits stay closed.

func (r *Rules) addCheckout() {
	c, found := r.workdirCheckout()
	if !found || c.top == r.workdir || r.covering(c.gitDir).level < Readable || !r.mayBeProject(c.top) {
		return
	}
	r.upwards.checkout = c
	// A commit must not pass over a hook for being unable to run it.
	for _, dir := range gitconfig.PlacesOf(c.allConfigs(r.host.Home), c.top, r.host.Home).Hooks {
		for _, hooks := range hookPaths(path.Clean(dir), c.top) {
			if paths.Within(hooks, c.top) {
				r.grantAbove(hooks)
			}
		}
	}
}

// inCheckout leaves out what the policy would hide at any depth of the workdir.
func (r *Rules) inCheckout(p string) bool {
	top := r.upwards.checkout.top
	if top == "" || !paths.Within(p, top) {
		return false
	}
	asInWorkdir := r.workdir + AnyEntry + p[len(top):]
	return r.excepted(asInWorkdir, hidden) == nil
}

func (r *Rules) readableInCheckout(p string) bool {
	if !r.inCheckout(p) {
		return false
	}
	if slices.Contains([]string{".git", ".gitignore", ".gitattributes"}, path.Base(p)) {
		return true
	}
	// This is how git tells a nested repository from a directory.
	if path.Base(p) == "HEAD" && isDotGit(parent(p)) {
		return true
	}
	fd, err := unix.Open(p, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && r.isTracked(p, fd, &stat)
}
