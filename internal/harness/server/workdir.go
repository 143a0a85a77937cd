package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
)

func realDir(name string) (string, error) {
	info, err := os.Stat(name)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%q is not a directory", name)
	}
	name, err = filepath.Abs(name)
	return fsrules.Resolve(name), err
}

func resolveRoots(given []string) (roots []string, err error) {
	if len(given) == 0 {
		given = []string{"."}
	}
	for _, name := range given {
		root, err := realDir(name)
		if err != nil {
			return nil, fmt.Errorf("--root: %w", err)
		}
		if root == "/" {
			return nil, errors.New("with / as a root, a client could grant itself any directory; give --root DIR")
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// workdir resolves a client's directory. The policy grants it, so where it may
// lie is the operator's choice.
func (s *Server) workdir(given string) (string, error) {
	path := given
	if !filepath.IsAbs(path) {
		path = s.config.Roots[0] + "/" + path
	}
	path = fsrules.Resolve(path)
	if !s.underRoot(path) {
		return "", forbidden.because("the workdir %.200q is not under a root of this server: %s", given, strings.Join(s.config.Roots, ", "))
	}
	if _, err := realDir(path); err != nil {
		return "", badRequest.because("the workdir %.200q is not a directory", cmp.Or(given, path))
	}
	return path, nil
}

func (s *Server) underRoot(path string) bool {
	return slices.ContainsFunc(s.config.Roots, func(root string) bool { return paths.Within(path, root) })
}
