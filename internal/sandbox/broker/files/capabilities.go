package files

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// NoteFileCapability records a failure that a capability would have prevented.
func (c *Call) NoteFileCapability(op fsrules.Op, target string, err error) {
	switch {
	case errors.Is(err, unix.EACCES) && c.sandbox.TookCapability(unix.CAP_DAC_OVERRIDE):
	case errors.Is(err, unix.EPERM) && c.sandbox.TookCapability(unix.CAP_FOWNER):
	default:
		return
	}
	c.ReportFile(op, target, []string{"sandboxd"}, fmt.Sprintf("The owner or mode of %q, or of a directory above it, forbids this; %s.", target, trap.NoCapabilities))
}

// noteClosedDirectory records a path that leads through a directory which only
// a capability would have opened.
func (c *Call) noteClosedDirectory(op fsrules.Op) {
	target := c.lastPath.name
	if !c.sandbox.TookCapability(unix.CAP_DAC_OVERRIDE) || target == "" {
		return
	}
	if !path.IsAbs(target) {
		start, err := c.startPath(c.lastPath.dir)
		if err != nil {
			return
		}
		target = start + "/" + target
	}
	c.NoteFileCapability(op, path.Clean(target), unix.EACCES)
}
