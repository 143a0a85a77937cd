package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the kernel's limit on symlinks in one path.
const maxLinks = 40

// Steps returns every name that the kernel looks up to follow an absolute
// path, each without links above it. Whoever can replace one of them chooses
// which file the path names.
func Steps(path string) []string {
	var steps []string
	at := "/"
	for links := 0; path != "" && links <= maxLinks; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(at, name)
		if next == at {
			continue
		}
		steps = append(steps, next)
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		links++
		path = target + "/" + path
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return steps
}
