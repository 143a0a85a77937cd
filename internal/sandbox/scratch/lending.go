package scratch

import (
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A spare file is lent to a program that is to run, and taken back when that is removed.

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
