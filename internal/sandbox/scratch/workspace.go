package scratch

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Workspace is what lasts between the runs of one user in one workdir. A tool
// can poison what it keeps there, so no other workdir or user shares it.
type Workspace struct {
	State    string
	Workdir  string // resolved
	UID, GID int    // the tool's
}

func (w Workspace) dir() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", w.UID, w.Workdir))
	return filepath.Join(w.State, "caches", hex.EncodeToString(sum[:12]))
}

// CachePath returns the directory that "${cache}" stands for, without making it.
func (w Workspace) CachePath() string { return w.dir() + "/files" }

// Cache returns that directory, and makes it if need be.
func (w Workspace) Cache() (string, error) { return w.make("files") }

// make returns a directory of the workspace that the tool's user owns.
func (w Workspace) make(name string) (string, error) {
	dir := w.dir()
	part := filepath.Join(dir, name)
	_, err := os.Lstat(dir + "/workdir")
	known := err == nil
	if known && isDir(part) {
		return part, nil
	}
	if !known {
		pruneCaches(filepath.Dir(dir))
	}
	// Concurrent runs may all get here. The link comes last, as it says that the rest is there.
	steps := []func() error{
		func() error { return mkdirPassable(filepath.Dir(dir)) },
		func() error { return mkdirPassable(dir) },
		func() error { return w.mkdir(part) },
		func() error { return os.Symlink(w.Workdir, dir+"/workdir") },
	}
	for _, step := range steps {
		if err := step(); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return part, nil
}

// mkdir makes a directory for the tool's user, unless it is there.
func (w Workspace) mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Lchown(dir, w.UID, w.GID)
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// pruneCaches removes the workspaces whose workdir has gone.
func pruneCaches(all string) {
	entries, _ := os.ReadDir(all)
	for _, entry := range entries {
		dir := filepath.Join(all, entry.Name())
		workdir, err := os.Readlink(dir + "/workdir")
		if err != nil {
			continue
		}
		_, err = os.Lstat(workdir)
		if errors.Is(err, fs.ErrNotExist) {
			_ = removeTree(dir) // the next new workspace tries again
		}
	}
}
