package check

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/records"
)

// maxTreeEntries bounds the walk of a tree.
const maxTreeEntries = 500_000

// Plan returns the plan by which files are judged.
func (c *Checker) Plan() (*plan.Plan, error) {
	files, err := c.files()
	if err != nil {
		return nil, err
	}
	return files.Plan, nil
}

// Exposes reports whether a tool could choose what a path holds.
func (c *Checker) Exposes(path string) bool {
	files, err := c.files()
	return err != nil || files.rules.Exposes(path)
}

// IsUsersOwn reports whether a change to a resolved path belongs in the history.
func (c *Checker) IsUsersOwn(path string) bool {
	files, err := c.files()
	return err == nil && files.rules.IsUsersOwn(path)
}

// Hides reports whether a resolved path's name alone keeps a tool from reading it.
func (c *Checker) Hides(path string) bool {
	files, err := c.files()
	return err != nil || !files.rules.Decide(fsrules.Read, path).Allowed
}

// CheckRemoval answers for deleting an absolute name. If that is a link, it is
// the link that goes.
func (c *Checker) CheckRemoval(name string) (records.Answer, error) {
	files, err := c.files()
	if err != nil {
		return records.Answer{}, err
	}
	dir, base := filepath.Split(name)
	s := subject{path: filepath.Join(fsrules.Resolve(dir), base), links: linksTo(dir)}
	s.Exists = exists(s.path)
	return files.answer(fsrules.Delete, files.decide(fsrules.Delete, s)), nil
}

// Unreadable lists the topmost files and directories that a tool could not read
// beneath root, which must be resolved. Links are neither followed nor listed.
func (c *Checker) Unreadable(root string) ([]string, error) {
	files, err := c.files()
	if err != nil || files.isPlainProject(root) {
		return nil, err
	}
	var refused []string
	entries := 0
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		entries++
		switch {
		case entries > maxTreeEntries:
			return fmt.Errorf("%q holds more than %d entries, which is too many to judge; search a part of it", root, maxTreeEntries)
		case err != nil, entry.Type() == fs.ModeSymlink:
			return nil // what we cannot list, no search by this user can
		case path != "/proc" && files.rules.Decide(fsrules.Read, path).Allowed:
			return nil
		case entry.Type().IsRegular() && files.isHarmless(path):
			return nil
		}
		refused = append(refused, path)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return refused, err
}

// isHarmless reports whether a file can be read though it has a secret's name.
func (f *fileSide) isHarmless(path string) bool {
	s := subject{File: fsrules.File{Exists: true}, path: path}
	return f.forHarmless(f.rules.Decide(fsrules.Read, path), s).Allowed
}

// isPlainProject reports whether a tree is a part of the workdir from which
// nothing is taken back, so that it needs no walk.
func (f *fileSide) isPlainProject(root string) bool {
	host := f.Plan.Host
	if f.rules.Sealed() || !paths.Within(root, fsrules.Resolve(host.Workdir)) {
		return false
	}
	outline := fsrules.NewOutline(f.Plan.Bound, host.Workdir, host.Home)
	for _, other := range slices.Concat(outline.Tops(), fsrules.TmpDirs(), []string{fsrules.Resolve(host.State)}) {
		if other != root && paths.Within(other, root) {
			return false
		}
	}
	return outline.SurelyCovering(root).Level >= fsrules.Readable
}
