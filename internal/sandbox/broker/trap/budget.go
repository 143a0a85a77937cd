package trap

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/events"
)

// What things cost, in descriptors of ours. Whatever a tool can make us hold
// beyond one call needs a lease, or it could leave us none to judge calls with.
const (
	// StandInCost is for both ends, and a connection to a socket outside.
	StandInCost = 3
	// waitingCost is for a FIFO and the pipe that watches it, or for an approval.
	waitingCost = 4
	// ConnectingCost is for our end, the call that waits, and the dial.
	ConnectingCost = 1 + waitingCost + 2
	// HoldCost is what relay.Hold needs beside our end of the connection.
	HoldCost = 2
	// judgingReserve is what one call may open without a lease.
	judgingReserve = 12
)

// LeasedFD is a descriptor with its lease.
type LeasedFD struct {
	FD    int
	Lease *descriptors.Lease
}

// Close closes the descriptor and ends its lease.
func (l LeasedFD) Close() {
	unix.Close(l.FD)
	l.Lease.Release()
}

// LimitViolation describes the use of more of something than the broker holds.
func LimitViolation(what, reason string) events.Verdict {
	return events.Verdict{Attempt: events.Limit{Name: what, Target: what}, Reason: reason}
}

func descriptorsViolation() events.Verdict {
	return LimitViolation("descriptors", "The run has used up its share of sandboxd's file descriptors; "+
		"close some connections, sockets or terminals, or start sandboxd with a higher `ulimit -Hn`.")
}

// Lease takes descriptors from the run's budget, or records the refusal.
func (c *Call) Lease(count int) (*descriptors.Lease, error) {
	lease := c.sandbox.Budget.Take(count)
	if lease == nil {
		c.Report(descriptorsViolation())
		return nil, unix.EMFILE
	}
	return lease, nil
}

// LeaseAfterSweep first closes our copies of what the tool has closed, if that
// is needed. The caller must have the broker's turn to itself.
func (c *Call) LeaseAfterSweep(count int) (*descriptors.Lease, error) {
	if lease := c.sandbox.Budget.Take(count); lease != nil {
		return lease, nil
	}
	c.sandbox.Sweep()
	return c.Lease(count)
}

// ReportDialRefused is for a dial that no one call has asked for.
func (cmd *Command) ReportDialRefused() { cmd.firstProcess().Report(descriptorsViolation()) }

// ranOut reports whether err is a shortage of ours, and no fault of the call.
func ranOut(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}
