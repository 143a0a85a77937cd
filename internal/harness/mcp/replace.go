package mcp

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// This is the helper's write. It makes the new content under a staging name and
// renames that, so that a failure or a kill leaves the old file as it was.

// errMustKeepFile means that a new file could not stand in for the old one.
var errMustKeepFile = errors.New("the file cannot be replaced")

// write comes after any approval, so its check covers the time spent waiting.
func (o helperOrder) write(path string) error {
	// Opened for writing, so that the sandbox judges and records the real target.
	file, err := openRegular(path, unix.O_RDWR)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && o.SHA256 != "":
		return errChanged
	case missing:
		return o.create(path)
	case err != nil:
		return err
	}
	err = o.change(file)
	return errors.Join(err, file.Close())
}

func (o helperOrder) change(file *os.File) error {
	before, err := o.readUnchanged(file)
	if err != nil {
		return err
	}
	err = o.replace(file)
	if errors.Is(err, errMustKeepFile) {
		return overwrite(file, before, []byte(o.Content))
	}
	return err
}

func (o helperOrder) readUnchanged(file *os.File) ([]byte, error) {
	text, err := io.ReadAll(io.NewSectionReader(file, 0, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case !changeable(text) || o.SHA256 == "" && bytes.IndexByte(text, 0) >= 0:
		return nil, errUnchangeable
	case o.SHA256 == "":
		return nil, errUnread
	case o.SHA256 != digest(string(text)):
		return nil, errChanged
	}
	return text, nil
}

func (o helperOrder) create(path string) error {
	dir, err := openParent(path, true)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := filepath.Base(path)
	if o.Staging == "" {
		return o.createAs(dir, name)
	}
	err = o.createAs(dir, o.Staging)
	if err != nil {
		return err
	}
	err = unix.Renameat2(dir, o.Staging, dir, name, unix.RENAME_NOREPLACE)
	if err != nil {
		_ = unix.Unlinkat(dir, o.Staging, 0)
	}
	switch {
	case errors.Is(err, unix.EEXIST):
		return errUnread
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EXDEV): // NFS, for one, lacks the flag
		return o.createAs(dir, name)
	}
	return err
}

// createAs leaves no file unless it holds all of the content.
func (o helperOrder) createAs(dir int, name string) error {
	file, err := createIn(dir, name, 0o666)
	if err != nil {
		return err
	}
	err = errors.Join(o.fill(file), file.Close())
	if err != nil {
		_ = unix.Unlinkat(dir, name, 0)
	}
	return err
}

func createIn(dir int, name string, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// fill syncs, since some file systems report a full disk only then.
func (o helperOrder) fill(file *os.File) error {
	_, err := file.WriteString(o.Content)
	if err == nil {
		err = file.Sync()
	}
	return errors.Unwrap(err) // the staging name would only confuse
}

func (o helperOrder) replace(old *os.File) error {
	if o.Staging == "" {
		return errMustKeepFile
	}
	dir, err := openParent(old.Name(), false)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	staged, err := createIn(dir, o.Staging, 0o600)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return errMustKeepFile
	}
	if err != nil {
		return err
	}
	defer staged.Close()
	err = o.moveOver(dir, staged, old)
	if err != nil {
		_ = unix.Unlinkat(dir, o.Staging, 0)
	}
	return err
}

func (o helperOrder) moveOver(dir int, staged, old *os.File) error {
	err := makeAlike(staged, old)
	if err != nil {
		return err
	}
	err = o.fill(staged)
	if err != nil {
		return err
	}
	// A sync can take seconds, in which someone may have saved the file.
	_, err = o.readUnchanged(old)
	if err != nil {
		return err
	}
	name := filepath.Base(old.Name())
	if !isAt(dir, name, old) {
		return errChanged
	}
	err = unix.Renameat(dir, o.Staging, dir, name)
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EXDEV) { // the file is a mount of its own
		return errMustKeepFile
	}
	return err
}

func isAt(dir int, name string, file *os.File) bool {
	var named, opened unix.Stat_t
	err := errors.Join(unix.Fstatat(dir, name, &named, unix.AT_SYMLINK_NOFOLLOW), unix.Fstat(int(file.Fd()), &opened))
	return err == nil && named.Dev == opened.Dev && named.Ino == opened.Ino
}

// makeAlike gives staged the old file's mode. It fails if replacing that file
// would lose its other names, its owners or its extended attributes.
func makeAlike(staged, old *os.File) error {
	var ours, theirs unix.Stat_t
	err := errors.Join(unix.Fstat(int(staged.Fd()), &ours), unix.Fstat(int(old.Fd()), &theirs))
	if err != nil {
		return err
	}
	if theirs.Nlink > 1 || ours.Uid != theirs.Uid || ours.Gid != theirs.Gid {
		return errMustKeepFile
	}
	err = staged.Chmod(fs.FileMode(theirs.Mode).Perm())
	if err != nil || !maps.Equal(attributes(staged), attributes(old)) {
		return errMustKeepFile
	}
	return nil
}

// attributes returns a file's extended attributes, which include its access control list.
func attributes(file *os.File) map[string]string {
	const kernelLimit = 64 << 10
	buffer := make([]byte, kernelLimit)
	size, err := unix.Flistxattr(int(file.Fd()), buffer)
	if err != nil || size == 0 {
		return nil
	}
	all := map[string]string{}
	for name := range strings.SplitSeq(string(buffer[:size-1]), "\x00") {
		size, _ := unix.Fgetxattr(int(file.Fd()), name, buffer)
		all[name] = string(buffer[:max(size, 0)])
	}
	return all
}

// overwrite changes a file in place, and puts the old content back if that fails.
func overwrite(file *os.File, before, after []byte) error {
	// The part that needs new room goes first, so that a full disk is met before anything is lost.
	shared := min(len(before), len(after))
	_, err := file.WriteAt(after[shared:], int64(shared))
	if err != nil {
		return errors.Join(err, file.Truncate(int64(len(before))))
	}
	_, err = file.WriteAt(after[:shared], 0)
	if err == nil {
		return file.Truncate(int64(len(after)))
	}
	_, _ = file.WriteAt(before[:shared], 0) // it gets as far as the write that failed
	return errors.Join(err, file.Truncate(int64(len(before))))
}
