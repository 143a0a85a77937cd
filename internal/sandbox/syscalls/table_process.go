package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

func processCalls() rules {
	const why = "allowed on the sandbox's own processes only"
	return slices.Concat(
		handle("kill", why, func(c *Call) trap.Reply {
			return c.Process.Kill(c.Int(0), c.Int(1))
		}),
		handle("tkill rt_sigqueueinfo", why, func(c *Call) trap.Reply {
			return c.Process.SignalOne(c.Int(0), c.Int(1))
		}),
		handle("rt_tgsigqueueinfo", why, func(c *Call) trap.Reply {
			return c.Process.SignalOne(c.Int(1), c.Int(2))
		}),
		handle("pidfd_send_signal", why, func(c *Call) trap.Reply {
			return c.Process.SignalPidfd(c.Int(0), c.Int(1), c.Uint32(3))
		}),
		// Go preempts its threads with SIGURG, far too often to trap.
		handle("tgkill", why, func(c *Call) trap.Reply {
			return c.Process.SignalOne(c.Int(1), c.Int(2))
		}).when(isNot(2, uint64(unix.SIGURG))),
		handle("tgkill", why, func(c *Call) trap.Reply {
			return c.Process.SignalOne(c.Int(1), c.Int(2))
		}).when(is(2, uint64(unix.SIGURG))).only(unscoped),
		handle("fcntl", why, func(c *Call) trap.Reply {
			return c.Process.SetOwner(c.Int(2))
		}).when(is(1, unix.F_SETOWN)),
		handle("fcntl", why, func(c *Call) trap.Reply {
			return c.Process.SignalOnInput()
		}).when(is(1, unix.F_SETFL), has(2, unix.O_ASYNC)).only(brokerSignals),
		handle("ioctl", why, func(c *Call) trap.Reply {
			return c.Process.SignalOnInput()
		}).when(is(1, fileAsync)).only(brokerSignals),
		handle("prlimit64", why, func(c *Call) trap.Reply {
			return c.Process.SetLimit(c.Int(0), c.Args[2])
		}).when(isNot(0, 0)),
		handle("sched_setaffinity sched_setscheduler sched_setparam sched_setattr migrate_pages move_pages", why, func(c *Call) trap.Reply {
			return c.Process.Adjust(c.Int(0))
		}).when(isNot(0, 0)),
		handle("setpriority", why, func(c *Call) trap.Reply {
			return c.Process.SetPriority(c.Int(0), c.Int(1), c.Int(2))
		}),
		handle("ioprio_set", why, func(c *Call) trap.Reply {
			return c.Process.SetIOPriority(c.Int(0), c.Int(1))
		}),
	)
}

func identityCalls() rules {
	const why = "the kernel refuses it for want of a capability, which root is told in a record"
	return slices.Concat(
		handle("setuid", why, func(c *Call) trap.Reply {
			return c.Process.SwitchUser(c.Int(0))
		}),
		handle("setgid", why, func(c *Call) trap.Reply {
			return c.Process.SwitchGroup(c.Int(0))
		}),
		handle("setgroups", why, func(c *Call) trap.Reply {
			return c.Process.SwitchGroup()
		}),
		// posix_spawn passes -1 first, for every program that make starts.
		handle("setreuid setresuid", why, func(c *Call) trap.Reply {
			return c.Process.SwitchUser(c.Int(0), c.Int(1))
		}).when(Condition{Arg: 0, Mask: 1 << 31}),
		handle("setregid setresgid", why, func(c *Call) trap.Reply {
			return c.Process.SwitchGroup(c.Int(0), c.Int(1))
		}).when(Condition{Arg: 0, Mask: 1 << 31}),
	)
}
