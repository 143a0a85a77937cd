package relay

import (
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Held is a connection attempt kept in progress while the upstream is dialled,
// so that an event loop sees what it would on a real network. The tool's SYN
// went to a listener that drops everything.
type Held struct {
	sock int      // the tool's
	hole *os.File // that listener
	twin *os.File // shares its port, and becomes our end
}

// Hold starts connecting the tool's socket without letting it finish.
func Hold(sock int) (*Held, error) {
	hole, port, err := loopbackSocket(0)
	if err != nil {
		return nil, err
	}
	twin, _, err := loopbackSocket(port)
	if err != nil {
		hole.Close()
		return nil, err
	}
	err = listenFull(int(hole.Fd()), port)
	if err == nil {
		err = startConnecting(sock, port)
	}
	if err != nil {
		hole.Close()
		twin.Close()
		return nil, err
	}
	return &Held{sock, hole, twin}, nil
}

// listenFull makes a listener drop every SYN, by filling its queue. A socket
// filter would be simpler, but newer kernels allow one on TCP only with a capability.
func listenFull(listener, port int) error {
	filler, _, err := loopbackSocket(0)
	if err != nil {
		return err
	}
	defer filler.Close()
	if err := errors.Join(unix.Listen(listener, 1), startConnecting(int(filler.Fd()), port)); err != nil {
		return err
	}
	if !await(listener, unix.POLLIN, handshakeTimeout) {
		return unix.ETIMEDOUT
	}
	return unix.Listen(listener, 0)
}

// Join completes the attempt at once, by TCP's simultaneous open, and returns our end.
func (h *Held) Join() (*net.TCPConn, error) {
	defer h.hole.Close()
	twin := int(h.twin.Fd())
	tool := LocalAddress(h.sock)
	err := error(unix.ECONNABORTED)
	if tool.Addr().Is4() {
		err = unix.Connect(twin, &unix.SockaddrInet4{Addr: tool.Addr().As4(), Port: int(tool.Port())})
	}
	if errors.Is(err, unix.EINPROGRESS) && await(twin, unix.POLLOUT, handshakeTimeout) {
		_, err = unix.Getpeername(twin)
	}
	if err != nil {
		h.Refuse()
		return nil, err
	}
	return asConn(h.twin)
}

// Refuse fails the attempt. The kernel refuses the next copy of the SYN, due
// within a second; if that is further off, the tool gets a reset.
func (h *Held) Refuse() {
	h.hole.Close()
	// twin keeps the port ours meanwhile, so that the SYN reaches no stranger.
	defer h.twin.Close()
	if !await(h.sock, unix.POLLOUT, 1200*time.Millisecond) {
		_ = unix.Shutdown(h.sock, unix.SHUT_RDWR)
	}
}
