// Package scratch keeps each run's private directories, and a ledger of what
// else it leaves on the host, so that a run that was killed can be cleared up.
package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/sysv"
)

// Run is one run's directory. A lock on it says that its supervisor lives.
type Run struct {
	Dir, Home, Tmp string
	*Ledger
	lock *os.File
}

const (
	runPrefix = "run-"
	homeName  = "home"
	tmpName   = "tmp"
)

// NewRun makes the directories of a run, with Home and Tmp owned by uid and gid.
func NewRun(state, name string, uid, gid int) (*Run, error) {
	dir := filepath.Join(state, runPrefix+name)
	held, err := mkdirLocked(state, dir)
	if err != nil {
		return nil, err
	}
	r := &Run{Dir: dir, Home: filepath.Join(dir, homeName), Tmp: filepath.Join(dir, tmpName), lock: held}
	r.Ledger = &Ledger{path: ledgerIn(dir), shared: map[string]uint64{}, objects: map[sysv.Key]int{}}
	for _, private := range []string{r.Home, r.Tmp} {
		if err := mkdirFor(private, uid, gid); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// MakePrivate makes a further directory that only uid can enter, and returns its path.
func (r *Run) MakePrivate(name string, uid, gid int) (string, error) {
	dir := filepath.Join(r.Dir, name)
	return dir, mkdirFor(dir, uid, gid)
}

// mkdirLocked keeps a sweep from seeing the directory before it is locked.
func mkdirLocked(state, dir string) (*os.File, error) {
	gate, err := lock(state, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer unlock(gate)
	if err := mkdirPassable(dir); err != nil {
		return nil, err
	}
	return lock(dir, unix.LOCK_EX)
}

func mkdirFor(dir string, uid, gid int) error {
	err := os.Mkdir(dir, 0o700)
	if err != nil || uid == os.Geteuid() {
		return err
	}
	return os.Lchown(dir, uid, gid)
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
	_ = unix.Rmdir(r.Tmp)
	_ = unix.Rmdir(r.Home)
	return errors.Join(removeShared(r.shared), removeObjects(r.objects), removeTree(r.Dir))
}

// Places lists where the run keeps files of its own, which a memory limit must
// count if they are on a tmpfs. It reads the ledger's file and not the Ledger,
// so it may be called while the broker is at work.
func (r *Run) Places() []string {
	return append([]string{r.Home, r.Tmp}, stillOwn(readLedger(r.Dir).shared)...)
}
