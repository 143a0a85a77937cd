package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/netrules"
)

const socketFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK

// network is the broker's state about sockets, beyond the keeper's copies.
type network struct {
	names       *relay.Names
	door        relay.Joiner
	connections atomic.Int32
	peers       sync.Map // socket inode to the address that the tool asked for
	datagrams   switchboard
	carried     carriedSet

	// These belong to the answering thread.
	listeners map[uint64]bool // the inodes of the sandbox's TCP listeners
	unix      unixListeners
}

func (n *network) init(rules *netrules.Rules) {
	n.names, n.listeners = relay.NewNames(rules), map[uint64]bool{}
	n.unix.epoll, n.carried.all = -1, map[*carried]bool{}
}

func (n *network) close() {
	n.datagrams.readers.Wait()
	n.door.Close()
	n.unix.close()
}

func (c *call) socket(family, typeAndFlags, protocol int) reply {
	kind, inet := typeAndFlags&^socketFlags, family == unix.AF_INET || family == unix.AF_INET6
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
		return proceed() // lists interfaces; changing them takes a capability
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_AUDIT:
		return result(unix.EPROTONOSUPPORT) // libaudit's probe
	default:
		return c.refuseSocket(family, kind, protocol)
	}
	if err := c.makeSocket(s, typeAndFlags, protocol); err != nil {
		return result(err)
	}
	if err := c.b.kept.add(s); err != nil {
		c.report(limitViolation("sockets", "The sandbox already has as many unconnected sockets as sandboxd keeps at once; close some first."))
		return result(err)
	}
	return give(s.fd, typeAndFlags&unix.SOCK_CLOEXEC != 0)
}

func (c *call) makeSocket(s *socket, typeAndFlags, protocol int) (err error) {
	cost := 1
	if s.kind == datagramSocket {
		cost = standInCost
	}
	s.lease, err = c.leaseAfterSweep(cost)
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
func (c *call) noSocket(err error) reply {
	if errors.Is(err, unix.EACCES) {
		c.cannotJudge()
	}
	return result(err)
}

func (c *call) refuseSocket(family, kind, protocol int) reply {
	return c.refuse(c.name, fmt.Sprintf("family %d type %d protocol %d", family, kind, protocol), unix.EPERM,
		"Only TCP, UDP and Unix sockets exist in the sandbox: raw, packet, vsock and other kinds would get past the egress rules.")
}

// socketPair gives a sequenced-packet pair in place of a datagram pair, whose
// ends could send to any socket on the host.
func (c *call) socketPair(family, typeAndFlags int, out uint64) reply {
	if family != unix.AF_UNIX {
		return result(unix.EOPNOTSUPP)
	}
	pair, err := unix.Socketpair(family, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|typeAndFlags&socketFlags, 0)
	if err != nil {
		return result(err)
	}
	defer closeAll(pair[:]...)
	var numbers []byte
	for _, fd := range pair {
		n, err := c.command.listener.Install(c.ID, fd, typeAndFlags&unix.SOCK_CLOEXEC != 0, false)
		if err != nil {
			return result(err)
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(n))
	}
	return result(c.store(out, numbers))
}

// connect never proceeds: the kernel would reread an address and a descriptor
// that another thread can change after our check.
func (c *call) connect() reply {
	s, _, err := c.keptSocket()
	if err != nil {
		return c.noSocket(err)
	}
	to, err := c.readAddress(c.Args[1], c.int(2))
	switch {
	case err != nil:
		return result(err)
	case s == nil && to.family == unix.AF_NETLINK:
		return result(nil) // to the kernel, where it leads anyway
	case s == nil:
		return result(unix.EISCONN)
	case s.kind == datagramSocket:
		return c.connectStandIn(s, to)
	case s.attempt != nil:
		return c.rejoin(s)
	case to.family == unix.AF_UNSPEC && s.kind == tcpSocket:
		return result(nil) // disconnects, and it never was connected
	case to.family != s.family:
		return result(unix.EAFNOSUPPORT)
	case s.kind == unixSocket:
		return c.connectUnix(s, to)
	}
	return c.connectTCP(s, to)
}

// bind may proceed where we have nothing to add, because no binding does harm:
// Landlock judges a socket's file, and listen is where reach is decided.
func (c *call) bind() reply {
	s, _, _ := c.keptSocket()
	local, err := c.readAddress(c.Args[1], c.int(2))
	if s == nil || s.fd < 0 || err != nil || local.family != s.family {
		return proceed()
	}
	// Our copy of a socket that the tool has closed may hold the address.
	if (local.ip.Port() != 0 || local.abstract()) && c.b.kept.find(func(other *socket) bool { return other.bound && other != s }) != nil {
		if c.b.kept.sweep(); s.fd < 0 {
			return result(unix.EBADF)
		}
	}
	s.bound = true
	switch {
	case s.family == unix.AF_UNIX:
		return c.bindUnix(s, local)
	case s.kind == datagramSocket:
		return result(c.b.net.datagrams.bind(s.standIn, local))
	}
	return c.bindTCP(s, local)
}

// listen never proceeds: it would bind an unbound socket to every interface.
func (c *call) listen(backlog int) reply {
	s, id, err := c.keptSocket()
	switch {
	case err != nil:
		return c.noSocket(err)
	case s == nil && (c.b.net.listeners[id] || c.b.net.unix.listening(id)):
		return result(nil) // only the backlog would change
	case s == nil || s.attempt != nil:
		return result(unix.EINVAL)
	case s.kind == datagramSocket:
		return result(unix.EOPNOTSUPP)
	case s.kind == unixSocket:
		return c.listenUnix(s, backlog)
	}
	return c.listenTCP(s, backlog)
}

// peerName reports the address that the tool asked for, not the relay's.
func (c *call) peerName() reply {
	id, _ := c.socketInode(c.int(0))
	if asked, ok := c.b.net.peers.Load(id); ok {
		return result(c.storeAddress(asked.(address).bytes(), c.Args[1], c.Args[2]))
	}
	return c.standInCall()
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

func dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// timeout returns a socket's SO_SNDTIMEO or SO_RCVTIMEO; 0 means none.
func timeout(fd, option int) time.Duration {
	value, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, option)
	if err != nil {
		return 0
	}
	return time.Duration(value.Nano())
}
