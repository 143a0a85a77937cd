package launcher

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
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

// gitVariables change what git stores, and hold no secret.
const gitVariables = "EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_DATE GIT_DEFAULT_HASH GIT_DEFAULT_REF_FORMAT GIT_TEMPLATE_DIR " +
	"GIT_ATTR_NOSYSTEM GIT_LFS_SKIP_SMUDGE"

// passGitConfig copies the caller's git configuration, without its secrets,
// into the private home. There, unlike in variables, a repository's own
// setting still wins.
func (p *plan) passGitConfig(home string, files *fsrules.Rules, env environment) error {
	config := gitconfig.CopyForTool(gitconfig.Sandbox{
		UserHome: p.host.Home,
		ToolHome: home,
		Exposed:  p.exposure(),
		Readable: func(path string) bool {
			// Elsewhere in /tmp it also matters who made the file, which the rules do not know.
			if inSystemTmp(path) && !paths.Within(path, fsrules.Resolve(p.host.Workdir)) {
				return false
			}
			return files.Decide(fsrules.Read, path).Allowed
		},
	})
	for _, file := range config.Files {
		err := p.writeForTool(file.Path, file.Text)
		if err == nil && file.Executable {
			err = os.Chmod(file.Path, 0o700)
		}
		if err != nil {
			return fmt.Errorf("copy git's configuration: %w", err)
		}
	}
	for name := range strings.FieldsSeq(gitVariables) {
		if os.Getenv(name) != "" {
			config.Variables[name] = os.Getenv(name)
		}
	}
	for name, value := range config.Variables {
		_, set := env[name]
		if !set {
			env[name] = value
		}
	}
	return nil
}

// linkRepositoryPaths makes a "~/" in the repository's own configuration lead
// to the caller's file, for the policy to allow or refuse. git would pass over
// a missing ignore list or include in silence.
func (p *plan) linkRepositoryPaths(home *os.Root) {
	for _, path := range gitconfig.HomePaths(repositoryConfig(p.host.Workdir)) {
		target := filepath.Join(p.host.Home, path)
		if unix.Access(target, unix.F_OK) == nil && p.makeDirForTool(home, filepath.Dir(path)) == nil {
			_ = home.Symlink(target, path) // a file of ours keeps its name
		}
	}
}

// repositoryConfig returns the configuration file of the repository that dir is in, or "".
func repositoryConfig(dir string) string {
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
