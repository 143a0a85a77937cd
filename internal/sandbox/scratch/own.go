package scratch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ownPart = "own"
	// closePoll is how soon the close of a file is noticed. It is far less than
	// a person needs to paste a secret there.
	closePoll = 50 * time.Millisecond
	// maxHashedBytes bounds the file that is known by its content. A larger one
	// is known by its time of change.
	maxHashedBytes = 4 << 20
)

// OwnFiles lists the files with a secret's name that the runs in one workdir
// wrote. The list is a directory with a symlink for each, whose target is the
// file's identity and a hash of its content. So a file stops counting once
// anyone else changes it, as when the user fills in a .env that a tool began.
// It is safe for concurrent use.
type OwnFiles struct {
	Workspace

	mu   sync.Mutex
	open map[fileKey]*openFile
}

type fileKey struct{ device, inode uint64 }

// openFile is one that a tool may still be writing.
type openFile struct {
	fd      int // O_PATH
	timer   *time.Timer
	release func()
}

func keyOf(fd int) (fileKey, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return fileKey{stat.Dev, stat.Ino}, err
}

func (o *OwnFiles) recordOf(key fileKey) string {
	return filepath.Join(o.dir(), ownPart, strconv.FormatUint(key.inode, 10))
}

// Prepare makes the list, before the run's first process.
func (o *OwnFiles) Prepare() error {
	if _, err := o.make(ownPart); err != nil {
		return fmt.Errorf("make the list of the tool's own files: %w", err)
	}
	return nil
}

// Has reports whether nobody but a tool has written to the file that fd holds.
func (o *OwnFiles) Has(fd int) bool {
	key, err := keyOf(fd)
	if err != nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if file := o.open[key]; file != nil {
		file.timer.Reset(closePoll) // our look for writers would make the caller's open fail
		return true
	}
	recorded, err := os.Readlink(o.recordOf(key))
	return err == nil && recorded == stampOf(fd)
}

// Note makes a file the tool's own, with what it holds once its writers have
// closed it. fd is held until then, and release is called in any case.
func (o *OwnFiles) Note(fd int, release func()) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	key, err := keyOf(fd)
	if err != nil || o.open[key] != nil {
		release()
		return err
	}
	held, err := unix.Open(linkTo(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		release()
		return err
	}
	if o.open == nil {
		o.open = map[fileKey]*openFile{}
	}
	o.open[key] = &openFile{fd: held, release: release, timer: time.AfterFunc(closePoll, func() { o.poll(key) })}
	return nil
}

func (o *OwnFiles) poll(key fileKey) {
	o.mu.Lock()
	defer o.mu.Unlock()
	file := o.open[key]
	switch {
	case file == nil:
	case mayHaveWriter(file.fd):
		file.timer.Reset(closePoll)
	default:
		o.list(key, file)
	}
}

// Forget is called once a tool has removed the file that fd holds.
func (o *OwnFiles) Forget(fd int) {
	if key, err := keyOf(fd); err == nil {
		_ = os.Remove(o.recordOf(key)) // it may not be listed yet
	}
}

// Close lists the files that are left. The run's processes must have ended.
func (o *OwnFiles) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, file := range o.open {
		o.list(key, file)
	}
}

// list is best effort: a file that it misses stays hidden.
func (o *OwnFiles) list(key fileKey, file *openFile) {
	record := o.recordOf(key)
	_ = os.Remove(record)
	var stat unix.Stat_t
	if unix.Fstat(file.fd, &stat) == nil && stat.Nlink > 0 {
		_ = os.Symlink(stampOf(file.fd), record)
	}
	file.timer.Stop()
	unix.Close(file.fd)
	file.release()
	delete(o.open, key)
}

// mayHaveWriter asks for a lease, which the kernel refuses while a file is open
// to write. It errs towards yes.
func mayHaveWriter(fd int) bool {
	reader, err := unix.Open(linkTo(fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(reader)
	_, err = unix.FcntlInt(uintptr(reader), unix.F_SETLEASE, unix.F_RDLCK)
	_, _ = unix.FcntlInt(uintptr(reader), unix.F_SETLEASE, unix.F_UNLCK)
	return err != nil
}

// stampOf returns text that changes when the file does, or "" if it cannot tell.
func stampOf(fd int) string {
	id, stat, err := describe(fd, "")
	if err != nil {
		return ""
	}
	sum, err := hashOf(fd)
	if err != nil {
		return fmt.Sprintf("%s %d.%d", id, stat.Ctime.Sec, stat.Ctime.Nsec)
	}
	return fmt.Sprintf("%s %x", id, sum)
}

func hashOf(fd int) ([]byte, error) {
	file, err := os.OpenFile(linkTo(fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, io.LimitReader(file, maxHashedBytes+1))
	if size > maxHashedBytes {
		return nil, errors.New("the file is too large to hash")
	}
	return hash.Sum(nil), err
}
