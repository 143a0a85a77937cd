package process

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// A signal can fail a trapped call with EINTR until we have received it. dash and
// BusyBox handle SIGCHLD without SA_RESTART, so in `kill $a $b` the death of a
// would fail the call for b, which never happens to an untrapped kill. For them we
// send the signal ourselves, and answer once the SIGCHLD is on its way.

// deathPatienceMS is how long a child gets to die. One that takes longer is
// unlikely to do so in the very instant of the next call.
const deathPatienceMS = 20

func (c *Call) killsChildInFragileShell(pid int, sig unix.Signal) bool {
	ending := []unix.Signal{unix.SIGTERM, unix.SIGKILL, unix.SIGINT, unix.SIGHUP}
	if !c.sandbox.HoldsSignals || !slices.Contains(ending, sig) {
		return false
	}
	if shell := path.Base(c.Binary()); shell != "dash" && shell != "busybox" {
		return false
	}
	child, err := proc.ReadStat(pid)
	return err == nil && child.Parent == c.PID()
}

func (c *Call) killChildAndWait(pid int, sig unix.Signal) trap.Reply {
	child, err := c.CloseAtEnd(unix.PidfdOpen(pid, 0))
	if err != nil {
		return trap.Result(err)
	}
	sent := c.Perform(func() error { return c.sandbox.Members.Signal(pid, sig) })
	if sent.Errno != 0 || c.MakeRoomToWait() != nil {
		return sent
	}
	return c.FinishLater(false, func() trap.Reply {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(child), Events: unix.POLLIN}}, deathPatienceMS)
		return sent
	})
}
