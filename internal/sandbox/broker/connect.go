package broker

import (
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// maxConnections bounds the connections that the relay carries at once.
	maxConnections = 2048
	// promptAnswer is how long a non-blocking connect waits for its outcome.
	promptAnswer = 5 * time.Millisecond
)

// attempt is a connect that is under way in a goroutine, which owns the socket.
type attempt struct {
	blocks bool
	lease  *descriptors.Lease // for the socket
	done   chan struct{}
	err    error // set before done closes
}

func (a *attempt) end(err error) {
	a.err = err
	close(a.done)
}

func (a *attempt) ended(within time.Duration) bool {
	select {
	case <-a.done:
		return true
	default:
	}
	select {
	case <-a.done:
		return true
	case <-time.After(within):
		return false
	}
}

// settle ends an attempt within its call. A socket that is still unconnected
// goes back to the keeper, as the tool may try another address with it.
func (k *keeper) settle(s *socket, fd int, err error) reply {
	k.mu.Lock()
	defer k.mu.Unlock()
	s.attempt.end(err)
	if err == nil || errors.Is(err, unix.EINPROGRESS) || k.sockets[s.inode] != s {
		delete(k.sockets, s.inode)
		unix.Close(fd)
		s.attempt.lease.Release()
	} else {
		k.sockets[s.inode] = &socket{fd: fd, lease: s.attempt.lease, inode: s.inode, kind: s.kind, family: s.family, bound: s.bound, path: s.path}
	}
	return result(err)
}

// rejoin answers a second connect on a socket, which asks how the first went.
func (c *call) rejoin(s *socket) reply {
	a := s.attempt
	switch {
	case a.ended(0):
		if a.err == nil {
			c.b.kept.release(s)
		}
		return result(a.err)
	case !a.blocks:
		return result(unix.EALREADY)
	}
	return c.later(false, func() reply {
		if err := c.wait(0, a.ended); err != nil {
			return result(err)
		}
		return result(a.err)
	})
}

// attempt runs work, which must end the attempt, in a goroutine.
func (c *call) attempt(s *socket, asTool bool, work func(fd int) reply) reply {
	if !c.live() {
		return result(unix.EAGAIN)
	}
	if err := c.makeRoomToWait(); err != nil {
		return result(err)
	}
	// The attempt takes the keeper's copy and closes it when it ends, so that
	// the tool's own close is the last.
	fd := s.fd
	c.b.kept.mu.Lock()
	s.attempt = &attempt{blocks: relay.Blocks(fd), lease: s.lease, done: make(chan struct{})}
	s.fd = -1
	s.lease = nil
	c.b.kept.mu.Unlock()
	return c.finishLater(asTool, func() reply { return work(fd) })
}

// attemptConnection is attempt for a connection whose other end we will hold.
// work gets the lease for that end.
func (c *call) attemptConnection(s *socket, work func(fd int, ourEnd *descriptors.Lease) reply) reply {
	if c.b.net.connections.Load() >= maxConnections {
		c.report(limitViolation("connections", "The sandbox already has as many connections open as sandboxd carries at once; close some first."))
		return result(unix.EAGAIN)
	}
	// Asking for all of it first gives a refusal that names the caller.
	room, err := c.leaseAfterSweep(connectingCost)
	if err != nil {
		return result(err)
	}
	room.Release()
	ourEnd, err := c.lease(1)
	if err != nil {
		return result(err)
	}
	r := result(unix.EBADF) // the sweep found that the tool has closed it
	if s.fd >= 0 {
		r = c.attempt(s, false, func(fd int) reply { return work(fd, ourEnd) })
	}
	if r.kind != replyLater {
		ourEnd.Release()
	}
	return r
}

func (c *call) connectTCP(s *socket, asked address) reply {
	to, n := asked.destination(), &c.b.net
	if err := keepOnLoopback(s.fd); err != nil {
		return result(err)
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
			return c.attempt(s, false, func(fd int) reply {
				return c.b.kept.settle(s, fd, withAddress(unix.SYS_CONNECT, fd, address{family: s.family, ip: to}))
			})
		}
	}
	v := records.Violation{Kind: records.Network, Operation: "connect", Binary: c.binary(), PID: c.pid()}
	var denial netrules.Decision
	for _, host := range n.names.Hosts(to.Addr()) {
		d := c.command.lineage.decide(c, host, to.Port())
		// A name from /etc/hosts explains a denial better than its address, but
		// on loopback any number of names lead to the same place.
		if d.Allowed || v.Target == "" || to.Addr().IsLoopback() {
			v.Target, denial = hostPort(host, to.Port()), d
		}
		if d.Allowed {
			return c.relay(s, asked, route{c.b, c.command, host, to.Port(), d, v})
		}
	}
	if n.names.IsResolver(to) {
		resolver := c.b.resolverFor(c.caller())
		return c.attemptConnection(s, func(fd int, ourEnd *descriptors.Lease) reply {
			return c.b.kept.settle(s, fd, c.b.serveLookups(fd, ourEnd, resolver))
		})
	}
	switch _, foreign := listening(); {
	case !foreign:
		return result(unix.ECONNREFUSED) // nobody is there, as when a server is still starting
	case c.live():
		route{command: c.command, violation: v}.deny(denial)
	}
	return result(unix.EACCES)
}

func (b *Broker) serveLookups(fd int, ourEnd *descriptors.Lease, resolver func([]byte) []byte) error {
	conn, err := b.net.door.Join(fd)
	if err != nil {
		ourEnd.Release()
		return err
	}
	ourEnd.TieTo(conn)
	b.net.connections.Add(1)
	go func() {
		defer b.net.connections.Add(-1)
		relay.ServeLookups(conn, resolver)
	}()
	return nil
}

// relay dials first, so that a server that is down refuses the tool's connect.
func (c *call) relay(s *socket, asked address, r route) reply {
	n := &c.b.net
	return c.attemptConnection(s, func(fd int, ourEnd *descriptors.Lease) reply {
		n.connections.Add(1)
		var upstream *net.TCPConn
		dialing := &attempt{done: make(chan struct{})}
		go func() {
			conn, err := r.dial(c.command.ctx)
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
			if early = c.wait(timeout(fd, unix.SO_SNDTIMEO), dialing.ended); errors.Is(early, unix.EAGAIN) {
				early = unix.EINPROGRESS
			}
		} else if dialing.ended(promptAnswer) {
			early = nil
		}
		var held *relay.Held
		var holding *descriptors.Lease
		if early != nil {
			holding = c.b.budget.Take(holdCost)
		}
		if holding != nil {
			held, _ = relay.Hold(fd) // failing that, the call just waits
		}
		if held == nil {
			holding.Release()
			return c.b.kept.settle(s, fd, join(func() (*net.TCPConn, error) { return n.door.Join(fd) }))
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
		return result(early)
	})
}
