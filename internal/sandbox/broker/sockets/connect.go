package sockets

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/control"
)

const (
	// maxConnections bounds the connections that the relay carries at once.
	maxConnections = 2048
	// promptAnswer is how long a non-blocking connect waits for its outcome.
	promptAnswer = 5 * time.Millisecond
)

func (c *Call) connectTCP(s *socket, asked address) trap.Reply {
	to := asked.destination()
	n := &c.sandbox.network
	if err := keepOnLoopback(s.fd); err != nil {
		return trap.Result(err)
	}
	// Asking the kernel is slow, and most allowed connections can do without.
	listening := sync.OnceValues(func() (own, foreign bool) {
		if !to.Addr().IsLoopback() {
			return false, true
		}
		return n.whoListens(to)
	})
	if len(n.listeners) > 0 {
		if own, foreign := listening(); own && !foreign {
			return c.attempt(s, false, func(fd int) trap.Reply {
				return c.sandbox.copies.settle(s, fd, withAddress(unix.SYS_CONNECT, fd, address{family: s.family, ip: to}))
			})
		}
	}
	who := c.Caller()
	refused := route{sandbox: c.sandbox, command: c.command, port: to.Port(), caller: who}
	var target string
	rules := c.sandbox.rules.Load()
	hosts := n.names.Hosts(to.Addr())
	if !to.Addr().IsLoopback() {
		hosts = rules.Strictest(hosts, to.Port())
	}
	for _, host := range hosts {
		d := c.process.DecideConnection(rules, host, to.Port())
		if d.Unlisted() && n.names.IsResolver(to) {
			break // a real resolver would give the tool addresses that stand for no name
		}
		// A name from /etc/hosts explains a denial better than its address, but
		// on loopback any number of names lead to the same place.
		if d.Allowed || target == "" || to.Addr().IsLoopback() {
			target = hostPort(host, to.Port())
			refused.host = host
			refused.decision = d
		}
		if d.Allowed {
			return c.relay(s, asked, route{sandbox: c.sandbox, command: c.command, host: host, port: to.Port(), decision: d, caller: who})
		}
	}
	if n.names.IsResolver(to) {
		resolver := c.sandbox.resolverFor(who)
		return c.attemptConnection(s, func(fd int, ourEnd *descriptors.Lease) trap.Reply {
			return c.sandbox.copies.settle(s, fd, c.sandbox.serveLookups(fd, ourEnd, resolver))
		})
	}
	switch _, foreign := listening(); {
	case !foreign:
		return trap.Result(unix.ECONNREFUSED) // nobody is there, as when a server is still starting
	case to.Addr().IsLoopback() && control.PortMarked(to.Port()):
		denyConnection(who, target, relay.ConsoleDenial(to.Port())) // with no fix, so nobody is asked
	case c.StillWaits():
		if r, isAsked := c.askToConnect(s, asked, refused); isAsked {
			return r
		}
		denyConnection(who, target, refused.decision)
	}
	return trap.Result(unix.EACCES)
}

func (sb *Sandbox) serveLookups(fd int, ourEnd *descriptors.Lease, resolver func([]byte) []byte) error {
	conn, err := sb.network.joiner.Join(fd)
	if err != nil {
		ourEnd.Release()
		return err
	}
	ourEnd.TieTo(conn)
	sb.network.connections.Add(1)
	go func() {
		defer sb.network.connections.Add(-1)
		relay.ServeLookups(conn, resolver)
	}()
	return nil
}
