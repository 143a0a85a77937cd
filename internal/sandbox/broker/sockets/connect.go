package sockets

import (
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/netrules"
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
	var target string
	var denial netrules.Decision
	for _, host := range n.names.Hosts(to.Addr()) {
		d := c.process.DecideConnection(c.sandbox.rules.Load(), host, to.Port())
		// A name from /etc/hosts explains a denial better than its address, but
		// on loopback any number of names lead to the same place.
		if d.Allowed || target == "" || to.Addr().IsLoopback() {
			target = hostPort(host, to.Port())
			denial = d
		}
		if d.Allowed {
			return c.relay(s, asked, route{c.sandbox, c.command, host, to.Port(), d, who})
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
	case c.StillWaits():
		denyConnection(who, target, denial)
	}
	return trap.Result(unix.EACCES)
}

func (b *Sandbox) serveLookups(fd int, ourEnd *descriptors.Lease, resolver func([]byte) []byte) error {
	conn, err := b.network.joiner.Join(fd)
	if err != nil {
		ourEnd.Release()
		return err
	}
	ourEnd.TieTo(conn)
	b.network.connections.Add(1)
	go func() {
		defer b.network.connections.Add(-1)
		relay.ServeLookups(conn, resolver)
	}()
	return nil
}

// relay dials first, so that a server that is down refuses the tool's connect.
func (c *Call) relay(s *socket, asked address, r route) trap.Reply {
	n := &c.sandbox.network
	return c.attemptConnection(s, func(fd int, ourEnd *descriptors.Lease) trap.Reply {
		n.connections.Add(1)
		var upstream *net.TCPConn
		dialing := &attempt{done: make(chan struct{})}
		go func() {
			conn, err := r.dial(c.command.Context)
			if upstream = conn; err == nil {
				// Before the tool can wake: it may ask for its peer, or write and exit, at once.
				n.peers.Store(s.inode, asked)
				c.command.sending.Add(1)
			}
			dialing.end(err)
		}()
		// join connects the tool once the dial has ended, and starts carrying.
		join := func(connect func() (*net.TCPConn, error)) (err error) {
			<-dialing.done
			var tool *net.TCPConn
			if err = dialing.err; err == nil {
				if tool, err = connect(); err == nil {
					ourEnd.TieTo(tool)
					r.carry(tool, upstream, s.inode)
					return nil
				}
				n.peers.Delete(s.inode)
				c.command.sending.Add(-1)
				upstream.Close()
			}
			n.connections.Add(-1)
			ourEnd.Release()
			return err
		}

		early := error(unix.EINPROGRESS)
		if s.attempt.blocks {
			if early = c.Wait(timeout(fd, unix.SO_SNDTIMEO), dialing.ended); errors.Is(early, unix.EAGAIN) {
				early = unix.EINPROGRESS
			}
		} else if dialing.ended(promptAnswer) {
			early = nil
		}
		var held *relay.Held
		var holding *descriptors.Lease
		if early != nil {
			holding = c.sandbox.Budget.Take(trap.HoldCost)
		}
		if holding != nil {
			held, _ = relay.Hold(fd) // failing that, the call just waits
		}
		if held == nil {
			holding.Release()
			return c.sandbox.copies.settle(s, fd, join(func() (*net.TCPConn, error) { return n.joiner.Join(fd) }))
		}
		go func() {
			defer holding.Release()
			defer s.attempt.lease.Release()
			defer unix.Close(fd)
			// The outcome is published first, as the tool may ask the moment it wakes.
			<-dialing.done
			s.attempt.end(dialing.err)
			if _ = join(held.Join); dialing.err != nil {
				held.Refuse()
			}
		}()
		return trap.Result(early)
	})
}
