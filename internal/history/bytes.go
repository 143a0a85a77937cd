package history

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// reopen opens the regular file that a descriptor holds, even if its owner has
// taken away their own right to. It never waits for another program's lease.
func reopen(fd, flags int) (*os.File, error) {
	open := func() (*os.File, error) {
		opened, err := unix.Open(fdPath(fd), flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(opened), fdPath(fd)), nil
	}
	file, err := open()
	if errors.Is(err, unix.EACCES) {
		whileUnlocked(fd, func() { file, err = open() })
	}
	return file, err
}

// whileUnlocked gives a file's owner the right to read and write it for a moment.
// It does nothing for another user's file.
func whileUnlocked(fd int, use func()) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || unix.Chmod(fdPath(fd), stat.Mode&0o7777|0o600) != nil {
		return
	}
	use()
	_ = unix.Chmod(fdPath(fd), stat.Mode&0o7777) // it worked a moment ago
}

// openSaved opens a content in the store. A linked one has the mode that it had outside.
func openSaved(name string) (*os.File, error) {
	fd, err := unix.Open(name, pathOnly, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return reopen(fd, unix.O_RDONLY)
}

// isOpenForWriting reports whether any process can still write to a file, through
// a descriptor or a shared mapping. The kernel then refuses a lease. It tells only
// the file's owner, so for another's the answer is no.
func isOpenForWriting(fd int) bool { return errors.Is(tryLease(fd), unix.EAGAIN) }

// mayBeOpenForWriting is also true where the kernel does not tell.
func mayBeOpenForWriting(fd int) bool { return tryLease(fd) != nil }

func tryLease(fd int) error {
	opened, err := unix.Open(fdPath(fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(opened)
	_, err = unix.FcntlInt(uintptr(opened), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(opened), unix.F_SETLEASE, unix.F_UNLCK) // a fork may hold a copy
	}
	return err
}

// copyBytes fills an empty file with the first size bytes of another. It shares
// blocks where the file system can, and keeps holes.
func copyBytes(to, from *os.File, size int64) error {
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}
	for offset := int64(0); offset < size; {
		start, err := from.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // the rest is a hole
		}
		if err != nil {
			return err
		}
		end, err := from.Seek(start, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		if err := copyRange(to, from, start, min(end, size)); err != nil {
			return err
		}
		offset = end
	}
	return to.Truncate(size)
}

func copyRange(to, from *os.File, start, end int64) error {
	for _, file := range []*os.File{to, from} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.Copy(to, io.LimitReader(from, end-start))
	return err
}

// holdsSaved reports whether the regular file behind a descriptor has the bytes of a saved one.
func holdsSaved(fd int, saved string) bool {
	ours, err := openSaved(saved)
	if err != nil {
		return false
	}
	defer ours.Close()
	theirs, err := reopen(fd, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer theirs.Close()
	return sameBytes(ours, theirs)
}

func sameBytes(a, b io.Reader) bool {
	const chunk = 32 << 10
	fromA := make([]byte, chunk)
	fromB := make([]byte, chunk)
	for {
		lengthA, errA := io.ReadFull(a, fromA)
		lengthB, errB := io.ReadFull(b, fromB)
		if !bytes.Equal(fromA[:lengthA], fromB[:lengthB]) {
			return false
		}
		if errA != nil || errB != nil {
			return isEnd(errA) && isEnd(errB)
		}
	}
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
