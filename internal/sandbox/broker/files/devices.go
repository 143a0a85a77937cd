package files

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

// mustOpenDeviceItself reports whether an open is left to the kernel though the
// policy hides files. A driver can tie a descriptor to the process that opened it:
// AMD's /dev/kfd refuses every ioctl from any other.
//
// The flags are in a register and ask to write, so Landlock refuses the open if
// the tool changes the path to a hidden file's. See TestDevicesAreOpenedByTheTool.
func (c *Call) mustOpenDeviceItself(arg PathArgument, flags int) bool {
	rules := c.sandbox.Rules
	if flags&unix.O_ACCMODE != unix.O_RDWR || !rules.Sealed() || !rules.KernelRefusesHiddenWrites() {
		return false
	}
	name, err := c.PathOf(arg)
	if err != nil || !strings.HasPrefix(name, "/dev/") {
		return false
	}
	f, err := c.FindNamed(arg.Dir, name, 0)
	// What /dev/tty and /dev/ptmx lead to is for us to say.
	if err != nil || !f.Is(unix.S_IFCHR) || unix.Major(f.Stat.Rdev) == ttyAuxMajor {
		return false
	}
	d := c.judge(fsrules.Write, &f)
	return d.Allowed && d.ByKernel && f.Permits(unix.R_OK|unix.W_OK) == nil
}
