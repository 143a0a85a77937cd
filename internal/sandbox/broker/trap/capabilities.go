package trap

import (
	"fmt"
	"os"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events"
)

// What ordinary permissions refuse is no violation. But a tool that runs as root
// has had its capabilities taken, so for root that refusal is ours, and is recorded.

// NoCapabilities ends the reason for such a refusal.
const NoCapabilities = "root has no capabilities in the sandbox, and no policy can give it any"

// ownCapabilities are those that the tool would have had without us.
var ownCapabilities = sync.OnceValue(func() uint64 {
	status, _ := proc.Read(os.Getpid(), "status")
	effective, _ := status.Number("CapEff", 16)
	return effective
})

// TookCapability reports whether the tool lacks a capability only because of us.
func (sb *Sandbox) TookCapability(capability int) bool {
	return sb.UID == 0 && ownCapabilities()&(1<<capability) != 0
}

// NoteCapability records an attempt that a capability would have let through.
func (c *Call) NoteCapability(attempt events.Attempt, what string) {
	c.Report(events.Verdict{Attempt: attempt, Policies: []string{"sandboxd"},
		Reason: fmt.Sprintf("%s takes a capability; %s.", what, NoCapabilities)})
}
