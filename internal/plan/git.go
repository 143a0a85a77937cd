package plan

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// mainGitDir returns the directory of the repository that the workdir belongs to,
// if that lies outside it, and otherwise "".
func (p *Plan) mainGitDir(checkoutMark func(dir string) string) string {
	workdir := fsrules.Resolve(p.Host.Workdir)
	top := p.nearestCheckout(workdir)
	if top == "" {
		return ""
	}
	// A tool must not gain a repository by removing the .git that stood before it.
	for dir := workdir; dir != top; dir = filepath.Dir(dir) {
		mark := checkoutMark(dir)
		if mark != "" {
			p.Warn("%q had a repository of its own, so the one in %q is not granted; if you removed it yourself, remove %q too", dir, top, mark)
			return ""
		}
	}
	info, err := os.Lstat(top + "/.git")
	switch {
	case err != nil:
		return ""
	case info.Mode().IsRegular():
		return cmp.Or(repositoryOfWorktree(top), repositoryOfSubmodule(top))
	case top != workdir && info.IsDir() && isRepository(top+"/.git"):
		return top + "/.git"
	}
	return ""
}

// NestedCheckout returns the top of the workdir's checkout if that lies in
// another, and otherwise "". A run marks it before the tool starts, whatever the
// policy, since the next run's policy may grant "${main_git_dir}".
func (p *Plan) NestedCheckout() string {
	top := p.nearestCheckout(fsrules.Resolve(p.Host.Workdir))
	if top == "" || p.checkoutAbove(top) == "" {
		return ""
	}
	return top
}

// nearestCheckout returns the nearest directory with a .git entry, or "".
func (p *Plan) nearestCheckout(workdir string) string {
	if hasDotGit(workdir) {
		return workdir
	}
	return p.checkoutAbove(workdir)
}

func (p *Plan) checkoutAbove(dir string) string {
	top := filepath.Dir(dir)
	for top != "/" && !hasDotGit(top) {
		top = filepath.Dir(top)
	}
	if top == "/" {
		return ""
	}
	home := fsrules.Resolve(p.Host.Home)
	for dir != top {
		dir = filepath.Dir(dir)
		// A repository of dotfiles is not that of every project in the home directory.
		if paths.Within(home, dir) || isOpenToAll(dir) {
			return ""
		}
	}
	return top
}

func hasDotGit(dir string) bool {
	var stat unix.Stat_t
	return unix.Lstat(dir+"/.git", &stat) == nil
}

// isOpenToAll reports whether dir is one such as /tmp, where anyone can plant a .git.
func isOpenToAll(dir string) bool {
	const stickyAndWritable = unix.S_ISVTX | unix.S_IWOTH
	var stat unix.Stat_t
	return unix.Stat(dir, &stat) != nil || stat.Mode&stickyAndWritable == stickyAndWritable
}

func isRepository(dir string) bool {
	return unix.Access(dir+"/HEAD", unix.F_OK) == nil && unix.Access(dir+"/objects/.", unix.F_OK) == nil
}

// repositoryOfSubmodule returns the repository of a submodule's checkout, or "".
// As for a worktree, the repository must name the checkout in return.
func repositoryOfSubmodule(top string) string {
	own := pathInFile(top+"/.git", "gitdir: ")
	if own == "" || paths.Within(own, top) || !isRepository(own) {
		return ""
	}
	for _, tree := range gitconfig.WorkTrees(readRegular(own+"/config", gitconfig.MaxBytes)) {
		if filepath.Join(own, tree) == top {
			return own
		}
	}
	return ""
}

// repositoryOfWorktree returns the main repository of a linked worktree, or "".
// An earlier tool may have written the .git file, so it counts only if the
// repository names this worktree in return.
func repositoryOfWorktree(top string) string {
	link := top + "/.git"
	own := pathInFile(link, "gitdir: ")
	if paths.Within(own, top) {
		return "" // the tool could have written both halves
	}
	main := filepath.Dir(filepath.Dir(own))
	if own == "" || filepath.Base(filepath.Dir(own)) != "worktrees" || pathInFile(own+"/gitdir", "") != link || !isRepository(main) {
		return ""
	}
	return main
}

// readRegular returns the start of a regular file, or nothing.
func readRegular(name string, limit int64) []byte {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0) // it may be a FIFO
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return text
}

// pathInFile reads one of git's files that hold a path, and resolves it.
func pathInFile(name, prefix string) string {
	text := readRegular(name, unix.PathMax)
	path, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !ok || path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Dir(name) + "/" + path
	}
	return fsrules.Resolve(path)
}

// RepositoryConfig returns the configuration file of the repository that dir is in, or "".
func RepositoryConfig(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir + "/.git")
		if err != nil {
			continue
		}
		if info.IsDir() {
			return dir + "/.git/config"
		}
		return cmp.Or(repositoryOfWorktree(fsrules.Resolve(dir)), pathInFile(dir+"/.git", "gitdir: "), dir+"/.git") + "/config"
	}
	return ""
}
