package broker

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/notify"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// maxWaiting bounds the calls that are waiting at once, each on a thread.
	maxWaiting = 512
	// restartable is the kernel's ERESTARTSYS: EINTR, unless the pending
	// signal's handler has SA_RESTART.
	restartable = unix.Errno(512)
)

// call is one trapped system call.
type call struct {
	notify.Call
	// lastPath and via are the path being resolved, and the symlinks in it so far.
	lastPath relativePath
	via      []string

	b        *Broker
	command  *Attached
	name     string
	status   proc.Fields          // read on first use
	fds      []int                // closed with the call
	leases   []*descriptors.Lease // released with the call
	recorded bool                 // the call has a violation
}

type replyKind uint8

const (
	replyResult replyKind = iota
	replyProceed
	replyFile
	// replySoleFile takes a second step, to close our copy before the tool runs
	// again. Locks and pipes end, and a program can be executed, only when the
	// last copy of the open file closes.
	replySoleFile
	replyLater
)

type reply struct {
	kind        replyKind
	value       int64
	errno       unix.Errno
	closeOnExec bool
}

// proceed lets the kernel run the call. See the package comment for when.
func proceed() reply { return reply{kind: replyProceed} }

func succeed(value int) reply { return reply{value: int64(value)} }

// result ends the call with err's errno, or with 0 if err is nil.
func result(err error) reply {
	errno := unix.EACCES
	if err == nil {
		return reply{}
	}
	errors.As(err, &errno)
	return reply{errno: errno}
}

// give makes a copy of fd the call's result.
func give(fd int, closeOnExec bool) reply {
	return reply{kind: replyFile, value: int64(fd), closeOnExec: closeOnExec}
}

func (c *call) finish(r reply) {
	defer c.release()
	// inotify_init has an EMFILE of its own, for the user's limit on instances.
	if ranOut(r.errno) && !strings.HasPrefix(c.name, "inotify_init") {
		c.cannotJudge()
	}
	switch l := c.command.listener; {
	case c.command.halted.Load():
	case r.kind == replyProceed:
		l.Continue(c.ID)
	case r.kind == replyFile:
		if _, err := l.Install(c.ID, int(r.value), r.closeOnExec, true); err != nil {
			l.Return(c.ID, 0, result(err).errno)
		}
	case r.kind == replySoleFile:
		n, err := l.Install(c.ID, int(r.value), r.closeOnExec, false)
		c.release()
		l.Return(c.ID, int64(n), result(err).errno)
	default:
		l.Return(c.ID, r.value, r.errno)
	}
}

func (c *call) release() {
	closeAll(c.fds...)
	c.fds = nil
	for _, lease := range c.leases {
		lease.Release()
	}
	c.leases = nil
}

// keep closes fd when the call ends.
func (c *call) keep(fd int, err error) (int, error) {
	if ranOut(err) {
		c.cannotJudge()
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

func (c *call) leaseForCall(count int) error {
	lease, err := c.lease(count)
	c.leases = append(c.leases, lease)
	return err
}

// int returns an int argument. The kernel ignores the register's upper half.
func (c *call) int(arg int) int { return int(int32(c.Args[arg])) }

func (c *call) tid() int { return int(c.TID) }

// live reports whether the caller still waits. If it does not, its id may have
// passed to a stranger, and what we read by that id must not be acted on.
func (c *call) live() bool { return c.command.listener.Valid(c.ID) }

// perform acts on the tool's behalf.
func (c *call) perform(act func() error) reply {
	if !c.live() {
		return result(unix.ESRCH)
	}
	return result(act())
}

// store writes a result into the caller's memory.
func (c *call) store(address uint64, data []byte) error {
	if !c.live() {
		return unix.ESRCH
	}
	return c.Write(address, data)
}

func (c *call) statusNumber(name string, base int) (uint64, bool) {
	if c.status == nil {
		c.status, _ = proc.Read(c.tid(), "status")
	}
	return c.status.Number(name, base)
}

// pid returns the caller's process id, or 0 if it has gone.
func (c *call) pid() int {
	pid, _ := c.statusNumber("Tgid", 10)
	return int(pid)
}

func (c *call) fdPath(fd int) string { return proc.Path(c.tid(), "fd/"+strconv.Itoa(fd)) }

// binary is empty for the first execve, whose caller is not yet the tool.
func (c *call) binary() string {
	if !c.command.started {
		return ""
	}
	path, _ := readlinkAt(unix.AT_FDCWD, proc.Path(c.tid(), "exe"))
	return path
}

// report records a violation by the caller.
func (c *call) report(v records.Violation) {
	v.Binary, v.PID = c.binary(), c.pid()
	if c.live() {
		c.recorded = true
		c.command.Report(v)
	}
}

// later finishes the call in a goroutine, so that it cannot hold up the rest.
// With asTool, that runs under the tool's identity.
func (c *call) later(asTool bool, work func() reply) reply {
	if err := c.makeRoomToWait(); err != nil {
		return result(err)
	}
	return c.finishLater(asTool, work)
}

func (c *call) makeRoomToWait() error {
	if c.b.waiting.Load() >= maxWaiting {
		c.report(limitViolation("waiting_calls", "The sandbox already has as many calls waiting as sandboxd holds at once."))
		return unix.EAGAIN
	}
	return c.leaseForCall(len(c.fds) + waitingCost)
}

// finishLater is later, once there is room.
func (c *call) finishLater(asTool bool, work func() reply) reply {
	c.b.waiting.Add(1)
	c.command.waiting.Add(1)
	run := func(err error) {
		defer c.command.waiting.Done()
		defer c.b.waiting.Add(-1)
		if err != nil {
			c.finish(result(err))
		} else {
			c.finish(work())
		}
	}
	if asTool {
		c.b.asTool(run)
	} else {
		go run(nil)
	}
	return reply{kind: replyLater}
}

// wait calls ready, with a time for which it may block, until it returns true.
// The kernel holds signals back from a call that we have received, so wait
// gives up when one is pending, as the real call would.
func (c *call) wait(limit time.Duration, ready func(time.Duration) bool) error {
	start, waited := time.Now(), false
	for pause := time.Millisecond; !ready(pause); pause = min(2*pause, 20*time.Millisecond) {
		switch {
		case c.command.ctx.Err() != nil || !c.live():
			return unix.ESRCH
		case limit > 0 && time.Since(start) >= limit:
			return unix.EAGAIN
		}
		waits, sure := c.signalled()
		switch {
		case sure:
			return restartable
		case waits && waited:
			// No other thread has taken it. If it is not this one's either,
			// the kernel would hand the tool restartable as it is.
			return unix.EINTR
		}
		waited = waits
	}
	return nil
}

// signalled reports whether a signal waits for the caller, and whether that is sure.
func (c *call) signalled() (waits, sure bool) {
	c.status = nil
	own, _ := c.statusNumber("SigPnd", 16)
	shared, _ := c.statusNumber("ShdPnd", 16)
	blocked, _ := c.statusNumber("SigBlk", 16)
	threads, _ := c.statusNumber("Threads", 10)
	if own&^blocked != 0 {
		return true, true
	}
	// One for the whole process most often goes to its first thread.
	waits = shared&^blocked != 0 && c.pid() == c.tid()
	return waits, waits && threads == 1
}

func readlinkAt(dir int, name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buf[:])
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// ownLink names one of our descriptors, for calls that take only paths. It
// leads to that very file, even a symlink, whatever has happened to its name.
func ownLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
