package control

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Listener accepts only its owner and root, and no sandbox.
type Listener struct {
	*net.UnixListener
	path    string
	file    unix.Stat_t
	mark    io.Closer
	closing sync.Once
}

// Listen makes a marked socket, in place of any that nothing listens on.
func Listen(path string) (*Listener, error) {
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		return nil, errors.New("the path is too long for a socket")
	}
	defer lockDir(filepath.Dir(path))()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), path)
	defer socket.Close()
	// The file takes the socket's mode, so it is never open to others.
	if err := unix.Fchmod(fd, 0o600); err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, err
	}
	l := &Listener{path: path}
	if err := unix.Lstat(path, &l.file); err != nil {
		return nil, err
	}
	// Before listening, or a tool that waits for the socket could get in first.
	l.mark, err = Mark(&l.file)
	if err != nil {
		return nil, err
	}
	var accepting net.Listener
	err = unix.Listen(fd, unix.SOMAXCONN)
	if err == nil {
		accepting, err = net.FileListener(socket)
	}
	if err != nil {
		l.mark.Close()
		return nil, err
	}
	l.UnixListener = accepting.(*net.UnixListener)
	return l, nil
}

// lockDir keeps two servers that start together from each taking the other's
// socket for stale. Anyone can lock a shared directory, so it does not wait long.
func lockDir(name string) (unlock func()) {
	dir, err := os.Open(name)
	if err != nil {
		return func() {}
	}
	for range 100 {
		if !errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return func() { dir.Close() }
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // bind says what is wrong, if anything
	}
	if info.Mode().Type() != os.ModeSocket {
		return errors.New("a file that is not a socket has that name")
	}
	conn, err := net.Dial("unix", path)
	switch {
	case err == nil:
		conn.Close()
		return errors.New("another server is listening there")
	case !errors.Is(err, unix.ECONNREFUSED):
		return err
	}
	return os.Remove(path)
}

// Accept returns the next connection that is welcome.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if welcome(conn) {
			return conn, nil
		}
		conn.Close()
	}
}

// welcome holds even if the file's mode is loosened. We make our tools'
// connections for them, so one from this process is from a sandbox.
func welcome(conn *net.UnixConn) (ok bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			ok = err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) && int(peer.Pid) != os.Getpid()
		})
	}
	return ok
}

// Close removes the file, unless a successor has put its own there.
func (l *Listener) Close() (err error) {
	l.closing.Do(func() {
		var now unix.Stat_t
		if unix.Lstat(l.path, &now) == nil && now.Dev == l.file.Dev && now.Ino == l.file.Ino {
			err = os.Remove(l.path)
		}
		err = errors.Join(err, l.UnixListener.Close(), l.mark.Close())
	})
	return err
}
