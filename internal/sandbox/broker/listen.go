package broker

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/records"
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

func (c *call) isPublic(port uint16) bool { return slices.Contains(c.b.Policy.Sockets.Listen, port) }

func (c *call) bindTCP(s *socket, local address) reply {
	// One address cannot stand for both loopbacks, so a dual-stack wildcard
	// stays as it is; keepOnLoopback confines it all the same.
	v6only, _ := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	if !c.isPublic(local.ip.Port()) && (local.ip.Addr().Is4() || v6only == 1) {
		local.ip = local.destination()
	}
	r := c.perform(func() error { return withAddress(unix.SYS_BIND, s.fd, local) })
	if r.errno == unix.EACCES && c.b.took(unix.CAP_NET_BIND_SERVICE) {
		c.noteCapability(records.Network, "listen", local.ip.String(), "Binding a port this low")
	}
	return r
}

func (c *call) listenTCP(s *socket, backlog int) reply {
	// This fails if the socket is bound. Once it has a port, no racing bind can
	// change what we judge; this option would put that off.
	_ = unix.SetsockoptInt(s.fd, unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0)
	_ = withAddress(unix.SYS_BIND, s.fd, address{family: s.family, ip: netip.AddrPortFrom(wildcard(s.family), 0)})
	local := relay.LocalAddress(s.fd)
	if local.Port() == 0 {
		return result(unix.EADDRINUSE)
	}
	if !c.isPublic(local.Port()) {
		if !local.Addr().IsLoopback() && !local.Addr().IsUnspecified() || keepOnLoopback(s.fd) != nil {
			c.report(records.Violation{Kind: records.Network, Operation: "listen", Target: local.String(),
				Reason: fmt.Sprintf("Listening on %s would let other machines in, and sockets.listen does not name the port; listen on 127.0.0.1.", local),
				Fix:    fmt.Sprintf("version: 1\nsockets:\n  listen: [%d]\n", local.Port())})
			return result(unix.EACCES)
		}
	}
	all, err := proc.Listeners()
	if err != nil {
		return result(err)
	}
	own := c.b.net.listeners
	live := make(map[uint64]bool, len(own))
	for _, l := range all {
		if own[l.Inode] {
			live[l.Inode] = true
		} else if l.Addr.Port() == local.Port() && (covers(l.Addr.Addr(), local.Addr()) || covers(local.Addr(), l.Addr.Addr())) {
			// With SO_REUSEPORT, the tool would get a share of a host server's clients.
			return result(unix.EADDRINUSE)
		}
	}
	r := c.perform(func() error { return unix.Listen(s.fd, backlog) })
	if r.errno == 0 {
		live[s.inode] = true
		c.b.net.listeners = live
		c.b.kept.release(s)
	}
	return r
}

// whoListens says whether the sandbox, and whether anyone else, could get a
// connection to a loopback address. If we cannot tell, someone else could.
func (n *network) whoListens(to netip.AddrPort) (own, foreign bool) {
	all, err := proc.Listeners()
	for _, l := range all {
		if l.Addr.Port() == to.Port() && covers(l.Addr.Addr(), to.Addr()) {
			own, foreign = own || n.listeners[l.Inode], foreign || !n.listeners[l.Inode]
		}
	}
	return own, foreign || err != nil
}
