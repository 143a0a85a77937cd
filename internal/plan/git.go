package plan

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// mainGitDir returns the repository's directory if workdir is a linked
// worktree, and otherwise "". An earlier tool may have written the .git file,
// so it counts only if the repository names this worktree in return.
func mainGitDir(workdir string) string {
	workdir = fsrules.Resolve(workdir)
	link := workdir + "/.git"
	own := pathInFile(link, "gitdir: ")
	if paths.Within(own, workdir) {
		return "" // the tool could have written both halves
	}
	main := filepath.Dir(filepath.Dir(own))
	if own == "" || filepath.Base(filepath.Dir(own)) != "worktrees" || pathInFile(own+"/gitdir", "") != link ||
		unix.Access(main+"/HEAD", unix.F_OK) != nil || unix.Access(main+"/objects/.", unix.F_OK) != nil {
		return ""
	}
	return main
}

// pathInFile reads one of git's files that hold a path, and resolves it.
func pathInFile(name, prefix string) string {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0) // it may be a FIFO
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(file, unix.PathMax))
	path, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !ok {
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
		return cmp.Or(mainGitDir(dir), pathInFile(dir+"/.git", "gitdir: "), dir+"/.git") + "/config"
	}
	return ""
}
