package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"

	"golang.org/x/sys/unix"
)

// lastOutputPatience is how long a reader gets once the run has to end.
const lastOutputPatience = time.Second

func streamName(stream int) string { return [...]string{"stdin", "stdout", "stderr"}[stream] }

// relayOutput makes a stream a pipe, and copies it to out.
func (p *Process) relayOutput(stream int, out io.Writer) error {
	from, err := p.pipe(stream)
	if err != nil {
		return err
	}
	s := &p.stdio
	s.outputs = append(s.outputs, from)
	to := &cappedWriter{out: out, limit: p.outputLimit(), exceeded: func() { p.outputExceeded(stream) }}
	if file, isFile := out.(*os.File); isFile {
		s.stopWatching = append(s.stopWatching, whenReaderLeaves(file, func() { from.Close() }))
	} else {
		to.lock = &s.writing
	}
	s.copying.Go(func() {
		copyOutput(to, from)
		if p.sandbox.lasting && to.err == nil {
			go discardRest(from)
		} else {
			from.Close() // the tool gets SIGPIPE, as it would from its own reader
		}
		// The tool's own write succeeded, so nobody else can tell of the loss.
		if to.err != nil && !isHangUp(to.err) {
			p.fail(fmt.Errorf("write the tool's %s: %w", streamName(stream), to.err))
		}
	})
	return nil
}

// discardRest keeps a process that outlives its command from dying of SIGPIPE.
func discardRest(from *os.File) {
	_, _ = io.Copy(io.Discard, from)
}

// isHangUp reports whether the other end has left, which is its right.
func isHangUp(err error) bool {
	return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, io.ErrClosedPipe)
}

// whenReaderLeaves calls left once nothing reads a pipe or socket, at once if
// that is so already. Waiting for a write of ours to fail would let the tool's
// next write succeed, and past the output limit there is no write of ours.
func whenReaderLeaves(file *os.File, left func()) (stop func()) {
	nothing := func() {}
	info, err := file.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return nothing
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return nothing
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nothing
	}
	watch := func(timeoutMS int) {
		_ = raw.Control(func(fd uintptr) {
			// Errors and hang-ups are reported without being asked for.
			fds := []unix.PollFd{{Fd: int32(fd)}, {Fd: int32(wake), Events: unix.POLLIN}}
			for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
				_, err = unix.Poll(fds, timeoutMS)
			}
			if fds[0].Revents != 0 {
				left()
			}
		})
	}
	watch(0)
	var watcher sync.WaitGroup
	watcher.Go(func() { watch(-1) })
	return func() {
		_, _ = unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
		watcher.Wait()
		unix.Close(wake)
	}
}

// copyOutput copies until the end of the pipe, or until a deadline on it has
// passed and what it then held is copied.
func copyOutput(to *cappedWriter, from *os.File) {
	_, err := io.Copy(to, from)
	if to.err != nil || !errors.Is(err, os.ErrDeadlineExceeded) || from.SetReadDeadline(time.Time{}) != nil {
		return
	}
	raw, err := from.SyscallConn()
	if err != nil {
		return
	}
	var left int
	_ = raw.Control(func(fd uintptr) { left, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	_, _ = io.CopyN(to, from, int64(left)) // to keeps its error
}

// finishStdio passes on what the tool left in the pipes. A reader that has
// stalled holds up the run only until its time is up or it is told to end.
func (p *Process) finishStdio(ctx context.Context) {
	s := &p.stdio
	s.closeTheirs()
	if s.input != nil {
		s.input.Close()
	}
	if len(s.outputs) == 0 {
		return
	}
	for _, stop := range s.stopWatching {
		defer stop()
	}
	// The tool may have handed a pipe to a service outside, so EOF may never come.
	for _, from := range s.outputs {
		_ = from.SetReadDeadline(time.Now())
	}
	copied := make(chan struct{})
	go func() {
		s.copying.Wait()
		close(copied)
	}()
	ctx, release := p.untilDue(ctx)
	defer release()
	select {
	case <-copied:
		return
	case <-ctx.Done():
	case <-p.stopped:
	}
	select {
	case <-copied:
	case <-time.After(lastOutputPatience):
		if p.isOverdue() && !p.isStopped() {
			p.timeOut()
		}
		p.fail(errors.New("the run had to end before its output was read"))
	}
}

// cappedWriter drops what exceeds its limit, so the tool is never blocked by it.
type cappedWriter struct {
	out            io.Writer
	lock           *sync.Mutex // may be nil
	limit, written int64       // limit 0 is none
	exceeded       func()
	err            error // of the last write
}

func (w *cappedWriter) Write(p []byte) (int, error) {
	kept := p
	if w.limit > 0 && int64(len(p)) > w.limit-w.written {
		kept = p[:w.limit-w.written]
		w.exceeded()
	}
	w.written += int64(len(kept))
	if len(kept) == 0 {
		return len(p), nil
	}
	if w.lock != nil {
		w.lock.Lock()
		defer w.lock.Unlock()
	}
	_, w.err = w.out.Write(kept)
	return len(p), w.err
}

func (p *Process) outputExceeded(stream int) {
	if !p.stdio.truncated[stream].Swap(true) {
		name := streamName(stream)
		p.report(events.Verdict{Attempt: events.Limit{Name: "output", Target: name}, Policies: []string{"limits.output"},
			Reason: fmt.Sprintf("The tool wrote more than %d bytes to %s, and the rest was dropped.", p.outputLimit(), name)})
	}
}
