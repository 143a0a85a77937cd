package sockets

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// keepOnLoopback ties a socket to the loopback device. Without a capability
// that cannot be undone, so whatever the tool does with it stays on this host.
func keepOnLoopback(fd int) error {
	const loopbackIndex = 1
	if index, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX); err == nil && index == loopbackIndex {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex)
}

func (c *Call) isPublic(port uint16) bool {
	return slices.Contains(c.sandbox.Policy.Sockets.Listen, port)
}

func (c *Call) bindTCP(s *socket, local address) trap.Reply {
	// One address cannot stand for both loopbacks, so a dual-stack wildcard
	// stays as it is; keepOnLoopback confines it all the same.
	v6only, _ := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	if !c.isPublic(local.ip.Port()) && (local.ip.Addr().Is4() || v6only == 1) {
		local.ip = local.destination()
	}
	r := c.Perform(func() error { return withAddress(unix.SYS_BIND, s.fd, local) })
	if r.Errno == unix.EACCES && c.sandbox.TookCapability(unix.CAP_NET_BIND_SERVICE) {
		c.NoteCapability(events.Listen{Address: local.ip}, "Binding a port this low")
	}
	return r
}

func (c *Call) listenTCP(s *socket, backlog int) trap.Reply {
	// This fails if the socket is bound. Once it has a port, no racing bind can
	// change what we judge; this option would put that off.
	_ = unix.SetsockoptInt(s.fd, unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0)
	_ = withAddress(unix.SYS_BIND, s.fd, address{family: s.family, ip: netip.AddrPortFrom(wildcard(s.family), 0)})
	local := relay.LocalAddress(s.fd)
	if local.Port() == 0 {
		return trap.Result(unix.EADDRINUSE)
	}
	if !c.isPublic(local.Port()) {
		if !local.Addr().IsLoopback() && !local.Addr().IsUnspecified() || keepOnLoopback(s.fd) != nil {
			c.Report(events.Verdict{Attempt: events.Listen{Address: local},
				Reason: fmt.Sprintf("Listening on %s would let other machines in, and sockets.listen does not name the port; listen on 127.0.0.1.", local),
				Lacks:  grant.Grant{Sockets: grant.Sockets{Listen: []uint16{local.Port()}}}})
			return trap.Result(unix.EACCES)
		}
	}
	all, err := proc.Listeners()
	if err != nil {
		return trap.Result(err)
	}
	own := c.sandbox.network.listeners
	live := make(map[uint64]bool, len(own))
	for _, l := range all {
		if own[l.Inode] {
			live[l.Inode] = true
		} else if l.Addr.Port() == local.Port() && (covers(l.Addr.Addr(), local.Addr()) || covers(local.Addr(), l.Addr.Addr())) {
			// With SO_REUSEPORT, the tool would get a share of a host server's clients.
			return trap.Result(unix.EADDRINUSE)
		}
	}
	r := c.Perform(func() error { return unix.Listen(s.fd, backlog) })
	if r.Errno == 0 {
		live[s.inode] = true
		c.sandbox.network.listeners = live
		c.sandbox.copies.release(s)
	}
	return r
}

// whoListens says whether the sandbox, and whether anyone else, could get a
// connection to a loopback address. If we cannot tell, someone else could.
func (n *network) whoListens(to netip.AddrPort) (own, foreign bool) {
	all, err := proc.Listeners()
	for _, l := range all {
		if l.Addr.Port() == to.Port() && covers(l.Addr.Addr(), to.Addr()) {
			own = own || n.listeners[l.Inode]
			foreign = foreign || !n.listeners[l.Inode]
		}
	}
	return own, foreign || err != nil
}
