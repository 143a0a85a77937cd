package history

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

const pathOnly = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

// tree finds the files that a record names. It follows no link on the way, since
// a tool may have put one in the place of a directory.
type tree struct {
	// mayUnlock lets it open up directories whose owner has shut them, until close.
	mayUnlock bool
	unlocked  []unlockedDir

	// The last directory is kept, since paths mostly come in order.
	lastDir string
	lastFD  int
}

type unlockedDir struct {
	path string
	fd   int
	mode uint32 // as it was
}

func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// dir returns a descriptor of a directory, which lasts until the next call.
func (t *tree) dir(name string) (int, error) {
	if name == t.lastDir {
		return t.lastFD, nil
	}
	fd, err := openDir(name)
	if errors.Is(err, unix.EACCES) && t.unlockWayTo(name) {
		fd, err = openDir(name)
	}
	if err != nil {
		return -1, err
	}
	t.forget()
	t.lastDir = name
	t.lastFD = fd
	return fd, nil
}

func openDir(name string) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, name, &how)
}

// forget must be called once a directory may have been removed.
func (t *tree) forget() {
	if t.lastDir != "" {
		unix.Close(t.lastFD)
	}
	t.lastDir = ""
}

// unlockWayTo gives the owner's rights back to a directory and those above it,
// and reports whether any lacked them.
func (t *tree) unlockWayTo(name string) bool {
	if !t.mayUnlock || name == "/" {
		return false
	}
	unlockedAbove := t.unlockWayTo(path.Dir(name))
	fd, err := openDir(name)
	if err != nil {
		return unlockedAbove
	}
	var stat unix.Stat_t
	isShut := unix.Fstat(fd, &stat) == nil && stat.Mode&0o500 != 0o500
	if !isShut || unix.Chmod(fdPath(fd), stat.Mode&0o7777|0o700) != nil {
		unix.Close(fd)
		return unlockedAbove
	}
	t.unlocked = append(t.unlocked, unlockedDir{name, fd, stat.Mode})
	return true
}

// open returns an O_PATH descriptor of what has a name, or -1 if nothing has.
func (t *tree) open(name string) (int, error) {
	fd := -1
	dir, err := t.dir(path.Dir(name))
	if err == nil {
		fd, err = unix.Openat(dir, path.Base(name), pathOnly, 0)
	}
	if errors.Is(err, unix.EACCES) && t.unlockWayTo(path.Dir(name)) {
		return t.open(name)
	}
	if isAbsent(err) {
		return -1, nil
	}
	return fd, err
}

// with calls use with what has a name, and its state. Those are -1 and nil for nothing.
func (t *tree) with(name string, use func(fd int, state *State) error) error {
	fd, err := t.open(name)
	if err != nil {
		return err
	}
	if fd >= 0 {
		defer unix.Close(fd)
	}
	state, err := stateOf(fd)
	if err != nil {
		return err
	}
	for _, dir := range t.unlocked {
		if dir.path == name && state.isDir() {
			state.Mode = dir.mode
		}
	}
	return use(fd, state)
}

func (t *tree) state(name string) (state *State, err error) {
	err = t.with(name, func(_ int, found *State) error {
		state = found
		return nil
	})
	return state, err
}

// list returns the names in a directory.
func (t *tree) list(name string) ([]string, error) {
	dir, err := t.dir(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(fdPath(dir))
	if errors.Is(err, unix.EACCES) && t.unlockWayTo(name) {
		return t.list(name)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

// close shuts again the directories that were opened up.
func (t *tree) close() {
	t.forget()
	for _, dir := range slices.Backward(t.unlocked) {
		_ = unix.Chmod(fdPath(dir.fd), dir.mode&0o7777) // it worked a moment ago
		unix.Close(dir.fd)
	}
	t.unlocked = nil
}
