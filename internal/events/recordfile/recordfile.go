// Package recordfile is the destination that --records names: a file that
// may be rotated, or a pipe or socket that other processes may share.
package recordfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

const (
	appending = os.O_WRONLY | os.O_APPEND | os.O_CREATE
	// readerPatience is how long a write waits for a FIFO to get its first reader.
	readerPatience = 4 * time.Second
	readerInterval = 5 * time.Millisecond
)

// File appends each Write whole. It is safe for concurrent use.
type File struct {
	name    string // as given
	path    string // with no link in it; empty if the name stands for a descriptor or a device
	guarded []string

	mu   sync.Mutex
	file *os.File // nil while a FIFO has had no reader
	info fs.FileInfo
}

// Open opens or creates the named file, or adopts the descriptor /dev/fd/N. It
// does not wait for a FIFO's reader; the first Write does.
func Open(name string) (*File, error) {
	f := &File{name: name}
	// A socket cannot be opened again by its /dev/fd name.
	if number, ok := strings.CutPrefix(name, "/dev/fd/"); ok {
		return f, f.adoptDescriptor(number)
	}
	if !isSystemName(name) {
		if err := f.resolve(); err != nil {
			return nil, fmt.Errorf("--records %q: %w", name, err)
		}
	}
	file, err := f.open()
	switch {
	case errors.Is(err, unix.ELOOP):
		return nil, fmt.Errorf("--records %q is a symlink, which a tool could have planted; name the real file", name)
	case errors.Is(err, unix.ENXIO):
		return f, f.expectReader()
	case err != nil:
		return nil, fmt.Errorf("--records: %w", err)
	}
	f.guarded = paths.ToGuard(file)
	return f, f.use(file)
}

// isSystemName reports whether name is such as /dev/stderr, a link that no tool made.
func isSystemName(name string) bool {
	return strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/dev/") && !strings.HasPrefix(name, "/dev/shm/")
}

// resolve follows the links in the directory's name, this once.
func (f *File) resolve() error {
	absolute := f.name
	if !filepath.IsAbs(absolute) {
		current, err := os.Getwd()
		if err != nil {
			return err
		}
		absolute = current + "/" + f.name // not cleaned, as ".." may follow a link
	}
	dir, base := filepath.Split(absolute)
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	f.path = filepath.Join(dir, base)
	f.guarded = []string{f.path}
	return nil
}

func (f *File) adoptDescriptor(number string) error {
	notOpen := fmt.Errorf("--records %s: that descriptor is not open", f.name)
	fd, err := strconv.Atoi(number)
	if err != nil {
		return notOpen
	}
	// What we inherited is not close-on-exec; the runtime's own descriptors are.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return notOpen
	}
	file := os.NewFile(uintptr(fd), f.name)
	f.guarded = paths.ToGuard(file)
	return f.use(file)
}

// open fails with ENXIO for a FIFO that nobody reads.
func (f *File) open() (*os.File, error) {
	if f.path == "" {
		return os.OpenFile(f.name, appending|unix.O_NONBLOCK, 0o600)
	}
	// A tool may have left a link under this name, or in place of its directory.
	how := unix.OpenHow{Flags: uint64(appending | unix.O_NONBLOCK | unix.O_CLOEXEC), Mode: 0o600, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, f.path, &how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: f.name, Err: err}
	}
	return os.NewFile(uintptr(fd), f.name), nil
}

func (f *File) use(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return fmt.Errorf("--records: %w", err)
	}
	f.file = file
	f.info = info
	return nil
}

func (f *File) expectReader() (err error) {
	f.info, err = os.Stat(f.name)
	if err != nil || f.info.Mode()&fs.ModeNamedPipe == 0 {
		return fmt.Errorf("--records %q cannot be opened; for a socket, pass its descriptor as /dev/fd/N", f.name)
	}
	return nil
}

// Guarded lists the paths that no tool may change.
func (f *File) Guarded() []string { return f.guarded }

// Is reports whether the records go to other.
func (f *File) Is(other *os.File) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := other.Stat()
	return err == nil && os.SameFile(f.info, info)
}

// Write appends one record, to the file that has the name now.
func (f *File) Write(record []byte) (int, error) {
	// Taken before the lock, so that writers who queue do not add up their waits.
	giveUp := time.Now().Add(readerPatience)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.awaitReader(giveUp); err != nil {
		return 0, err
	}
	if !f.info.Mode().IsRegular() {
		return f.writeInTurn(record)
	}
	// While the old file still has a name, a record is better there than nowhere.
	if err := f.followRotation(); err != nil && f.isDeleted() {
		return 0, err
	}
	return f.file.Write(record)
}

func (f *File) awaitReader(giveUp time.Time) error {
	for f.file == nil {
		file, err := f.open()
		switch {
		case err == nil:
			return f.use(file)
		case !errors.Is(err, unix.ENXIO):
			return err
		case time.Now().After(giveUp):
			return fmt.Errorf("nothing reads the FIFO %q", f.name)
		}
		time.Sleep(readerInterval)
	}
	return nil
}

// writeInTurn keeps other processes' records out of the middle of this one: a
// pipe keeps a write whole only up to 4 KiB. It takes a POSIX lock, as flock
// does not part processes that inherited one descriptor.
func (f *File) writeInTurn(record []byte) (int, error) {
	f.setLock(unix.F_WRLCK)
	defer f.setLock(unix.F_UNLCK)
	return f.file.Write(record)
}

// setLock leaves a destination that takes no locks to be written without.
func (f *File) setLock(kind int16) {
	raw, err := f.file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for errors.Is(unix.FcntlFlock(fd, unix.F_SETLKW, &unix.Flock_t{Type: kind}), unix.EINTR) {
			continue
		}
	})
}

// Reopen lets go of a file that has been rotated away, without waiting for the
// next record. If it fails, the old file stays in use.
func (f *File) Reopen() error {
	// A write to a pipe may be stuck, and whoever holds the lock looks for itself.
	if !f.mu.TryLock() {
		return nil
	}
	defer f.mu.Unlock()
	return f.followRotation()
}

func (f *File) followRotation() error {
	if f.path == "" || !f.info.Mode().IsRegular() {
		return nil
	}
	named, err := os.Lstat(f.path)
	if err == nil && os.SameFile(named, f.info) {
		return nil
	}
	file, err := f.open()
	if err != nil {
		return fmt.Errorf("the records file was moved or deleted: %w", err)
	}
	// A hard link left under the name would have us append to some other file.
	stat, err := statOf(file)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink > 1 {
		file.Close()
		return fmt.Errorf("the records file %q was replaced by something other than a new file", f.name)
	}
	defer f.file.Close()
	return f.use(file)
}

func (f *File) isDeleted() bool {
	stat, err := statOf(f.file)
	return err != nil || stat.Nlink == 0
}

func statOf(file *os.File) (*syscall.Stat_t, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return info.Sys().(*syscall.Stat_t), nil
}
