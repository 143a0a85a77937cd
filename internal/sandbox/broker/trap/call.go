package trap

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/events"
)

// Call is one trapped system call.
type Call struct {
	Notification
	sandbox *Sandbox
	command *Command
	Name    string
	status  proc.Fields          // read on first use
	pid     int                  // likewise
	binary  string               // likewise
	fds     []int                // closed with the call
	leases  []*descriptors.Lease // released with the call
	// HasOwnLimit is set where EMFILE may be the call's proper answer, and no shortage of ours.
	HasOwnLimit bool
	recorded    bool // the call has a violation
}

// Release closes the descriptors, and ends the leases, that last as long as the call.
func (c *Call) Release() {
	CloseAll(c.fds...)
	c.fds = c.fds[:0]
	for _, lease := range c.leases {
		lease.Release()
	}
	c.leases = nil
}

// Reset makes a call that has ended ready to receive another.
func (c *Call) Reset() { *c = Call{fds: c.fds[:0]} }

// Afresh returns the same call with nothing known of it yet, to be judged again.
func (c *Call) Afresh() Call {
	return Call{Notification: c.Notification, sandbox: c.sandbox, command: c.command, Name: c.Name}
}

// CloseAtEnd closes fd when the call ends.
func (c *Call) CloseAtEnd(fd int, err error) (int, error) {
	if ranOut(err) {
		c.CannotJudge()
	}
	if err != nil {
		return -1, err
	}
	c.fds = append(c.fds, fd)
	// A chain of links can make one call open far more than the reserve.
	if len(c.fds) > judgingReserve {
		if err := c.leaseForCall(1); err != nil {
			return -1, err
		}
	}
	return fd, nil
}

func (c *Call) leaseForCall(count int) error {
	lease, err := c.Lease(count)
	c.leases = append(c.leases, lease)
	return err
}

// Int returns an int argument. The kernel ignores the register's upper half.
func (c *Call) Int(arg int) int { return int(int32(c.Args[arg])) }

// TID returns the caller's thread id.
func (c *Call) TID() int { return int(c.Thread) }

// StillWaits reports whether the caller still waits. If it does not, its id may have
// passed to a stranger, and what we read by that id must not be acted on.
func (c *Call) StillWaits() bool { return c.command.Listener.Valid(c.ID) }

// Perform acts on the tool's behalf.
func (c *Call) Perform(act func() error) Reply {
	if !c.StillWaits() {
		return Result(unix.ESRCH)
	}
	return Result(act())
}

// Store writes a result into the caller's memory.
func (c *Call) Store(address uint64, data []byte) error {
	if !c.StillWaits() {
		return unix.ESRCH
	}
	return c.Write(address, data)
}

// StatusNumber returns a field of the caller's /proc status.
func (c *Call) StatusNumber(name string, base int) (uint64, bool) {
	if c.status == nil {
		c.status, _ = proc.Read(c.TID(), "status")
	}
	return c.status.Number(name, base)
}

// PID returns the caller's process id, or 0 if it has gone.
func (c *Call) PID() int {
	if c.pid == 0 {
		c.pid = c.findPID()
	}
	return c.pid
}

// findPID spares most calls the reading of /proc/PID/status, which takes longer than
// making a file. A null signal reaches a thread only by way of its own process's id.
func (c *Call) findPID() int {
	for _, guess := range [...]int{c.TID(), int(c.command.threadedPID.Load())} {
		if c.status == nil && guess != 0 && unix.Tgkill(guess, c.TID(), 0) == nil {
			return guess
		}
	}
	pid, _ := c.StatusNumber("Tgid", 10)
	if int(pid) != c.TID() {
		c.command.threadedPID.Store(int32(pid))
	}
	return int(pid)
}

// FDPath names one of the caller's descriptors in /proc.
func (c *Call) FDPath(fd int) string { return proc.Path(c.TID(), "fd/"+strconv.Itoa(fd)) }

// Binary is empty for the first execve, whose caller is not yet the tool.
func (c *Call) Binary() string {
	if !c.command.Started {
		return ""
	}
	if c.binary == "" {
		c.binary, _ = ReadlinkAt(unix.AT_FDCWD, proc.Path(c.TID(), "exe"))
	}
	return c.binary
}

// Report records a violation by the caller.
func (c *Call) Report(v events.Verdict) {
	v.By = c.Caller().Process
	if c.StillWaits() {
		c.recorded = true
		c.command.Events(v)
	}
}

// IsMember reports whether a process or thread is in the sandbox.
func (c *Call) IsMember(pid int) bool { return pid == c.TID() || c.sandbox.Members.Has(pid) }

// Refuse records the call as a violation, and fails it.
func (c *Call) Refuse(operation, target string, errno unix.Errno, reason string) Reply {
	c.Report(events.Verdict{Attempt: events.Syscall{Name: operation, Detail: target}, Reason: reason})
	return Result(errno)
}

// Uint32 returns an unsigned int argument.
func (c *Call) Uint32(arg int) uint32 { return uint32(c.Args[arg]) }
