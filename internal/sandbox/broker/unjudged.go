package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// noteUnjudged marks the records as incomplete, and ends a command that is to end
// at its first violation. Otherwise a tool could blind us first, and then try
// whatever it liked.
func (a *Attached) noteUnjudged() {
	a.Incomplete()
	// A halted command is ending, and its calls fail for that reason.
	if a.b.Policy.OnViolation != policies.Kill || a.halted.Load() {
		return
	}
	a.firstProcess().report(records.Violation{Kind: records.Limit, Operation: "unjudged", Target: "a system call",
		Policies: []string{"on_violation"},
		Reason: "The run was killed because sandboxd could not judge one of its calls, which may have been a violation: " +
			"a process hid its memory, a path was too deep to name, or descriptors or memory ran out."})
}

// cannotJudge notes that the call fails for want of something on our side.
func (c *call) cannotJudge() {
	if !c.recorded && c.live() {
		c.command.noteUnjudged()
	}
}

// Read fills buf from the caller's memory, which a process can close to us.
func (c *call) Read(address uint64, buf []byte) error {
	err := c.Call.Read(address, buf)
	if errors.Is(err, unix.EPERM) {
		c.cannotJudge()
	}
	return err
}

// String likewise reads a string that is shorter than limit.
func (c *call) String(address uint64, limit int) (string, error) {
	text, err := c.Call.String(address, limit)
	if errors.Is(err, unix.EPERM) {
		c.cannotJudge()
	}
	return text, err
}
