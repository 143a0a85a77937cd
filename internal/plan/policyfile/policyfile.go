// Package policyfile writes the files that runs are judged by: policies, rules and guardrails.
package policyfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

// ErrChanged means that a file no longer holds what its editor had read.
var ErrChanged = errors.New("the file has changed since it was read")

// Replace gives a file new text, provided that it still holds old. A nil old means
// that it must not exist, and a nil text removes it. The name is not followed if it is a link.
//
// A run that starts meanwhile reads all of one text or all of the other: half of a policy
// can be valid, and lack its deny rules.
func Replace(dir *os.Root, name string, old, text []byte) error {
	// Two of our own editors take turns. Nothing makes any other wait.
	locked, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer locked.Close()
	if err := unix.Flock(int(locked.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("another program has locked %s; try again", dir.Name())
	}
	defer func() { _ = unix.Flock(int(locked.Fd()), unix.LOCK_UN) }() // a concurrent fork may hold a copy

	info, err := confirm(dir, name, old)
	if err != nil {
		return err
	}
	if text == nil {
		return errors.Join(dir.Remove(name), locked.Sync())
	}
	// No tool may touch a name that starts so, even in a directory that it can write.
	draft := fsrules.ReviewedPrefix + rand.Text()
	err = write(dir, draft, text, info)
	if err == nil {
		err = dir.Rename(draft, name)
	}
	if err != nil {
		_ = dir.Remove(draft)
		return err
	}
	return locked.Sync()
}

// ReplacePath is Replace for a path, which is followed to the file that it leads to.
func ReplacePath(path string, old, text []byte) error {
	resolved := fsrules.Resolve(path)
	dir, err := os.OpenRoot(filepath.Dir(resolved))
	if err != nil {
		return err
	}
	defer dir.Close()
	return Replace(dir, filepath.Base(resolved), old, text)
}

// Writable reports whether ReplacePath is likely to be permitted.
func Writable(path string) bool {
	resolved := fsrules.Resolve(path)
	info, err := os.Lstat(resolved)
	return err == nil && info.Mode().IsRegular() && unix.Access(resolved, unix.W_OK) == nil && unix.Access(filepath.Dir(resolved), unix.W_OK) == nil
}

// confirm returns nil for a file that is rightly absent.
func confirm(dir *os.Root, name string, old []byte) (fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && old == nil:
		return nil, nil
	case errors.Is(err, fs.ErrNotExist), err == nil && (old == nil || info.Size() != int64(len(old))):
		return nil, ErrChanged
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a regular file", name)
	}
	now, err := dir.ReadFile(name)
	if err == nil && !bytes.Equal(now, old) {
		err = ErrChanged
	}
	return info, err
}

// write gives the new file the owner and mode of the one that it replaces.
func write(dir *os.Root, name string, text []byte, replaced fs.FileInfo) error {
	mode := fs.FileMode(0o644)
	if replaced != nil {
		mode = 0o600
	}
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if replaced != nil {
		owner := replaced.Sys().(*syscall.Stat_t)
		err = errors.Join(err, file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(replaced.Mode().Perm()))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
