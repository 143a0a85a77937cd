package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	spareDirs  = 4
	spareFiles = 12
	// maxSpareSets bounds the runs in one workdir that have spares at once.
	maxSpareSets = 1024
)

// Spares are empty files and directories that a run's ruleset grants in advance.
//
// A ruleset cannot grow once the tool has started, and a program can run only
// where it grants. But a rule is tied to its inode and follows it through a
// rename. So the broker gives a new entry of /tmp a rule by moving a spare there.
//
// A set of spares is locked by one run at a time, and is kept for the next, since
// making one costs more than the rest of a start. It never leaves its workspace,
// so a granted inode never comes to hold the data of another workdir.
// The broker's turn guards it.
type Spares struct {
	home  *os.File // the directory, locked
	owner Workspace
	dirs  []string
	// files is in the order of last use.
	files []*spareFile
}

type spareFile struct {
	name string
	id   FileID
	// lent is an O_PATH descriptor while the file is in the tool's use, else -1.
	lent int
	used bool
}

// openSpares locks a set on the temporary directory's own mount, as a rename
// cannot leave one.
func (t *Tmp) openSpares(tmpDir string) *Spares {
	workspace := t.Workspace
	if !sameMount(workspace.State, tmpDir) {
		state, err := claim(tmpDir)
		if err != nil {
			return nil
		}
		workspace.State = state
	}
	for n := range maxSpareSets {
		dir, err := workspace.make("spares-" + strconv.Itoa(n))
		if err != nil {
			return nil
		}
		home, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return &Spares{home: home, owner: workspace}
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil
		}
	}
	return nil
}

func sameMount(a, b string) bool {
	_, first, errFirst := describe(unix.AT_FDCWD, a)
	_, second, errSecond := describe(unix.AT_FDCWD, b)
	return errFirst == nil && errSecond == nil && first.Mnt_id == second.Mnt_id && first.Dev_minor == second.Dev_minor
}

func (s *Spares) fd() int { return int(s.home.Fd()) }

// stock replaces the spares that earlier runs used, and opens them all.
func (s *Spares) stock(granted map[FileID]bool) []int {
	var fds []int
	for n := range spareDirs {
		name := "dir-" + strconv.Itoa(n)
		fd, id, err := s.openFresh(name, unix.S_IFDIR)
		if err == nil {
			granted[id] = true
			fds = append(fds, fd)
			s.dirs = append(s.dirs, name)
		}
	}
	for n := range spareFiles {
		name := "file-" + strconv.Itoa(spareDirs+n)
		fd, id, err := s.openFresh(name, unix.S_IFREG)
		if err == nil {
			granted[id] = true
			fds = append(fds, fd)
			s.files = append(s.files, &spareFile{name: name, id: id, lent: -1})
		}
	}
	return fds
}

func (s *Spares) openFresh(name string, kind uint16) (int, FileID, error) {
	fd, id, err := s.open(name, kind)
	if err == nil {
		return fd, id, nil
	}
	s.replace(name, kind)
	return s.open(name, kind)
}

var errUsedSpare = errors.New("the spare is not as it was made")

func (s *Spares) open(name string, kind uint16) (int, FileID, error) {
	fd, err := unix.Openat(s.fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, FileID{}, err
	}
	id, stat, err := describe(fd, "")
	// A killed run can leave a used file, perhaps with a second name elsewhere.
	wasUsed := kind == unix.S_IFREG && (stat.Size > 0 || stat.Nlink > 1)
	if err != nil || stat.Mode&unix.S_IFMT != kind || wasUsed {
		unix.Close(fd)
		return -1, FileID{}, errUsedSpare
	}
	return fd, id, nil
}

// replace is best effort: the open that follows tells whether it worked.
func (s *Spares) replace(name string, kind uint16) {
	_ = removeTree(filepath.Join(s.home.Name(), name))
	if kind == unix.S_IFDIR {
		_ = unix.Mkdirat(s.fd(), name, 0o700)
	} else {
		_ = unix.Mknodat(s.fd(), name, unix.S_IFREG|0o600, 0)
	}
	if s.owner.UID != os.Geteuid() || s.owner.GID != os.Getegid() {
		_ = unix.Fchownat(s.fd(), name, s.owner.UID, s.owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// Mkdir makes name in dir from a spare. It reports false if it has none, or
// cannot move it; an ordinary mkdir then gives the right answer.
func (s *Spares) Mkdir(dir int, name string, mode uint32) bool {
	if s == nil || len(s.dirs) == 0 {
		return false
	}
	spare := s.dirs[0]
	if s.moveDir(spare, dir, name, mode) != nil {
		_ = unix.Fchmodat(s.fd(), spare, 0o700, 0)
		return false
	}
	s.dirs = s.dirs[1:]
	return true
}

func (s *Spares) moveDir(spare string, dir int, name string, mode uint32) error {
	if err := unix.Fchmodat(s.fd(), spare, mode, 0); err != nil {
		return err
	}
	if err := unix.UtimesNanoAt(s.fd(), spare, nil, 0); err != nil {
		return err
	}
	// Moving a directory needs leave to write to it, which most modes give.
	return unix.Renameat2(s.fd(), spare, dir, name, unix.RENAME_NOREPLACE)
}

func (s *Spares) close() {
	for _, spare := range s.files {
		if spare.lent >= 0 {
			unix.Close(spare.lent)
		} else if spare.used {
			_ = unix.Unlinkat(s.fd(), spare.name, 0) // it holds what the tool deleted
		}
	}
	unlock(s.home)
}
