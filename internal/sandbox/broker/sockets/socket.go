package sockets

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

const socketFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK

// Socket makes the socket for the tool, and keeps a copy.
func (c *Call) Socket(family, typeAndFlags, protocol int) trap.Reply {
	kind := typeAndFlags &^ socketFlags
	inet := family == unix.AF_INET || family == unix.AF_INET6
	s := &socket{family: family}
	switch {
	// MPTCP would open further paths on its own. Plain TCP is its fallback anyway.
	case inet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP):
		s.kind = tcpSocket
		protocol = 0
	case family == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET):
		s.kind = unixSocket
	case kind == unix.SOCK_DGRAM && (inet && (protocol == 0 || protocol == unix.IPPROTO_UDP) || family == unix.AF_UNIX):
		s.kind = datagramSocket
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return trap.Proceed() // lists interfaces; changing them takes a capability
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_AUDIT:
		return trap.Result(unix.EPROTONOSUPPORT) // libaudit's probe
	default:
		return c.refuseSocket(family, kind, protocol)
	}
	if err := c.makeSocket(s, typeAndFlags, protocol); err != nil {
		return trap.Result(err)
	}
	if err := c.sandbox.copies.add(s); err != nil {
		c.Report(trap.LimitViolation("sockets", "The sandbox already has as many unconnected sockets as sandboxd keeps at once; close some first."))
		return trap.Result(err)
	}
	return trap.Give(s.fd, typeAndFlags&unix.SOCK_CLOEXEC != 0)
}

func (c *Call) makeSocket(s *socket, typeAndFlags, protocol int) (err error) {
	cost := 1
	if s.kind == datagramSocket {
		cost = trap.StandInCost
	}
	s.lease, err = c.LeaseAfterSweep(cost)
	if err != nil {
		return err
	}
	if s.kind == datagramSocket {
		s.fd, s.standIn, err = c.newStandIn(s.family, typeAndFlags&unix.SOCK_NONBLOCK != 0)
	} else {
		s.fd, err = unix.Socket(s.family, typeAndFlags|unix.SOCK_CLOEXEC, protocol)
	}
	if err != nil {
		s.lease.Release()
	}
	return err
}

// noSocket fails a call whose descriptor we could not identify.
func (c *Call) noSocket(err error) trap.Reply {
	if errors.Is(err, unix.EACCES) {
		c.CannotJudge()
	}
	return trap.Result(err)
}

func (c *Call) refuseSocket(family, kind, protocol int) trap.Reply {
	return c.Refuse(c.Name, fmt.Sprintf("family %d type %d protocol %d", family, kind, protocol), unix.EPERM,
		"Only TCP, UDP and Unix sockets exist in the sandbox: raw, packet, vsock and other kinds would get past the egress rules.")
}

// SocketPair gives a sequenced-packet pair in place of a datagram pair, whose
// ends could send to any socket on the host.
func (c *Call) SocketPair(family, typeAndFlags int, out uint64) trap.Reply {
	if family != unix.AF_UNIX {
		return trap.Result(unix.EOPNOTSUPP)
	}
	pair, err := unix.Socketpair(family, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|typeAndFlags&socketFlags, 0)
	if err != nil {
		return trap.Result(err)
	}
	defer trap.CloseAll(pair[:]...)
	var numbers []byte
	for _, fd := range pair {
		n, err := c.command.Listener.Install(c.ID, fd, typeAndFlags&unix.SOCK_CLOEXEC != 0, false)
		if err != nil {
			return trap.Result(err)
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(n))
	}
	return trap.Result(c.Store(out, numbers))
}

// Connect never proceeds: the kernel would reread an address and a descriptor
// that another thread can change after our check.
func (c *Call) Connect() trap.Reply {
	s, _, err := c.keptSocket()
	if err != nil {
		return c.noSocket(err)
	}
	to, err := c.readAddress(c.Args[1], c.Int(2))
	switch {
	case err != nil:
		return trap.Result(err)
	case s == nil && to.family == unix.AF_NETLINK:
		return trap.Result(nil) // to the kernel, where it leads anyway
	case s == nil:
		return trap.Result(unix.EISCONN)
	case s.kind == datagramSocket:
		return c.connectStandIn(s, to)
	case s.attempt != nil:
		return c.rejoin(s)
	case to.family == unix.AF_UNSPEC && s.kind == tcpSocket:
		return trap.Result(nil) // disconnects, and it never was connected
	case to.family != s.family:
		return trap.Result(unix.EAFNOSUPPORT)
	case s.kind == unixSocket:
		return c.connectUnix(s, to)
	}
	return c.connectTCP(s, to)
}

// Bind may proceed where we have nothing to add, because no binding does harm:
// Landlock judges a socket's file, and listen is where reach is decided.
func (c *Call) Bind() trap.Reply {
	s, _, _ := c.keptSocket()
	local, err := c.readAddress(c.Args[1], c.Int(2))
	if s == nil || s.fd < 0 || err != nil || local.family != s.family {
		return trap.Proceed()
	}
	// Our copy of a socket that the tool has closed may hold the address.
	if (local.ip.Port() != 0 || local.abstract()) && c.sandbox.copies.find(func(other *socket) bool { return other.bound && other != s }) != nil {
		c.sandbox.copies.sweep()
		if s.fd < 0 {
			return trap.Result(unix.EBADF)
		}
	}
	s.bound = true
	switch {
	case s.family == unix.AF_UNIX:
		return c.bindUnix(s, local)
	case s.kind == datagramSocket:
		return trap.Result(c.sandbox.network.datagrams.bind(s.standIn, local))
	}
	return c.bindTCP(s, local)
}

// Listen never proceeds: it would bind an unbound socket to every interface.
func (c *Call) Listen(backlog int) trap.Reply {
	s, id, err := c.keptSocket()
	switch {
	case err != nil:
		return c.noSocket(err)
	case s == nil && (c.sandbox.network.listeners[id] || c.sandbox.network.unix.listening(id)):
		return trap.Result(nil) // only the backlog would change
	case s == nil || s.attempt != nil:
		return trap.Result(unix.EINVAL)
	case s.kind == datagramSocket:
		return trap.Result(unix.EOPNOTSUPP)
	case s.kind == unixSocket:
		return c.listenUnix(s, backlog)
	}
	return c.listenTCP(s, backlog)
}

// PeerName reports the address that the tool asked for, not the relay's.
func (c *Call) PeerName() trap.Reply {
	id, _ := c.socketInode(c.Int(0))
	if asked, ok := c.sandbox.network.peers.Load(id); ok {
		return trap.Result(c.storeAddress(asked.(address).bytes(), c.Args[1], c.Args[2]))
	}
	return c.onStandIn(c.standInPeer)
}

// withAddress calls bind or connect. x/sys/unix's types cannot hold every name.
func withAddress(number uintptr, fd int, a address) error {
	raw := a.bytes()
	if _, _, errno := unix.Syscall(number, uintptr(fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(min(len(raw), unix.SizeofSockaddrUnix))); errno != 0 {
		return errno
	}
	return nil
}

// boundAddress is getsockname, likewise.
func boundAddress(fd int) address {
	var raw [maxAddressBytes]byte
	size := uint32(len(raw))
	if _, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size))); errno != 0 {
		return address{}
	}
	a, _ := parseAddress(raw[:size])
	return a
}

// timeout returns a socket's SO_SNDTIMEO or SO_RCVTIMEO; 0 means none.
func timeout(fd, option int) time.Duration {
	value, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, option)
	if err != nil {
		return 0
	}
	return time.Duration(value.Nano())
}
