package hook

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/records"
)

// readTree is for a call that may read every file beneath a path.
func (j *judge) readTree(root string) error {
	unreadable, err := j.search(root)
	if err != nil {
		return err
	}
	j.refuseSearch(unreadable)
	return nil
}

// search judges the top of a search, and returns what it must not read below that.
func (j *judge) search(root string) ([]string, error) {
	err := j.read(root)
	// The resolved path is one of the readings too, so the others need no walk.
	if err != nil || j.refused() || root != fsrules.Resolve(root) || !isDir(root) || j.isOwn(fsrules.Read, root) {
		return nil, err
	}
	return j.checker.Unreadable(root)
}

func (j *judge) refuseSearch(unreadable []string) {
	if len(unreadable) > 0 {
		j.refuse(records.Violation{Kind: records.File, Operation: string(fsrules.Read), Target: unreadable[0],
			Reason: "The search would read this, which the policy does not allow. " +
				"Search a directory or a file type that leaves it out, or run grep with the shell tool."})
	}
}

// list judges a search for names, whose pattern may lead out of its directory.
func (j *judge) list(dir, pattern string) error {
	fixed := pattern
	if wildcard := strings.IndexAny(pattern, `*?[{(\`); wildcard >= 0 {
		fixed, _ = filepath.Split(pattern[:wildcard])
	}
	if leavesDirectory(pattern[len(fixed):]) {
		return errors.New("after its first wildcard, a pattern may not leave its directory; name the directory to search")
	}
	start := expandHome(fixed)
	if !filepath.IsAbs(start) {
		start = strings.TrimSuffix(dir+"/"+start, "/")
	}
	return j.each(cmp.Or(start, "/"), (*judge).read)
}

func leavesDirectory(pattern string) bool {
	names := strings.FieldsFunc(pattern, func(r rune) bool { return strings.ContainsRune("/{,}", r) })
	return slices.Contains(names, "..") || strings.Contains(pattern, "{/") || strings.Contains(pattern, ",/")
}

// exclusion returns a ripgrep glob that leaves out a path beneath root. A tool
// chooses names, so whatever a glob or its list could misread becomes a wildcard.
func exclusion(root, path string) string {
	below := strings.TrimPrefix(path, strings.TrimSuffix(root, "/"))
	return "!" + regexp.MustCompile(`[^A-Za-z0-9/._-]+`).ReplaceAllString(below, "*")
}

// couldMatch reports whether a search under a filter could read a path. Only a
// filter such as *.go or **/*.{ts,tsx} is relied on to leave anything out.
func couldMatch(filter, path string) bool {
	parts := regexp.MustCompile(`^(?:\*\*/)?\*\.(?:(\w+)|\{(\w+(?:,\w+)*)\})$`).FindStringSubmatch(filter)
	if parts == nil || isDir(path) {
		return true
	}
	extensions := strings.Split(strings.ToLower(cmp.Or(parts[1], parts[2])), ",")
	return slices.Contains(extensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
}
