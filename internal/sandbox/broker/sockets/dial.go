package sockets

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// dialing is an allowed connect whose upstream is being reached.
type dialing struct {
	route
	socket *socket
	fd     int                // our copy of the tool's socket
	ourEnd *descriptors.Lease // for the end that the tool is connected to

	outcome attempt
	// These are set before outcome ends.
	approved route
	upstream *net.TCPConn
}

// relay dials first, so that a server that is down refuses the tool's connect.
func (c *Call) relay(s *socket, asked address, r route) trap.Reply {
	return c.attemptConnection(s, func(fd int, ourEnd *descriptors.Lease) trap.Reply {
		d := &dialing{route: r, socket: s, fd: fd, ourEnd: ourEnd, outcome: attempt{done: make(chan struct{})}}
		c.sandbox.network.connections.Add(1)
		go d.reachUpstream(asked)

		early := c.awaitDial(d)
		if early != nil && d.finishInBackground() {
			return trap.Result(early)
		}
		err := d.join(func() (*net.TCPConn, error) { return c.sandbox.network.joiner.Join(fd) })
		return c.sandbox.copies.settle(s, fd, err)
	})
}

func (d *dialing) reachUpstream(asked address) {
	var err error
	d.approved, err = d.awaitApproval()
	if err == nil {
		d.upstream, err = d.approved.dial(d.command.Context)
	}
	if err == nil {
		// Before the tool can wake: it may ask for its peer, or write and exit, at once.
		d.sandbox.network.peers.Store(d.socket.inode, asked)
		d.command.sending.Add(1)
		reportConnection(d.caller, hostPort(d.host, d.port))
	}
	d.outcome.end(err)
}

// awaitDial waits as long as the tool's own connect would. If the dial has not
// ended by then, it returns what that connect would fail with.
func (c *Call) awaitDial(d *dialing) error {
	if !d.socket.attempt.blocks {
		if d.outcome.ended(promptAnswer) {
			return nil
		}
		return unix.EINPROGRESS
	}
	err := c.Wait(timeout(d.fd, unix.SO_SNDTIMEO), d.outcome.ended)
	if errors.Is(err, unix.EAGAIN) {
		return unix.EINPROGRESS
	}
	return err
}

// finishInBackground keeps the tool's socket connecting until the dial ends, so
// that its call can return. If it cannot, the call just waits.
func (d *dialing) finishInBackground() bool {
	holding := d.sandbox.Budget.Take(trap.HoldCost)
	if holding == nil {
		return false
	}
	held, _ := relay.Hold(d.fd)
	if held == nil {
		holding.Release()
		return false
	}
	go func() {
		defer holding.Release()
		defer d.socket.attempt.lease.Release()
		defer unix.Close(d.fd)
		// The outcome is published first, as the tool may ask the moment it wakes.
		<-d.outcome.done
		d.socket.attempt.end(d.outcome.err)
		_ = d.join(held.Join)
		if d.outcome.err != nil {
			held.Refuse()
		}
	}()
	return true
}

// join connects the tool once the dial has ended, and starts carrying.
func (d *dialing) join(connectTool func() (*net.TCPConn, error)) error {
	<-d.outcome.done
	if d.outcome.err != nil {
		d.giveUp()
		return d.outcome.err
	}
	tool, err := connectTool()
	if err != nil {
		d.sandbox.network.peers.Delete(d.socket.inode)
		d.command.sending.Add(-1)
		d.upstream.Close()
		d.giveUp()
		return err
	}
	d.ourEnd.TieTo(tool)
	d.approved.carry(tool, d.upstream, d.socket.inode)
	return nil
}

func (d *dialing) giveUp() {
	d.sandbox.network.connections.Add(-1)
	d.ourEnd.Release()
}
