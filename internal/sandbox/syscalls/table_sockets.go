package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

func socketCalls() rules {
	const why = "judged by the egress rules"
	return slices.Concat(
		handle("socket", why, func(c *Call) trap.Reply {
			return c.Sockets.Socket(c.Int(0), c.Int(1), c.Int(2))
		}),
		handle("connect", why, func(c *Call) trap.Reply {
			return c.Sockets.Connect()
		}),
		handle("bind", why, func(c *Call) trap.Reply {
			return c.Sockets.Bind()
		}),
		handle("listen", why, func(c *Call) trap.Reply {
			return c.Sockets.Listen(c.Int(1))
		}),
		handle("socketpair", why, func(c *Call) trap.Reply {
			return c.Sockets.SocketPair(c.Int(0), c.Int(1), c.Args[3])
		}).when(isNot(0, unix.AF_UNIX)),
		// The mask takes in SOCK_RAW too.
		handle("socketpair", why, func(c *Call) trap.Reply {
			return c.Sockets.SocketPair(c.Int(0), c.Int(1), c.Args[3])
		}).when(Condition{Arg: 1, Mask: 0xe, Value: unix.SOCK_DGRAM}),
	)
}

func datagramCalls() rules {
	const why = "datagram sockets are stand-ins, whose addresses the broker keeps"
	return slices.Concat(
		handle("getsockname", why, func(c *Call) trap.Reply {
			return c.Sockets.LocalName(c.Args[1], c.Args[2])
		}),
		handle("getpeername", why, func(c *Call) trap.Reply {
			return c.Sockets.PeerName()
		}),
		handle("sendto", why, func(c *Call) trap.Reply {
			return c.Sockets.SendTo(c.Args[1], c.Args[2], c.Args[4], c.Int(5))
		}).when(isNot(4, 0)),
		handle("recvfrom", why, func(c *Call) trap.Reply {
			return c.Sockets.ReceiveFrom(c.Args[1], c.Args[2], c.Int(3), c.Args[4], c.Args[5])
		}).when(isNot(4, 0)),
		handle("sendmsg", why, func(c *Call) trap.Reply {
			return c.Sockets.SendMessage(c.Args[1])
		}).when(isNot(2, HandOver)),
		handle("recvmsg", why, func(c *Call) trap.Reply {
			return c.Sockets.ReceiveMessage(c.Args[1], c.Int(2))
		}),
		handle("sendmmsg", why, func(c *Call) trap.Reply {
			return c.Sockets.SendMessages(c.Args[1], c.Uint32(2))
		}).when(is(3, 0)),
		handle("setsockopt", why, func(c *Call) trap.Reply {
			return c.Sockets.SetOption(c.Int(1), c.Int(2))
		}).forEach(1, is, unix.SOL_IP, unix.SOL_IPV6),
		handle("setsockopt", why, func(c *Call) trap.Reply {
			return c.Sockets.SetOption(c.Int(1), c.Int(2))
		}).when(is(1, unix.SOL_SOCKET), is(2, unix.SO_REUSEPORT)),
		handle("getsockopt", why, func(c *Call) trap.Reply {
			return c.Sockets.GetOption(c.Int(2), c.Args[3], c.Args[4])
		}).when(is(1, unix.SOL_SOCKET)).forEach(2, is, unix.SO_TYPE, unix.SO_DOMAIN, unix.SO_PROTOCOL, unix.SO_REUSEPORT),
	)
}
