package session

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/launcher"
)

var errCallerLeft = errors.New("the call was cancelled")

// call is a request that the supervisor has accepted.
type call struct {
	*request
	link *link
	// ctx ends when the caller leaves, or has been answered.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// readerLeft is set for each stream that nothing reads any more.
	readerLeft [standardError + 1]atomic.Bool
}

func newCall(l *link, req *request) *call {
	c := &call{request: req, link: l}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// listen applies to a command what the caller says, until the caller leaves.
func (c *call) listen(p *launcher.Process) {
	defer c.cancel(errCallerLeft)
	for {
		var m message
		if c.link.receiveJSON(&m) != nil {
			return
		}
		// A command that has ended, or has no terminal, is not the caller's fault.
		switch {
		case m.Broken != nil && m.Broken.Error != "":
			c.cancel(errors.New(m.Broken.Error))
		case m.Broken != nil:
			c.readerLeft[min(m.Broken.Channel, standardError)].Store(true)
		case !isClosed(p.Started()):
			// It may be waiting for approval, and has no process to take a signal.
			if asksToEnd(m.Signal) {
				c.cancel(errCallerLeft)
			}
		case m.Resize != nil:
			_ = p.Resize(*m.Resize)
		case m.Signal != 0:
			_ = p.Signal(m.Signal)
		}
	}
}

func asksToEnd(signal unix.Signal) bool {
	return signal == unix.SIGTERM || signal == unix.SIGINT || signal == unix.SIGHUP || signal == unix.SIGQUIT
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// await reports whether something happened before the caller left.
func (c *call) await(happened <-chan struct{}) bool {
	select {
	case <-happened:
		return true
	case <-c.ctx.Done():
		return false
	}
}

// feed passes the caller's input to a command, until it ends or the call does.
func (c *call) feed(p *launcher.Process, from *os.File) error {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := p.Input(c.ctx, buffer[:n]); err != nil {
			return err
		}
	}
}

// feedMeanwhile is feed for a caller that watches the output, and so sees what was taken.
func (c *call) feedMeanwhile(p *launcher.Process) {
	if from := c.stdin; from != nil {
		go func() { _ = c.feed(p, from) }()
	}
}

// stream sends one of a command's streams to its caller.
type stream struct {
	call    *call
	channel channel
}

// Write fails only if the caller's reader has left, so that the tool gets SIGPIPE.
// If the caller itself has left, the command is killed or carries on with its log.
func (s *stream) Write(data []byte) (int, error) {
	if s.call.readerLeft[s.channel].Load() {
		return 0, unix.EPIPE
	}
	_ = s.call.link.sendFrame(s.channel, data)
	return len(data), nil
}
