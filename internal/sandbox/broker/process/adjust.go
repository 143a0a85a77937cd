package process

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// Adjust judges a change to a process's limits or scheduling.
func (c *Call) Adjust(pid int) trap.Reply {
	if pid <= 0 {
		return trap.Proceed() // itself, or invalid
	}
	return c.onMember(pid, c.Name, true)
}

func (c *Call) adjustPriority(oneProcess bool, who int) trap.Reply {
	if oneProcess {
		return c.Adjust(who)
	}
	c.reportOutsider(c.Name, "a whole process group or user")
	return trap.Result(unix.EPERM)
}

// SetLimit judges prlimit64, which only reads if it is given no new limit.
func (c *Call) SetLimit(pid int, newLimit uint64) trap.Reply {
	if newLimit == 0 {
		return trap.Proceed()
	}
	return c.Adjust(pid)
}

// SetPriority judges setpriority.
func (c *Call) SetPriority(which, who, nice int) trap.Reply {
	c.noteRaisedPriority(nice)
	return c.adjustPriority(which == unix.PRIO_PROCESS, who)
}

// SetIOPriority judges ioprio_set.
func (c *Call) SetIOPriority(which, who int) trap.Reply {
	const whoProcess = 1 // IOPRIO_WHO_PROCESS
	return c.adjustPriority(which == whoProcess, who)
}
