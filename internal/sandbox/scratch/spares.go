package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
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
// Only the broker's answering thread may use it.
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
	for n := range spareDirs + spareFiles {
		name, kind := "dir-"+strconv.Itoa(n), uint16(unix.S_IFDIR)
		if n >= spareDirs {
			name, kind = "file-"+strconv.Itoa(n), unix.S_IFREG
		}
		fd, id, err := s.open(name, kind)
		if err != nil {
			s.replace(name, kind)
			fd, id, err = s.open(name, kind)
		}
		if err != nil {
			continue
		}
		granted[id] = true
		fds = append(fds, fd)
		if kind == unix.S_IFDIR {
			s.dirs = append(s.dirs, name)
		} else {
			s.files = append(s.files, &spareFile{name: name, id: id, lent: -1})
		}
	}
	return fds
}

var errUsedSpare = errors.New("the spare is not as it was made")

func (s *Spares) open(name string, kind uint16) (int, FileID, error) {
	fd, err := unix.Openat(s.fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, FileID{}, err
	}
	id, stat, err := describe(fd, "")
	// A killed run can leave a used file, perhaps with a second name elsewhere.
	if err != nil || stat.Mode&unix.S_IFMT != kind || kind == unix.S_IFREG && (stat.Size > 0 || stat.Nlink > 1) {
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
	// Moving a directory needs leave to write to it, which most modes give.
	err := errors.Join(unix.Fchmodat(s.fd(), spare, mode, 0), unix.UtimesNanoAt(s.fd(), spare, nil, 0))
	if err != nil || unix.Renameat2(s.fd(), spare, dir, name, unix.RENAME_NOREPLACE) != nil {
		_ = unix.Fchmodat(s.fd(), spare, 0o700, 0)
		return false
	}
	s.dirs = s.dirs[1:]
	return true
}

// ErrNoSpare means that every spare file is in use.
var ErrNoSpare = errors.New("no spare file is left")

// Lend has fill write a spare file, and moves that to name in dir.
func (s *Spares) Lend(dir int, name string, fill func(fd int) error) error {
	for i, spare := range s.files {
		if spare.lent >= 0 {
			continue
		}
		held, err := unix.Openat(s.fd(), spare.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		// A file that came back may still be running.
		if unix.Chmod(linkTo(held), 0o600) != nil || !IsIdle(held) {
			unix.Close(held)
			continue
		}
		spare.used = true
		err = overwrite(held, fill)
		if err == nil {
			err = unix.Renameat(s.fd(), spare.name, dir, name)
		}
		if err != nil {
			unix.Close(held)
			return err
		}
		spare.lent = held
		s.files = append(slices.Delete(s.files, i, i+1), spare)
		return nil
	}
	return ErrNoSpare
}

func linkTo(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func overwrite(held int, fill func(fd int) error) error {
	fd, err := unix.Open(linkTo(held), unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fill(fd)
}

// IsIdle reports whether a file has one name, and nobody has it open, mapped or
// running. The kernel grants a write lease on no other.
func IsIdle(held int) bool {
	var stat unix.Stat_t
	if unix.Fstat(held, &stat) != nil || stat.Nlink != 1 {
		return false
	}
	fd, err := unix.Open(linkTo(held), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // a fork may hold a copy past the close
	return err == nil
}

// Lent returns a descriptor of each spare file in use, the longest in use first.
func (s *Spares) Lent() []int {
	var fds []int
	for _, spare := range s.files {
		if spare.lent >= 0 {
			fds = append(fds, spare.lent)
		}
	}
	return fds
}

// TakeBack calls remove, which takes a file's name away. If the file is a spare,
// it is kept for another program, so that a tool can rebuild one without end.
func (s *Spares) TakeBack(id FileID, remove func() error) error {
	if s == nil {
		return remove()
	}
	i := slices.IndexFunc(s.files, func(spare *spareFile) bool { return spare.lent >= 0 && spare.id == id })
	if i < 0 {
		return remove()
	}
	spare := s.files[i]
	if unix.Linkat(unix.AT_FDCWD, linkTo(spare.lent), s.fd(), spare.name, unix.AT_SYMLINK_FOLLOW) != nil {
		return remove()
	}
	err := remove()
	var stat unix.Stat_t
	// If the tool gave it another name, it is still the tool's.
	if err != nil || unix.Fstat(spare.lent, &stat) != nil || stat.Nlink != 1 {
		_ = unix.Unlinkat(s.fd(), spare.name, 0)
		return err
	}
	unix.Close(spare.lent)
	spare.lent = -1
	return nil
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
