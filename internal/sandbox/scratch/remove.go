package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxOpenLevels bounds the descriptors that removing a tree holds. A tool can
	// nest directories far deeper than a server has descriptors.
	maxOpenLevels = 8
	namesAtOnce   = 1024
)

// removeTree follows no link, and also removes directories that the tool made
// read-only, as Go's module cache does.
func removeTree(path string) error {
	if err := removeEntry(unix.AT_FDCWD, path, nil, 0); err != nil {
		return fmt.Errorf("remove %q: %w", path, err)
	}
	return nil
}

// removeEntry removes a name in parent. top is the tree's first directory, and
// what lies too deep is moved there, to be removed in its turn.
func removeEntry(parent int, name string, top *os.File, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		err = removeFullDir(parent, name, top, depth)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func removeFullDir(parent int, name string, top *os.File, depth int) error {
	dir, err := openToEmpty(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if depth == maxOpenLevels {
		return unix.Renameat(parent, name, int(top.Fd()), rand.Text())
	}
	if top == nil {
		top = dir
	}
	for {
		names, err := dir.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		}
		if err != nil {
			return err
		}
		for _, child := range names {
			if err := removeEntry(int(dir.Fd()), child, top, depth+1); err != nil {
				return err
			}
		}
		// Removing and adding names leaves the position undefined.
		if _, err := dir.Seek(0, io.SeekStart); err != nil {
			return err
		}
	}
}

// openToEmpty opens a directory, having first given its owner every permission.
func openToEmpty(parent int, name string) (*os.File, error) {
	held, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(held)
	link := linkTo(held)
	_ = unix.Chmod(link, 0o700) // if it was needed, the open says so
	return os.Open(link)
}
