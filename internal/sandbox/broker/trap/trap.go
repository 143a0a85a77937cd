// Package trap receives a trapped system call, reads its arguments and answers
// it. It decides nothing: the packages beside it do, each for its subject.
//
// Unless it says otherwise, whatever takes a Call runs on one of the broker's
// threads, which has the tool's identity and holds the broker's turn.
package trap

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/policies"
)

// Members is all of a sandbox's processes, whichever command they descend from.
// Guardians are not among them.
type Members interface {
	Has(pid int) bool
	Walk(visit func(pid int))
	// Signal fails with ESRCH if pid is no member.
	Signal(pid int, sig unix.Signal) error
}

// Sandbox is what the calls of all commands share.
type Sandbox struct {
	Members  Members
	UID, GID int
	Policy   *policies.Policy
	Budget   *descriptors.Account
	// Sweep closes our copies of what the sandbox has closed.
	Sweep func()
	// Failed ends the sandbox.
	Failed func(error)

	waiting atomic.Int32
}
