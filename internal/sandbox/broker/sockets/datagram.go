package sockets

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const (
	maxDatagramBytes = 65535
	firstEphemeral   = 32768
)

// standIn takes the place of a UDP or Unix datagram socket. sendmsg carries its
// destination in memory and write cannot be trapped, so a real one could not be
// confined. The tool holds one end of a sequenced-packet pair, which ignores
// destinations and leads only to us; we deliver within the sandbox.
type standIn struct {
	board   *switchboard
	family  int
	near    *os.File
	maker   trap.Caller
	command *Command      // the maker's
	drained chan struct{} // closed once all that the tool sent has been routed

	// These are guarded by the switchboard's lock.
	closed  bool
	v6only  bool
	shares  bool // SO_REUSEPORT
	local   address
	chosen  bool   // connect chose the local address, and bind did not
	key     string // a Unix socket's resolved name
	peer    destination
	sources []source // of the datagrams that the tool has yet to read
}

type source struct {
	from address
	size int
}

// destination is where a datagram is addressed.
type destination struct {
	address
	key     string   // for a Unix socket, its resolved name
	outside *os.File // connected to one that sockets.unix names
}

func (c *Call) newStandIn(family int, nonblocking bool) (int, *standIn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, err
	}
	if err := errors.Join(unix.SetNonblock(pair[0], nonblocking), unix.SetNonblock(pair[1], true)); err != nil {
		trap.CloseAll(pair[:]...)
		return -1, nil, err
	}
	s := &standIn{board: &c.sandbox.network.datagrams, family: family, near: os.NewFile(uintptr(pair[1]), "datagrams"), maker: c.Caller(), command: c.command, drained: make(chan struct{})}
	s.local = address{family: family, ip: netip.AddrPortFrom(wildcard(family), 0)}
	s.board.readers.Go(func() { c.sandbox.forward(s) })
	return pair[0], s, nil
}

// close lets forward drain what the tool sent, and then end.
func (s *standIn) close() {
	s.control(func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RD) })
	s.command.draining.Go(func() { <-s.drained })
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	s.closed = true
	if port := s.local.ip.Port(); port != 0 {
		s.board.byPort[port] = slices.DeleteFunc(s.board.byPort[port], func(other *standIn) bool { return other == s })
	}
	if s.board.byName[s.key] == s {
		delete(s.board.byName, s.key)
	}
}

func (s *standIn) control(use func(fd int)) {
	if raw, err := s.near.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// forward routes what the tool sends with no address, by write or send.
func (sb *Sandbox) forward(s *standIn) {
	defer close(s.drained)
	defer s.near.Close()
	defer func() { s.board.setPeer(s, destination{}) }()
	raw, err := s.near.SyscallConn()
	for open := err == nil; open; {
		var data []byte
		if raw.Read(func(fd uintptr) bool {
			// Learn the size first, so that an idle socket holds no buffer.
			size, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
			if err != nil {
				open = errors.Is(err, unix.EAGAIN)
				return !open
			}
			ended := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
			if size == 0 {
				_, _ = unix.Poll(ended, 0)
			}
			data = make([]byte, size)
			_, _, err = unix.Recvfrom(int(fd), data, 0)
			open = err == nil && ended[0].Revents == 0
			return true
		}) != nil || !open {
			return
		}
		s.board.mu.Lock()
		peer := s.peer
		s.board.mu.Unlock()
		_ = sb.route(s, s.maker, peer, data)
	}
}

// route delivers one datagram. Like a real network it drops what does not fit.
func (sb *Sandbox) route(s *standIn, sender trap.Caller, to destination, data []byte) error {
	if to.outside != nil {
		return sb.sendOutside(to.outside, data)
	}
	if delivered, err := s.board.routeInside(s, to, data); delivered {
		return err
	}
	if to.ip.IsValid() && sb.network.names.IsResolver(to.destination()) {
		if answer := sb.resolverFor(sender)(data); answer != nil {
			s.board.mu.Lock()
			defer s.board.mu.Unlock()
			s.deliver(to.address, answer)
		}
		return nil
	}
	if to.ip.IsValid() && to.destination().Addr().IsLoopback() && !mayBeBound(to.ip.Port()) {
		return nil // nobody is there, as when a metrics agent is not running
	}
	target := "udp"
	if to.ip.IsValid() {
		hosts := sb.network.names.Hosts(to.ip.Addr())
		target = hostPort(hosts[len(hosts)-1], to.ip.Port())
	}
	sender.Report(events.Verdict{Attempt: events.Connect{Target: target},
		Reason: fmt.Sprintf("A datagram to %s was dropped: UDP stays inside the sandbox, so use TCP, and the system's resolver for names.", target)})
	return unix.EACCES
}

// mayBeBound reports whether any process could have a UDP port. It decides only
// whether a datagram that we drop is a violation.
func mayBeBound(port uint16) bool {
	v4, err4 := os.ReadFile("/proc/net/udp")
	v6, err6 := os.ReadFile("/proc/net/udp6")
	return err4 != nil || err6 != nil && !errors.Is(err6, os.ErrNotExist) ||
		bytes.Contains(append(v4, v6...), fmt.Appendf(nil, ":%04X ", port))
}

// sendOutside names the tool's user as the sender, as this thread may be root's.
func (sb *Sandbox) sendOutside(to *os.File, data []byte) (err error) {
	raw, err := to.SyscallConn()
	if err != nil {
		return err
	}
	sender := unix.UnixCredentials(&unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(sb.UID), Gid: uint32(sb.GID)})
	closed := raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), data, sender, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) })
	return errors.Join(closed, err)
}

// takes reports whether what is sent to addr is for s. The switchboard must be locked.
func (s *standIn) takes(addr netip.Addr) bool {
	return covers(s.local.ip.Addr(), addr) && (!s.v6only || addr.Is6())
}

// deliver queues a datagram for the tool. The switchboard must be locked.
func (s *standIn) deliver(from address, data []byte) {
	from.family = s.family
	s.control(func(fd int) {
		if unix.Sendto(fd, data, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil) == nil {
			// A tool that only calls read never uses these up; no socket
			// buffer holds more than this many.
			s.sources = append(s.sources[max(len(s.sources)-1024, 0):], source{from, len(data)})
		}
	})
}

// receive takes the next datagram from far, our copy of the tool's end.
func (s *standIn) receive(far int, buf []byte, peek bool) (size int, from address, err error) {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	// Forget the sources of what the tool has read without us.
	unread, _ := unix.IoctlGetInt(far, unix.SIOCINQ)
	first := len(s.sources)
	for ; first > 0 && s.sources[first-1].size <= unread; first-- {
		unread -= s.sources[first-1].size
	}
	s.sources = s.sources[first:]
	flags := unix.MSG_DONTWAIT | unix.MSG_TRUNC
	if peek {
		flags |= unix.MSG_PEEK
	}
	size, _, err = unix.Recvfrom(far, buf, flags)
	if err == nil && len(s.sources) > 0 {
		from = s.sources[0].from
		if !peek {
			s.sources = s.sources[1:]
		}
	}
	return size, from, err
}
