package trap

import (
	"errors"

	"golang.org/x/sys/unix"
)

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

// Reply is the answer to a call. The zero value ends it with 0.
type Reply struct {
	kind        replyKind
	Value       int64
	Errno       unix.Errno
	closeOnExec bool
}

// Proceed lets the kernel run the call. See package broker for when.
func Proceed() Reply { return Reply{kind: replyProceed} }

// Succeed ends the call with a value.
func Succeed(value int) Reply { return Reply{Value: int64(value)} }

// Result ends the call with err's errno, or with 0 if err is nil.
func Result(err error) Reply {
	errno := unix.EACCES
	if err == nil {
		return Reply{}
	}
	errors.As(err, &errno)
	return Reply{Errno: errno}
}

// Give makes a copy of fd the call's result.
func Give(fd int, closeOnExec bool) Reply {
	return Reply{kind: replyFile, Value: int64(fd), closeOnExec: closeOnExec}
}

// Finish sends the reply, and releases what the call holds.
func (c *Call) Finish(r Reply) {
	defer c.Release()
	if ranOut(r.Errno) && !c.HasOwnLimit {
		c.CannotJudge()
	}
	switch l := c.command.Listener; {
	case c.command.halted.Load():
	case r.kind == replyProceed:
		l.Continue(c.ID)
	case r.kind == replyFile:
		if _, err := l.Install(c.ID, int(r.Value), r.closeOnExec, true); err != nil {
			l.Return(c.ID, 0, Result(err).Errno)
		}
	case r.kind == replySoleFile:
		n, err := l.Install(c.ID, int(r.Value), r.closeOnExec, false)
		c.Release()
		l.Return(c.ID, int64(n), Result(err).Errno)
	default:
		l.Return(c.ID, r.Value, r.Errno)
	}
}

// GiveSole is Give for a file of which the tool must have the only copy.
func GiveSole(fd int, closeOnExec bool) Reply {
	return Reply{kind: replySoleFile, Value: int64(fd), closeOnExec: closeOnExec}
}

// Answered is what a handler returns if the reply has been sent, or will be.
func Answered() Reply { return Reply{kind: replyLater} }

// Proceeds reports whether the call is left to the kernel.
func (r Reply) Proceeds() bool { return r.kind == replyProceed }

// IsAnswered reports whether the reply is Answered.
func (r Reply) IsAnswered() bool { return r.kind == replyLater }
