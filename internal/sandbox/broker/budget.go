package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/records"
)

// What things cost, in descriptors of ours. Whatever a tool can make us hold
// beyond one call needs a lease, or it could leave us none to judge calls with.
const (
	// standInCost is for both ends, and a connection to a socket outside.
	standInCost = 3
	// waitingCost is for a FIFO and the pipe that watches it, or for an approval.
	waitingCost = 4
	// connectingCost is for our end, the call that waits, and the dial.
	connectingCost = 1 + waitingCost + 2
	// holdCost is what relay.Hold needs beside our end of the connection.
	holdCost = 2
	// judgingReserve is what one call may open without a lease.
	judgingReserve = 12
)

// leasedFD is a descriptor with its lease.
type leasedFD struct {
	fd    int
	lease *descriptors.Lease
}

func (l leasedFD) close() {
	unix.Close(l.fd)
	l.lease.Release()
}

func limitViolation(what, reason string) records.Violation {
	return records.Violation{Kind: records.Limit, Operation: what, Target: what, Reason: reason}
}

func descriptorsViolation() records.Violation {
	return limitViolation("descriptors", "The run has used up its share of sandboxd's file descriptors; "+
		"close some connections, sockets or terminals, or start sandboxd with a higher `ulimit -Hn`.")
}

// lease takes descriptors from the run's budget, or records the refusal.
func (c *call) lease(count int) (*descriptors.Lease, error) {
	lease := c.b.budget.Take(count)
	if lease == nil {
		c.report(descriptorsViolation())
		return nil, unix.EMFILE
	}
	return lease, nil
}

// leaseAfterSweep first closes our copies of what the tool has closed, if that
// is needed. Only the answering thread may call it.
func (c *call) leaseAfterSweep(count int) (*descriptors.Lease, error) {
	if lease := c.b.budget.Take(count); lease != nil {
		return lease, nil
	}
	c.b.sweep()
	return c.lease(count)
}

// reportDialRefused is for a dial that no one call has asked for.
func (a *Attached) reportDialRefused() { a.firstProcess().report(descriptorsViolation()) }

// ranOut reports whether err is a shortage of ours, and no fault of the call.
func ranOut(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}
