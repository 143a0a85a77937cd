// Package scratch keeps each run's private directories, and a ledger of what
// else it leaves on the host, so that a run that was killed can be cleared up.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const statePrefix = "sandboxd-"

// State finds or creates this user's state directory. /var/tmp comes first
// because it outlasts a reboot, and /run often forbids executing.
func State() (string, error) {
	var errs []error
	for _, parent := range stateParents() {
		if !filepath.IsAbs(parent) {
			continue
		}
		dir, err := claim(parent)
		if err == nil {
			return dir, nil
		}
		errs = append(errs, err)
	}
	return "", fmt.Errorf("no place for private directories; set SANDBOXD_STATE_PARENT to a writable one: %w", errors.Join(errs...))
}

func claim(parent string) (string, error) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(parent, statePrefix+strconv.Itoa(os.Geteuid()))
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) != nil {
		if err := mkdirPassable(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		_ = unix.Lstat(dir, &stat)
	}
	// The parent is shared, so another user may have got there first.
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return "", fmt.Errorf("%s is not a directory that only this user can write", dir)
	}
	return dir, unix.Access(dir, unix.W_OK)
}

// mkdirPassable makes a directory that a tool under run_as_user can cross.
func mkdirPassable(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o711)
}

// Run is one run's directory. A lock on it says that its supervisor lives.
type Run struct {
	Dir, Home, Tmp string
	*Ledger
	lock *os.File
}

const runPrefix = "run-"

// NewRun makes the directories of a run, with Home and Tmp owned by uid and gid.
func NewRun(state, name string, uid, gid int) (*Run, error) {
	dir := filepath.Join(state, runPrefix+name)
	r := &Run{Dir: dir, Home: dir + "/home", Tmp: dir + "/tmp"}
	// A sweep must not see the directory before it is locked.
	gate, err := lock(state, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	if err = mkdirPassable(dir); err == nil {
		r.lock, err = lock(dir, unix.LOCK_EX)
	}
	unlock(gate)
	if err != nil {
		return nil, err
	}
	r.Ledger = &Ledger{path: dir + "/ledger", shared: map[string]uint64{}}
	for _, private := range []string{r.Home, r.Tmp} {
		err = errors.Join(err, os.Mkdir(private, 0o700))
		if uid != os.Geteuid() {
			err = errors.Join(err, os.Lchown(private, uid, gid))
		}
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func lock(dir string, how int) (*os.File, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	file := os.NewFile(uintptr(fd), dir)
	if err := unix.Flock(fd, how); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}

// unlock does not rely on close, as a concurrent fork may hold a copy.
func unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	file.Close()
}

// Close removes all that the run left. Its processes must have ended.
func (r *Run) Close() error {
	defer r.lock.Close()
	r.file.Close()
	// They are usually empty, and then nothing needs listing.
	_, _ = unix.Rmdir(r.Tmp), unix.Rmdir(r.Home)
	return errors.Join(removeShared(r.shared), removeTree(r.Dir))
}

// Sweep clears up after the runs in state whose supervisor has died.
// own is the caller's run directory, if it has one.
func Sweep(state, own string) {
	entries, _ := os.ReadDir(state)
	for _, entry := range entries {
		if dir := filepath.Join(state, entry.Name()); dir != own && strings.HasPrefix(entry.Name(), runPrefix) {
			sweepRun(state, dir)
		}
	}
}

func sweepRun(state, dir string) {
	probe, err := lock(dir, unix.LOCK_SH|unix.LOCK_NB)
	if err != nil {
		return // alive, as nearly all are
	}
	unlock(probe)
	gate, err := lock(state, unix.LOCK_EX)
	if err != nil {
		return
	}
	held, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
	unlock(gate)
	if err != nil {
		return
	}
	defer held.Close()
	// While a cgroup remains, so does the ledger that names it.
	if settle(dir) == nil {
		_ = removeTree(dir)
	}
}
