package fsrules

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// parent is path.Dir for clean absolute paths, and "" above the root.
func parent(p string) string {
	i := strings.LastIndexByte(p, '/')
	switch {
	case i < 0 || p == "/":
		return ""
	case i == 0:
		return "/"
	}
	return p[:i]
}

// Whatever protects a name ignores letter case, as some file systems do.

func isAmong(name string, names ...string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}

func withinFold(p, dir string) bool {
	return hasPrefixFold(p, dir) && paths.Within(p, p[:len(dir)])
}
