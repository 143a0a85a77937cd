// Package session keeps a sandbox between calls of the command line.
//
// The first call under a name starts a supervisor: this program again, detached,
// which owns the sandbox and ends with it. Each call is one connection to its
// socket. The socket is in the user's state directory, which no tool can reach,
// and takes no connection from a sandbox or another user.
//
// Callers are trusted as the user is. What a tool writes is passed on as bytes,
// and never read as a message.
package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
)

const (
	// maxNameBytes keeps a socket's address within the kernel's 108 bytes.
	maxNameBytes = 80
	// maxSessions bounds those of one user.
	maxSessions = 512

	socketSuffix = ".sock"
	lockSuffix   = ".lock"
)

var (
	// ErrUnknown means that there is no such session, or no such command in it.
	ErrUnknown = errors.New("there is no such session or command")
	// ErrLost means that a session ended without being stopped.
	ErrLost = errors.New("the session's state was lost: its supervisor was killed, or the machine restarted")
)

// unknownError is an ErrUnknown that says what was asked for.
type unknownError string

func (e unknownError) Error() string        { return string(e) }
func (e unknownError) Is(target error) bool { return target == ErrUnknown }

// CheckName says why a name cannot be a session's.
func CheckName(name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	startsWell := name != "" && strings.Contains(alphanumeric, name[:1])
	if !startsWell || len(name) > maxNameBytes || strings.Trim(name, alphanumeric+"._-") != "" {
		return fmt.Errorf(`%.100q cannot name a session: use up to %d letters, digits, ".", "_" and "-", starting with a letter or digit`, name, maxNameBytes)
	}
	return nil
}

// registry is the directory of one user's sessions. Each has a socket, and a lock
// that its supervisor holds. A socket whose lock is free is that of a lost session.
type registry struct{ dir *os.File }

func openRegistry() (registry, error) {
	state, err := scratch.State()
	if err != nil {
		return registry{}, err
	}
	path := filepath.Join(state, "sessions")
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return registry{}, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	return registry{dir}, err
}

func (r registry) close() { r.dir.Close() }

// socketPath is short, however long the state directory's name is.
func (r registry) socketPath(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s%s", r.dir.Fd(), name, socketSuffix)
}

func (r registry) lockPath(name string) string { return filepath.Join(r.dir.Name(), name+lockSuffix) }

func (r registry) hasSocket(name string) bool {
	_, err := os.Lstat(r.socketPath(name))
	return err == nil
}

func (r registry) names() ([]string, error) {
	entries, err := os.ReadDir(r.dir.Name())
	var names []string
	for _, entry := range entries {
		if name, isSocket := strings.CutSuffix(entry.Name(), socketSuffix); isSocket {
			names = append(names, name)
		}
	}
	return names, err
}

// errTryAgain means that a session is starting or ending.
var errTryAgain = errors.New("the session's supervisor does not answer")

// lock takes a name that no supervisor has, until the file is closed.
func (r registry) lock(name string) (*os.File, error) {
	file, err := os.OpenFile(r.lockPath(name), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	// Its last holder may have removed it since we opened it.
	if errors.Is(err, unix.EWOULDBLOCK) || err == nil && linksOf(file) == 0 {
		err = errTryAgain
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// forget removes what is left of a session, unless it has a supervisor.
func (r registry) forget(name string) error {
	lock, err := r.lock(name)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := os.Remove(r.socketPath(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(r.lockPath(name))
}

// checkRoom forgets lost sessions if they are in the way of a new one.
func (r registry) checkRoom() error {
	names, err := r.names()
	if err != nil || len(names) < maxSessions {
		return err
	}
	alive := 0
	for _, name := range names {
		if r.forget(name) != nil {
			alive++
		}
	}
	if alive >= maxSessions {
		return fmt.Errorf("you have %d sessions, which is the limit; end one with: sandboxd session stop NAME", maxSessions)
	}
	return nil
}

func statOf(file *os.File) (stat unix.Stat_t) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) })
	}
	return stat
}

func linksOf(file *os.File) int { return int(statOf(file).Nlink) }

func typeOf(file *os.File) uint32 { return statOf(file).Mode & unix.S_IFMT }
