package relay

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const handshakeTimeout = 2 * time.Second

// Joiner connects the tool's sockets to the relay. Its listener is on loopback,
// where other local users can reach it, so it keeps only the connection that
// it has just made itself.
type Joiner struct {
	mu       sync.Mutex
	listener *os.File
	port     int
}

func loopbackSocket(port int) (*os.File, int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	file := os.NewFile(uintptr(fd), "relay")
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})); err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, int(LocalAddress(fd).Port()), nil
}

// LocalAddress returns an IP socket's own address, or the zero value.
func LocalAddress(fd int) netip.AddrPort {
	sa, _ := unix.Getsockname(fd)
	return addrPort(sa)
}

func addrPort(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

// WithoutBlocking runs op with the socket in non-blocking mode.
func WithoutBlocking(fd int, op func() error) error {
	if Blocks(fd) {
		if err := unix.SetNonblock(fd, true); err != nil {
			return err
		}
		defer func() { _ = unix.SetNonblock(fd, false) }()
	}
	return op()
}

// Blocks reports whether a descriptor is in blocking mode.
func Blocks(fd int) bool {
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return flags&unix.O_NONBLOCK == 0
}

// startConnecting starts connecting the tool's socket to a port of ours. IPv6 sockets
// use the mapped address, since many containers have no ::1.
func startConnecting(sock, port int) error {
	var to unix.Sockaddr = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}
	if family, _ := unix.GetsockoptInt(sock, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(sock, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0)
		to = &unix.SockaddrInet6{Addr: [16]byte{10: 0xff, 11: 0xff, 12: 127, 15: 1}, Port: port}
	}
	if err := WithoutBlocking(sock, func() error { return unix.Connect(sock, to) }); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return nil
}

func await(fd int, events int16, limit time.Duration) bool {
	for deadline := time.Now().Add(limit); ; {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, int(max(time.Until(deadline), 0).Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func asConn(file *os.File) (*net.TCPConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// Join connects the tool's socket and returns our end.
func (j *Joiner) Join(sock int) (*net.TCPConn, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.listenOnce(); err != nil {
		return nil, err
	}
	if err := startConnecting(sock, j.port); err != nil {
		return nil, err
	}
	return j.acceptFrom(LocalAddress(sock))
}

func (j *Joiner) listenOnce() error {
	if j.listener != nil {
		return nil
	}
	listener, port, err := loopbackSocket(0)
	if err != nil {
		return err
	}
	if err := unix.Listen(int(listener.Fd()), unix.SOMAXCONN); err != nil {
		listener.Close()
		return err
	}
	j.listener = listener
	j.port = port
	return nil
}

// acceptFrom waits for one connection, and closes any stranger's that comes first.
func (j *Joiner) acceptFrom(expected netip.AddrPort) (*net.TCPConn, error) {
	listener := int(j.listener.Fd())
	for deadline := time.Now().Add(handshakeTimeout); time.Now().Before(deadline); {
		fd, from, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		switch {
		case errors.Is(err, unix.EAGAIN):
			await(listener, unix.POLLIN, time.Until(deadline))
		case err != nil:
			return nil, err
		case addrPort(from) == expected:
			return asConn(os.NewFile(uintptr(fd), "relay"))
		default:
			unix.Close(fd)
		}
	}
	return nil, unix.ETIMEDOUT
}

// Close closes the listener.
func (j *Joiner) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.listener != nil {
		j.listener.Close()
		j.listener = nil
	}
}
