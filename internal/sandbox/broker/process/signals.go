package process

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// These calls name their target in a register, so they may proceed once it is
// known to be a member.

// onMember lets a call on one process proceed if that is in the sandbox.
// record says whether refusing it is worth a violation.
func (c *Call) onMember(pid int, operation string, record bool) trap.Reply {
	if c.IsMember(pid) {
		return trap.Proceed()
	}
	// This thread has the tool's identity, so the kernel's answer to it is what
	// ordinary permissions would say. Signal 0 delivers nothing.
	if _, _, errno := unix.RawSyscall(unix.SYS_TKILL, uintptr(pid), 0, 0); errno != 0 {
		return trap.Result(errno)
	}
	// A member that has just been reaped shows neither as one nor as gone.
	if stat, err := proc.ReadStat(pid); err != nil || stat.Parent == 0 && pid > 2 {
		return trap.Result(unix.ESRCH)
	}
	if record {
		c.reportOutsider(operation, "pid "+strconv.Itoa(pid))
	}
	return trap.Result(unix.EPERM)
}

func (c *Call) reportOutsider(operation, target string) {
	c.Report(events.Verdict{Attempt: events.Outsider{Operation: operation, Target: target},
		Reason: fmt.Sprintf("A tool may signal or adjust only the processes that it started, and %s reaches others.", target)})
}

// SignalOne does not record signal 0, which only asks if a process exists.
func (c *Call) SignalOne(pid, sig int) trap.Reply {
	if pid <= 0 {
		return trap.Result(unix.EINVAL)
	}
	return c.onMember(pid, "signal", sig != 0)
}

// Kill judges kill, whose pid can also name a process group or every process.
func (c *Call) Kill(pid, sig int) trap.Reply {
	switch {
	case pid > 0 && c.killsChildInFragileShell(pid, unix.Signal(sig)):
		return c.killChildAndWait(pid, unix.Signal(sig))
	case pid > 0:
		return c.SignalOne(pid, sig)
	case pid == -1:
		return c.signalAll(sig)
	case pid < 0:
		return c.signalGroup(-pid, sig)
	}
	own, err := proc.ReadStat(c.PID())
	if err != nil {
		return trap.Result(unix.ESRCH)
	}
	return c.signalGroup(own.Group, sig)
}

func (c *Call) signalAll(sig int) trap.Reply {
	others := c.membersWhere(func(pid, _ int) bool { return pid != c.PID() })
	if sig != 0 {
		c.reportOutsider("signal", "every process")
	}
	return c.signalEach(others, unix.Signal(sig))
}

func (c *Call) signalGroup(group, sig int) trap.Reply {
	members := c.membersWhere(func(_, itsGroup int) bool { return itsGroup == group })
	if len(members) == 0 {
		// The walk can miss a process that is being reparented.
		leader := c.onMember(group, "signal", sig != 0)
		if leader.Errno == unix.EPERM || !c.sandbox.KernelJudgesSignals && leader.Errno != 0 {
			return leader
		}
	}
	if c.sandbox.KernelJudgesSignals {
		return trap.Proceed() // Landlock spares the outsiders in the group
	}
	return c.signalEach(members, unix.Signal(sig))
}

func (c *Call) membersWhere(wanted func(pid, group int) bool) []int {
	var members []int
	c.sandbox.Members.Walk(func(pid int) {
		stat, err := proc.ReadStat(pid)
		if err == nil && wanted(pid, stat.Group) {
			members = append(members, pid)
		}
	})
	return members
}

// signalEach stands in for a signal to a group, which may hold outsiders.
func (c *Call) signalEach(members []int, sig unix.Signal) trap.Reply {
	r := trap.Result(unix.ESRCH)
	if !c.StillWaits() {
		return r
	}
	caller := c.PID()
	for _, member := range members {
		if member == caller {
			continue
		}
		err := c.sandbox.Members.Signal(member, sig)
		if !errors.Is(err, unix.ESRCH) {
			r = trap.Result(err)
		}
	}
	if slices.Contains(members, caller) {
		return c.signalCaller(caller, sig)
	}
	return r
}

func (c *Call) signalCaller(pid int, sig unix.Signal) trap.Reply {
	if c.sandbox.HoldsSignals {
		return trap.Result(c.sandbox.Members.Signal(pid, sig))
	}
	// Before Linux 5.19 the signal would restart the call, again and again.
	c.Finish(trap.Result(nil))
	_ = c.sandbox.Members.Signal(pid, sig)
	return trap.Answered()
}

const (
	// firstSelfProcess is PIDFD_SELF_PROCESS as Linux first numbered it.
	firstSelfProcess = -20000
	toProcessGroup   = 1 << 2 // PIDFD_SIGNAL_PROCESS_GROUP
)

// SignalPidfd judges pidfd_send_signal.
func (c *Call) SignalPidfd(fd, sig int, flags uint32) trap.Reply {
	if fd == unix.PIDFD_SELF_THREAD || fd == unix.PIDFD_SELF_PROCESS || fd == firstSelfProcess {
		// These name the caller in a register, but its group may hold outsiders.
		if flags&toProcessGroup != 0 {
			return c.signalGroup(c.PID(), sig)
		}
		return trap.Proceed()
	}
	info, err := proc.Read(c.TID(), "fdinfo/"+strconv.Itoa(fd))
	if err != nil {
		return trap.Result(unix.EBADF)
	}
	pid, ok := info.Number("Pid", 10)
	r := trap.Result(unix.ESRCH)
	if ok {
		r = c.SignalOne(int(pid), sig)
	}
	switch {
	case c.sandbox.KernelJudgesSignals:
		return trap.Proceed()
	case !r.Proceeds():
		return r
	}
	// The descriptor could be swapped for an outsider's, so signal by our own.
	if flags&toProcessGroup != 0 {
		return c.signalGroup(int(pid), sig)
	}
	return c.signalEach([]int{int(pid)}, unix.Signal(sig))
}

// SetOwner judges F_SETOWN, which picks who gets SIGIO or any other signal.
func (c *Call) SetOwner(owner int) trap.Reply {
	if owner < 0 && !c.sandbox.KernelJudgesSignals {
		c.reportOutsider("signal", "process group "+strconv.Itoa(-owner))
		return trap.Result(unix.EPERM)
	}
	if owner <= 0 {
		return trap.Proceed()
	}
	return c.onMember(owner, "signal", true)
}

// SignalOnInput judges O_ASYNC. On a terminal it makes the foreground job the
// owner, outsiders and all, and the descriptor could be swapped after any check.
func (c *Call) SignalOnInput() trap.Reply {
	if !c.command.sharesTerminal {
		return trap.Proceed()
	}
	c.reportOutsider("signal", "the terminal's foreground job")
	return trap.Result(unix.EPERM)
}
