package syscalls

import (
	"slices"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/internal/sandbox/sysv"
)

func ipcCalls() rules {
	const why = "allowed on the sandbox's own System V objects only"
	return slices.Concat(
		handle("shmget", why, func(c *Call) trap.Reply {
			return c.IPC.Get(sysv.Segment, c.Int(0), c.Args[1], c.Int(2))
		}),
		handle("shmat", why, func(c *Call) trap.Reply {
			return c.IPC.Use(sysv.Segment, c.Int(0))
		}),
		handle("shmctl", why, func(c *Call) trap.Reply {
			return c.IPC.Control(sysv.Segment, c.Int(0), c.Int(1))
		}),
		handle("semget", why, func(c *Call) trap.Reply {
			return c.IPC.Get(sysv.Semaphores, c.Int(0), uint64(c.Uint32(1)), c.Int(2))
		}),
		handle("semop semtimedop", why, func(c *Call) trap.Reply {
			return c.IPC.Use(sysv.Semaphores, c.Int(0))
		}),
		handle("semctl", why, func(c *Call) trap.Reply {
			return c.IPC.Control(sysv.Semaphores, c.Int(0), c.Int(2))
		}),
		handle("msgget", why, func(c *Call) trap.Reply {
			return c.IPC.Get(sysv.Queue, c.Int(0), 0, c.Int(1))
		}),
		handle("msgsnd msgrcv", why, func(c *Call) trap.Reply {
			return c.IPC.Use(sysv.Queue, c.Int(0))
		}),
		handle("msgctl", why, func(c *Call) trap.Reply {
			return c.IPC.Control(sysv.Queue, c.Int(0), c.Int(1))
		}),
	)
}
