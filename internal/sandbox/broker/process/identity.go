package process

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// switchIdentity explains the failure of a call that sets user or group ids. The
// kernel refuses it, so it may proceed.
func (c *Call) switchIdentity(capability, own int, ids ...int) trap.Reply {
	if !c.sandbox.TookCapability(capability) {
		return trap.Proceed()
	}
	changes := len(ids) == 0 // setgroups always needs the capability
	for _, id := range ids {
		changes = changes || id != -1 && id != own
	}
	if changes {
		c.NoteCapability(events.Syscall{Name: c.Name, Detail: c.Name}, "Changing the user or the groups")
	}
	return trap.Proceed()
}

// noteRaisedPriority explains the failure of a negative nice value.
func (c *Call) noteRaisedPriority(nice int) {
	if !c.sandbox.TookCapability(unix.CAP_SYS_NICE) || c.Int(0) != unix.PRIO_PROCESS || c.Int(1) != 0 {
		return
	}
	// The raw call gives 20 less the nice value.
	raw, err := unix.Getpriority(unix.PRIO_PROCESS, c.TID())
	if err == nil && nice < 20-raw {
		c.NoteCapability(events.Syscall{Name: c.Name, Detail: c.Name}, "Raising a process's priority")
	}
}

// SwitchUser is for setuid and its kin.
func (c *Call) SwitchUser(ids ...int) trap.Reply {
	return c.switchIdentity(unix.CAP_SETUID, c.sandbox.UID, ids...)
}

// SwitchGroup is for setgid and its kin. Without ids, it is for setgroups.
func (c *Call) SwitchGroup(ids ...int) trap.Reply {
	return c.switchIdentity(unix.CAP_SETGID, c.sandbox.GID, ids...)
}
