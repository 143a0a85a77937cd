package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/gitconfig"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/plan"
)

// gitVariables change what git stores, and hold no secret.
const gitVariables = "EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_DATE GIT_DEFAULT_HASH GIT_DEFAULT_REF_FORMAT GIT_TEMPLATE_DIR " +
	"GIT_ATTR_NOSYSTEM GIT_LFS_SKIP_SMUDGE"

// passGitConfig copies the caller's git configuration, without its secrets,
// into the private home. There, unlike in variables, a repository's own
// setting still wins.
func (s *Sandbox) passGitConfig() error {
	config := gitconfig.CopyForTool(gitconfig.Sandbox{
		UserHome: s.Plan.Host.Home,
		ToolHome: s.dirs.Home,
		Exposed:  s.files.Exposes,
		Readable: func(path string) bool {
			// Elsewhere in /tmp it also matters who made the file, which the rules do not know.
			if inSystemTmp(path) && !paths.Within(path, fsrules.Resolve(s.Plan.Host.Workdir)) {
				return false
			}
			return s.files.Decide(fsrules.Read, path).Allowed
		},
	})
	for _, file := range config.Files {
		err := s.writeForTool(file.Path, file.Text)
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
		_, set := s.env[name]
		if !set {
			s.env[name] = value
		}
	}
	return nil
}

// linkRepositoryPaths makes a "~/" in the repository's own configuration lead
// to the caller's file, for the policy to allow or refuse. git would pass over
// a missing ignore list or include in silence.
func (s *Sandbox) linkRepositoryPaths(home *os.Root) {
	for _, path := range gitconfig.HomePaths(plan.RepositoryConfig(s.Plan.Host.Workdir)) {
		target := filepath.Join(s.Plan.Host.Home, path)
		if unix.Access(target, unix.F_OK) == nil && s.makeDirForTool(home, filepath.Dir(path)) == nil {
			_ = home.Symlink(target, path) // a file of ours keeps its name
		}
	}
}

func inSystemTmp(path string) bool {
	return slices.ContainsFunc(fsrules.TmpDirs(), func(dir string) bool { return paths.Within(path, dir) })
}
