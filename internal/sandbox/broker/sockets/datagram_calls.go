package sockets

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// onStandIn makes a stand-in behave like the socket that the tool asked for.
// On any other socket these calls proceed, and one that gets past us does no
// harm: no socket in the sandbox heeds a destination that is given with its data.
func (c *Call) onStandIn(act func(*socket) trap.Reply) trap.Reply {
	if c.sandbox.copies.count() == 0 {
		return trap.Proceed()
	}
	s, _, _ := c.keptSocket()
	if s == nil || s.standIn == nil {
		return trap.Proceed()
	}
	return act(s)
}

func (s *standIn) addresses() (local, peer address) {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	return s.local, s.peer.address
}

// LocalName answers getsockname.
func (c *Call) LocalName(buffer, lengthAt uint64) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		local, _ := s.standIn.addresses()
		return trap.Result(c.storeAddress(local.bytes(), buffer, lengthAt))
	})
}

func (c *Call) standInPeer(s *socket) trap.Reply {
	_, peer := s.standIn.addresses()
	if peer.family == unix.AF_UNSPEC {
		return trap.Result(unix.ENOTCONN)
	}
	return trap.Result(c.storeAddress(peer.bytes(), c.Args[1], c.Args[2]))
}

// GetOption answers getsockopt.
func (c *Call) GetOption(name int, buffer, lengthAt uint64) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		value := binary.NativeEndian.AppendUint32(nil, s.standIn.option(name))
		return trap.Result(c.storeAddress(value, buffer, lengthAt))
	})
}

// SetOption answers setsockopt.
func (c *Call) SetOption(level, name int) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply { return trap.Result(c.setOption(s.standIn, level, name)) })
}

// SendTo answers sendto.
func (c *Call) SendTo(data, size, name uint64, nameLength int) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		return c.send(s, message{name: name, nameLength: nameLength, parts: []part{{data, size}}})
	})
}

// ReceiveFrom answers recvfrom.
func (c *Call) ReceiveFrom(data, size uint64, flags int, name, nameLengthAt uint64) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		return c.receive(s, message{name: name, nameLengthAt: nameLengthAt, parts: []part{{data, size}}}, flags)
	})
}

// SendMessage answers sendmsg.
func (c *Call) SendMessage(header uint64) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		m, err := c.readMessage(header)
		if err != nil {
			return trap.Result(err)
		}
		return c.send(s, m)
	})
}

// ReceiveMessage answers recvmsg.
func (c *Call) ReceiveMessage(header uint64, flags int) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply {
		m, err := c.readMessage(header)
		if err != nil {
			return trap.Result(err)
		}
		return c.receive(s, m, flags)
	})
}

// SendMessages answers sendmmsg.
func (c *Call) SendMessages(headers uint64, count uint32) trap.Reply {
	return c.onStandIn(func(s *socket) trap.Reply { return c.sendBatch(s, headers, min(uint64(count), maxVectors)) })
}

// option answers for the socket that the tool asked for, since runtimes check
// what a descriptor is before they wrap it.
func (s *standIn) option(name int) uint32 {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	switch {
	case name == unix.SO_TYPE:
		return unix.SOCK_DGRAM
	case name == unix.SO_DOMAIN:
		return uint32(s.family)
	case name == unix.SO_PROTOCOL && s.family != unix.AF_UNIX:
		return unix.IPPROTO_UDP
	case name == unix.SO_REUSEPORT && s.shares:
		return 1
	}
	return 0
}

// setOption keeps the options that decide who gets a datagram.
func (c *Call) setOption(s *standIn, level, name int) error {
	var flag *bool
	switch {
	case level == unix.SOL_SOCKET && name == unix.SO_REUSEPORT:
		flag = &s.shares
	case level == unix.SOL_IPV6 && name == unix.IPV6_V6ONLY:
		flag = &s.v6only
	default:
		return nil // an IP option, with nothing to act on
	}
	var value [4]byte
	if c.Int(4) < len(value) {
		return unix.EINVAL
	}
	if err := c.Read(c.Args[3], value[:]); err != nil {
		return err
	}
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	*flag = value != [4]byte{}
	return nil
}

// destinationOf judges a Unix destination now; route judges an IP one, since
// programs connect UDP sockets just to learn a source address.
func (c *Call) destinationOf(s *socket, to address) (destination, trap.Reply) {
	d := destination{address: to, key: to.name}
	switch {
	case to.family != s.family && (to.family != unix.AF_INET || s.family != unix.AF_INET6):
		return d, trap.Result(unix.EAFNOSUPPORT)
	case to.family != unix.AF_UNIX:
		d.family = s.family
		return d, trap.Reply{}
	case to.abstract():
		if c.sandbox.network.datagrams.named(d.key) {
			return d, trap.Reply{}
		}
		if !c.mayReachAbstract(to) {
			return d, c.denyAbstract(to)
		}
	default:
		f, err := c.FindNamed(unix.AT_FDCWD, to.name, 0)
		if err != nil {
			return d, c.Unresolved(fsrules.Read, err)
		}
		d.key = f.Path
		if c.sandbox.network.datagrams.named(d.key) {
			return d, trap.Reply{}
		}
		if !c.mayReachSocket(&f) {
			return d, c.denyUnix(&f)
		}
		to.name = trap.OwnLink(f.FD)
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|socketFlags, 0)
	if err != nil {
		return d, trap.Result(err)
	}
	if err := withAddress(unix.SYS_CONNECT, fd, to); err != nil {
		unix.Close(fd)
		return d, trap.Result(err)
	}
	d.outside = os.NewFile(uintptr(fd), "datagrams")
	return d, trap.Reply{}
}

func (c *Call) connectStandIn(s *socket, to address) (r trap.Reply) {
	var peer destination
	if to.family != unix.AF_UNSPEC {
		peer, r = c.destinationOf(s, to)
	}
	if r.Errno == 0 {
		s.standIn.board.setPeer(s.standIn, peer)
	}
	return r
}
