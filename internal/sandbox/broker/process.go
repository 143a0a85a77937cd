package broker

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/records"
)

// These calls name their target in a register, so they may proceed once it is
// known to be a member.

// onMember lets a call on one process proceed if that is in the sandbox.
// record says whether refusing it is worth a violation.
func (c *call) onMember(pid int, operation string, record bool) reply {
	if c.isMember(pid) {
		return proceed()
	}
	// This thread has the tool's identity, so the kernel's answer to it is what
	// ordinary permissions would say. Signal 0 delivers nothing.
	if _, _, errno := unix.RawSyscall(unix.SYS_TKILL, uintptr(pid), 0, 0); errno != 0 {
		return result(errno)
	}
	// A member that has just been reaped shows neither as one nor as gone.
	if stat, err := proc.ReadStat(pid); err != nil || stat.Parent == 0 && pid > 2 {
		return result(unix.ESRCH)
	}
	if record {
		c.reportOutsider(operation, "pid "+strconv.Itoa(pid))
	}
	return result(unix.EPERM)
}

func (c *call) reportOutsider(operation, target string) {
	c.report(records.Violation{Kind: records.Process, Operation: operation, Target: target,
		Reason: fmt.Sprintf("A tool may signal or adjust only the processes that it started, and %s reaches others.", target)})
}

// signalOne does not record signal 0, which only asks if a process exists.
func (c *call) signalOne(pid, sig int) reply {
	if pid <= 0 {
		return result(unix.EINVAL)
	}
	return c.onMember(pid, "signal", sig != 0)
}

func (c *call) kill(pid, sig int) reply {
	if pid > 0 {
		return c.signalOne(pid, sig)
	}
	group, caller := -pid, c.pid()
	if pid == 0 {
		stat, err := proc.ReadStat(caller)
		if err != nil {
			return result(unix.ESRCH)
		}
		group = stat.Group
	}
	var members []int
	c.b.Members.Walk(func(member int) {
		if stat, err := proc.ReadStat(member); err == nil && (pid == -1 && member != caller || pid != -1 && stat.Group == group) {
			members = append(members, member)
		}
	})
	if pid == -1 && sig != 0 {
		c.reportOutsider("signal", "every process")
	}
	switch {
	case len(members) == 0 && pid != -1:
		// The walk can miss a process that is being reparented.
		if leader := c.onMember(group, "signal", sig != 0); leader.errno == unix.EPERM || !c.b.Variant.KernelJudgesSignals() && leader.errno != 0 {
			return leader
		}
		fallthrough
	case pid != -1:
		if c.b.Variant.KernelJudgesSignals() {
			return proceed() // Landlock spares the outsiders in the group
		}
	}
	return c.signalEach(members, unix.Signal(sig))
}

// signalEach stands in for a signal to a group, which may hold outsiders.
func (c *call) signalEach(members []int, sig unix.Signal) reply {
	r := result(unix.ESRCH)
	if !c.live() {
		return r
	}
	caller, self := c.pid(), false
	for _, member := range members {
		if member == caller {
			self = true
		} else if err := c.b.Members.Signal(member, sig); !errors.Is(err, unix.ESRCH) {
			r = result(err)
		}
	}
	if self {
		// Before Linux 5.19 a signal would restart the call, again and again.
		if c.b.HoldsSignals {
			return result(c.b.Members.Signal(caller, sig))
		}
		c.finish(result(nil))
		_ = c.b.Members.Signal(caller, sig)
		return reply{kind: replyLater}
	}
	return r
}

func (c *call) signalPidfd(fd, sig int) reply {
	info, err := proc.Read(c.tid(), "fdinfo/"+strconv.Itoa(fd))
	if err != nil {
		return result(unix.EBADF)
	}
	pid, ok := info.Number("Pid", 10)
	r := result(unix.ESRCH)
	if ok {
		r = c.signalOne(int(pid), sig)
	}
	switch {
	case c.b.Variant.KernelJudgesSignals():
		return proceed()
	case r.kind != replyProceed:
		return r
	}
	// The descriptor could be swapped for an outsider's, so signal by our own.
	return c.signalEach([]int{int(pid)}, unix.Signal(sig))
}

// setOwner judges F_SETOWN, which picks who gets SIGIO or any other signal.
func (c *call) setOwner(owner int) reply {
	if owner < 0 && !c.b.Variant.KernelJudgesSignals() {
		c.reportOutsider("signal", "process group "+strconv.Itoa(-owner))
		return result(unix.EPERM)
	}
	if owner <= 0 {
		return proceed()
	}
	return c.onMember(owner, "signal", true)
}

// signalOnInput judges O_ASYNC. On a terminal it makes the foreground job the
// owner, outsiders and all, and the descriptor could be swapped after any check.
func (c *call) signalOnInput() reply {
	if !c.command.SharesTerminal {
		return proceed()
	}
	c.reportOutsider("signal", "the terminal's foreground job")
	return result(unix.EPERM)
}

// adjust judges a change to a process's limits or scheduling.
func (c *call) adjust(pid int) reply {
	if pid <= 0 {
		return proceed() // itself, or invalid
	}
	return c.onMember(pid, c.name, true)
}

func (c *call) adjustPriority(oneProcess bool, who int) reply {
	if oneProcess {
		return c.adjust(who)
	}
	c.reportOutsider(c.name, "a whole process group or user")
	return result(unix.EPERM)
}
