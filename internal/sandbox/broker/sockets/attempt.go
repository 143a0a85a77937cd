package sockets

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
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
func (k *keeper) settle(s *socket, fd int, err error) trap.Reply {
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
	return trap.Result(err)
}

// rejoin answers a second connect on a socket, which asks how the first went.
func (c *Call) rejoin(s *socket) trap.Reply {
	a := s.attempt
	switch {
	case a.ended(0):
		if a.err == nil {
			c.sandbox.copies.release(s)
		}
		return trap.Result(a.err)
	case !a.blocks:
		return trap.Result(unix.EALREADY)
	}
	return c.Later(false, func() trap.Reply {
		if err := c.Wait(0, a.ended); err != nil {
			return trap.Result(err)
		}
		return trap.Result(a.err)
	})
}

// attempt runs work, which must end the attempt, in a goroutine.
func (c *Call) attempt(s *socket, asTool bool, work func(fd int) trap.Reply) trap.Reply {
	if !c.StillWaits() {
		return trap.Result(unix.EAGAIN)
	}
	if err := c.MakeRoomToWait(); err != nil {
		return trap.Result(err)
	}
	// The attempt takes the keeper's copy and closes it when it ends, so that
	// the tool's own close is the last.
	fd := s.fd
	c.sandbox.copies.mu.Lock()
	s.attempt = &attempt{blocks: relay.Blocks(fd), lease: s.lease, done: make(chan struct{})}
	s.fd = -1
	s.lease = nil
	c.sandbox.copies.mu.Unlock()
	return c.FinishLater(asTool, func() trap.Reply { return work(fd) })
}

// attemptConnection is attempt for a connection whose other end we will hold.
// work gets the lease for that end.
func (c *Call) attemptConnection(s *socket, work func(fd int, ourEnd *descriptors.Lease) trap.Reply) trap.Reply {
	if c.sandbox.network.connections.Load() >= maxConnections {
		c.Report(trap.LimitViolation("connections", "The sandbox already has as many connections open as sandboxd carries at once; close some first."))
		return trap.Result(unix.EAGAIN)
	}
	// Asking for all of it first gives a refusal that names the caller.
	room, err := c.LeaseAfterSweep(trap.ConnectingCost)
	if err != nil {
		return trap.Result(err)
	}
	room.Release()
	ourEnd, err := c.Lease(1)
	if err != nil {
		return trap.Result(err)
	}
	r := trap.Result(unix.EBADF) // the sweep found that the tool has closed it
	if s.fd >= 0 {
		r = c.attempt(s, false, func(fd int) trap.Reply { return work(fd, ourEnd) })
	}
	if !r.IsAnswered() {
		ourEnd.Release()
	}
	return r
}
