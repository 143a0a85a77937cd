package plan

import (
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Exposure returns a test for whether a tool could have chosen what a path
// holds, by writing the file or any link or directory on the way to it. The
// workdir counts even when it is read-only, as a repository is no more trusted.
func (p *Plan) Exposure() func(path string) bool {
	trees := sync.OnceValue(func() []string {
		trees := []string{fsrules.Resolve(p.Host.Workdir)}
		for _, grant := range p.Bound.Filesystem.ReadWrite {
			trees = append(trees, fsrules.Resolve(grant.Expand(p.Host.Workdir, p.Host.Home)))
		}
		return trees
	})
	return func(path string) bool {
		return slices.ContainsFunc(paths.Steps(path), func(step string) bool {
			return slices.ContainsFunc(trees(), func(tree string) bool { return p.exposes(tree, step) })
		})
	}
}

func (p *Plan) exposes(tree, path string) bool {
	if !paths.Within(path, tree) {
		return false
	}
	if !isSystemTmp(tree) || p.Bound.Filesystem.SharedTmp || tree == fsrules.Resolve(p.Host.Workdir) {
		return true
	}
	// Such a grant covers only what tools made, and no tool made the caller's home.
	home := fsrules.Resolve(p.Host.Home)
	inHome := paths.Within(path, home) && !isSystemTmp(home)
	return !inHome && !paths.Within(home, path)
}

func isSystemTmp(dir string) bool { return dir == "/tmp" || dir == "/var/tmp" }

// InSystemTmp reports whether a path lies in a temporary directory that the host shares.
func InSystemTmp(path string) bool {
	return paths.Within(path, "/tmp") || paths.Within(path, "/var/tmp")
}
