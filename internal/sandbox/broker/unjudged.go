package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// failClosed makes Incomplete end a run that is to end at its first violation.
// Otherwise a tool could blind us first, and then try whatever it liked.
func (b *Broker) failClosed() {
	b.markIncomplete = b.Incomplete
	if b.Policy.OnViolation != policies.Kill {
		return
	}
	b.Incomplete = func() {
		b.markIncomplete()
		if b.halted.Load() {
			return // the run is ending, and its calls fail for that reason
		}
		b.Report(records.Violation{Kind: records.Limit, Operation: "unjudged", Target: "a system call", Binary: b.Command, PID: b.First,
			Policies: []string{"on_violation"},
			Reason: "The run was killed because sandboxd could not judge one of its calls, which may have been a violation: " +
				"a process hid its memory, a path was too deep to name, or descriptors or memory ran out."})
	}
}

// cannotJudge notes that the call fails for want of something on our side.
func (c *call) cannotJudge() {
	if !c.recorded && c.live() {
		c.b.Incomplete()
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
