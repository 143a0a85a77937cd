package trap

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/policies"
)

// NoteUnjudged marks the records as incomplete, and ends a command that is to end
// at its first violation. Otherwise a tool could blind us first, and then try
// whatever it liked.
func (cmd *Command) NoteUnjudged() {
	cmd.Events(events.Unrecorded{})
	// A halted command is ending, and its calls fail for that reason.
	if cmd.Sandbox.Policy.OnViolation != policies.Kill || cmd.halted.Load() {
		return
	}
	cmd.firstProcess().Report(events.Verdict{Attempt: events.Limit{Name: "unjudged", Target: "a system call"},
		Policies: []string{"on_violation"},
		Reason: "The run was killed because sandboxd could not judge one of its calls, which may have been a violation: " +
			"a process hid its memory, a path was too deep to name, or descriptors or memory ran out."})
}

// CannotJudge notes that the call fails for want of something on our side.
func (c *Call) CannotJudge() {
	if !c.recorded && c.StillWaits() {
		c.command.NoteUnjudged()
	}
}

// Read fills buf from the caller's memory, which a process can close to us.
func (c *Call) Read(address uint64, buf []byte) error {
	err := c.Notification.Read(address, buf)
	if errors.Is(err, unix.EPERM) {
		c.CannotJudge()
	}
	return err
}

// String likewise reads a string that is shorter than limit.
func (c *Call) String(address uint64, limit int) (string, error) {
	if known := c.command.Strings; known != nil {
		text, ok := known[address]
		if !ok {
			return "", unix.EFAULT
		}
		if len(text) >= limit {
			return "", unix.ENAMETOOLONG
		}
		return text, nil
	}
	text, err := c.Notification.String(address, limit)
	if errors.Is(err, unix.EPERM) {
		c.CannotJudge()
	}
	return text, err
}
