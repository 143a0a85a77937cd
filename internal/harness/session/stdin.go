package session

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A process that a command leaves behind must not keep the caller's pipe, socket
// or terminal: it could read what the user types next. So the command gets a pipe
// of ours, which ends with the call. What it does not read stays in the caller's
// pipe or socket, for the next turn of a "while read" loop.

const (
	// A pipe of one page can be written again only once it is empty.
	relayPipeBytes = 4096
	// foregroundInterval separates tries at a terminal that another job has.
	foregroundInterval = 200 * time.Millisecond
)

// stdinRelay is the input of a command without a terminal. The zero value relays nothing.
type stdinRelay struct {
	from     int
	fromType uint32
	readEnd  *os.File
	writeEnd *os.File
	// stopped becomes readable once stop is closed.
	stopped, stop *os.File
	buffer        []byte
}

func newStdinRelay(req *request, stdin *os.File) (*stdinRelay, error) {
	if stdin == nil {
		return &stdinRelay{}, nil
	}
	r := &stdinRelay{from: descriptorOf(stdin), fromType: typeOf(stdin)}
	if r.fromType != unix.S_IFIFO && r.fromType != unix.S_IFSOCK && !term.IsTerminal(r.from) {
		req.stdin = stdin
		return r, nil
	}
	var errRelay, errStop error
	r.readEnd, r.writeEnd, errRelay = blockingPipe()
	r.stopped, r.stop, errStop = blockingPipe()
	if err := errors.Join(errRelay, errStop); err != nil {
		return nil, err
	}
	size, err := unix.FcntlInt(r.writeEnd.Fd(), unix.F_SETPIPE_SZ, relayPipeBytes)
	if err != nil {
		return nil, fmt.Errorf("size the pipe for stdin: %w", err)
	}
	r.buffer = make([]byte, size)
	req.stdin = r.readEnd
	return r, nil
}

func blockingPipe() (readEnd, writeEnd *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, fmt.Errorf("create a pipe: %w", err)
	}
	return os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe"), nil
}

func (r *stdinRelay) close() {
	for _, file := range []*os.File{r.readEnd, r.writeEnd, r.stopped, r.stop} {
		file.Close()
	}
}

func (r *stdinRelay) converse(c *client) (*answer, error) {
	defer c.passSignals()()
	if r.writeEnd == nil {
		return c.awaitAnswer()
	}
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if err := r.relay(); err != nil {
			// The tool must not take a part of its input for the whole.
			c.link.tell(message{Broken: &brokenStream{Error: "read the tool's stdin: " + err.Error()}})
			return
		}
		r.writeEnd.Close()
	}()
	reply, err := c.awaitAnswer()
	r.stop.Close()
	select {
	case <-finished:
	case <-time.After(foregroundInterval): // another reader got there first, and ours waits
	}
	return reply, err
}

// relay returns at the end of the input or of the call.
func (r *stdinRelay) relay() error {
	if r.fromType == unix.S_IFCHR {
		signal.Ignore(unix.SIGTTIN) // as a background job, we get EIO and are not stopped
	}
	to := descriptorOf(r.writeEnd)
	for r.await(r.from, unix.POLLIN) {
		offered, err := r.offer(to)
		switch {
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
			continue
		case errors.Is(err, unix.EIO) && r.fromType == unix.S_IFCHR:
			time.Sleep(foregroundInterval)
			continue
		case errors.Is(err, unix.ECONNRESET):
			return nil
		case err != nil || offered == 0:
			return err
		}
		if !r.await(to, unix.POLLOUT) {
			unread, _ := unix.IoctlGetInt(to, unix.TIOCINQ)
			r.consume(offered - unread)
			return nil
		}
		r.consume(offered)
	}
	return nil
}

// await reports whether a descriptor became ready before the call ended.
func (r *stdinRelay) await(fd int, event int16) bool {
	watched := []unix.PollFd{{Fd: int32(fd), Events: event}, {Fd: int32(descriptorOf(r.stopped)), Events: unix.POLLIN}}
	for {
		_, err := unix.Poll(watched, -1)
		if !errors.Is(err, unix.EINTR) {
			return err == nil && watched[1].Revents == 0
		}
	}
}

// offer copies some input to the command. Only a terminal's is used up by that.
func (r *stdinRelay) offer(to int) (n int, err error) {
	switch r.fromType {
	case unix.S_IFIFO:
		copied, err := unix.Tee(r.from, to, len(r.buffer), unix.SPLICE_F_NONBLOCK)
		return int(copied), err
	case unix.S_IFSOCK:
		n, _, err = unix.Recvfrom(r.from, r.buffer, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	default:
		n, err = unix.Read(r.from, r.buffer)
	}
	if err != nil || n == 0 {
		return 0, err
	}
	return r.writeEnd.Write(r.buffer[:n])
}

// consume uses up input that the command has read.
func (r *stdinRelay) consume(count int) {
	for count > 0 && r.fromType != unix.S_IFCHR {
		n, err := unix.Read(r.from, r.buffer[:count])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return
		}
		count -= n
	}
}
