package control

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// The console and a pod's daemon take orders on a port. A mark and a port both belong to one
// network namespace, so every supervisor that could reach the port sees its mark.

func portMark(port uint16) string { return fmt.Sprintf("@sandboxd-control/port/%d", port) }

// ListenPort listens on an address that no tool can connect to, until mark is closed.
func ListenPort(address netip.AddrPort) (_ net.Listener, mark io.Closer, err error) {
	family := unix.AF_INET6
	var bound unix.Sockaddr = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().Is4() {
		family = unix.AF_INET
		bound = &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	socket := os.NewFile(uintptr(fd), address.String())
	defer socket.Close()
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, bound)); err != nil {
		return nil, nil, err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, nil, err
	}
	// Before listening, or a tool that waits for the port could get in first.
	mark, err = listenAt(portMark(listener.Addr().(*net.TCPAddr).AddrPort().Port()))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		listener.Close()
		return nil, nil, err
	}
	return listener, mark, nil
}

// PortMarked reports whether a port of this machine is marked, or might be.
func PortMarked(port uint16) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer unix.Close(probe)
	return !errors.Is(unix.Connect(probe, &unix.SockaddrUnix{Name: portMark(port)}), unix.ECONNREFUSED)
}
