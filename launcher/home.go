package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// furnishHome gives the tool what it needs of the caller's configuration, as
// files in its private home and as changes to env.
func (p *plan) furnishHome(home string, files *fsrules.Rules, env environment) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	err = errors.Join(p.passClientConfig(root, env), p.passGitConfig(home, files, env))
	if err != nil {
		return err
	}
	// Last, since a tool may have chosen the links' names, and a later write
	// of ours would go through one to the caller's own file.
	p.linkRepositoryPaths(root)
	return nil
}

// passClientConfig turns the variables that presets made from the caller's
// files back into files, which a project's own configuration outranks.
func (p *plan) passClientConfig(home *os.Root, env environment) error {
	if env["HOME"] != home.Name() || env["XDG_CONFIG_HOME"] != "" {
		return nil // the clients would not look there
	}
	for name, text := range p.policy.Clients.MoveSettings(env) {
		err := p.makeDirForTool(home, filepath.Dir(name))
		if err == nil {
			err = p.writeForTool(home.Name()+"/"+name, []byte(text))
		}
		if err != nil {
			return fmt.Errorf("write the tool's %s: %w", name, err)
		}
	}
	return nil
}

// makeDirForTool makes a directory of the private home, and those above it.
func (p *plan) makeDirForTool(home *os.Root, dir string) error {
	err := home.MkdirAll(dir, 0o700)
	for ; err == nil && dir != "." && p.user.switches(); dir = filepath.Dir(dir) {
		err = home.Lchown(dir, p.user.uid, p.user.gid)
	}
	return err
}

// exposure returns a test for whether a tool could have chosen what a path
// holds, by writing the file or any link or directory on the way to it. The
// workdir counts even when it is read-only, as a repository is no more trusted.
func (p *plan) exposure() func(path string) bool {
	trees := sync.OnceValue(func() []string {
		trees := []string{fsrules.Resolve(p.host.Workdir)}
		for _, grant := range p.policy.Filesystem.ReadWrite {
			trees = append(trees, fsrules.Resolve(grant.Expand(p.host.Workdir, p.host.Home)))
		}
		return trees
	})
	return func(path string) bool {
		return slices.ContainsFunc(paths.Steps(path), func(step string) bool {
			return slices.ContainsFunc(trees(), func(tree string) bool { return p.exposes(tree, step) })
		})
	}
}

func (p *plan) exposes(tree, path string) bool {
	if !paths.Within(path, tree) {
		return false
	}
	if !isSystemTmp(tree) || p.policy.Filesystem.SharedTmp || tree == fsrules.Resolve(p.host.Workdir) {
		return true
	}
	// Such a grant covers only what tools made, and no tool made the caller's home.
	home := fsrules.Resolve(p.host.Home)
	inHome := paths.Within(path, home) && !isSystemTmp(home)
	return !inHome && !paths.Within(home, path)
}

func isSystemTmp(dir string) bool { return dir == "/tmp" || dir == "/var/tmp" }

func inSystemTmp(path string) bool {
	return paths.Within(path, "/tmp") || paths.Within(path, "/var/tmp")
}
