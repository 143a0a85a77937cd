package broker

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/records"
)

// What ordinary permissions refuse is no violation. But a tool that runs as root
// has had its capabilities taken, so for root that refusal is ours, and is recorded.

const noCapabilities = "root has no capabilities in the sandbox, and no policy can give it any"

// ownCapabilities are those that the tool would have had without us.
var ownCapabilities = sync.OnceValue(func() uint64 {
	status, _ := proc.Read(os.Getpid(), "status")
	effective, _ := status.Number("CapEff", 16)
	return effective
})

// took reports whether the tool lacks a capability only because of us.
func (b *Broker) took(capability int) bool {
	return b.UID == 0 && ownCapabilities()&(1<<capability) != 0
}

// noteFileCapability records a failure that a capability would have prevented.
func (c *call) noteFileCapability(op fsrules.Op, target string, err error) {
	switch {
	case errors.Is(err, unix.EACCES) && c.b.took(unix.CAP_DAC_OVERRIDE):
	case errors.Is(err, unix.EPERM) && c.b.took(unix.CAP_FOWNER):
	default:
		return
	}
	c.reportFile(op, target, []string{"sandboxd"}, fmt.Sprintf("The owner or mode of %q, or of a directory above it, forbids this; %s.", target, noCapabilities), "")
}

// noteClosedDirectory records a path that leads through a directory which only
// a capability would have opened.
func (c *call) noteClosedDirectory(op fsrules.Op) {
	target := c.lastPath.name
	if !c.b.took(unix.CAP_DAC_OVERRIDE) || target == "" {
		return
	}
	if !path.IsAbs(target) {
		start, err := c.startPath(c.lastPath.dir)
		if err != nil {
			return
		}
		target = start + "/" + target
	}
	c.noteFileCapability(op, path.Clean(target), unix.EACCES)
}

func (c *call) noteCapability(kind records.Kind, operation, target, what string) {
	c.report(records.Violation{Kind: kind, Operation: operation, Target: target, Policies: []string{"sandboxd"},
		Reason: fmt.Sprintf("%s takes a capability; %s.", what, noCapabilities)})
}

// switchIdentity explains the failure of a call that sets user or group ids. The
// kernel refuses it, so it may proceed.
func (c *call) switchIdentity(capability, own int, ids ...int) reply {
	if !c.b.took(capability) {
		return proceed()
	}
	changes := len(ids) == 0 // setgroups always needs the capability
	for _, id := range ids {
		changes = changes || id != -1 && id != own
	}
	if changes {
		c.noteCapability(records.Syscall, c.name, c.name, "Changing the user or the groups")
	}
	return proceed()
}

// noteRaisedPriority explains the failure of a negative nice value.
func (c *call) noteRaisedPriority(nice int) {
	if !c.b.took(unix.CAP_SYS_NICE) || c.int(0) != unix.PRIO_PROCESS || c.int(1) != 0 {
		return
	}
	// The raw call gives 20 less the nice value.
	raw, err := unix.Getpriority(unix.PRIO_PROCESS, c.tid())
	if err == nil && nice < 20-raw {
		c.noteCapability(records.Syscall, c.name, c.name, "Raising a process's priority")
	}
}
