package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
)

const (
	// lastOutputPatience is how long a reader gets once the run has to end.
	lastOutputPatience = time.Second
	// terminalLag allows for the kernel's worker that carries a terminal's output to our end.
	terminalLag = 50 * time.Millisecond
)

func streamName(stream int) string { return [...]string{"stdin", "stdout", "stderr"}[stream] }

// relayOutput makes a stream a pipe, and copies it to out.
func (p *Process) relayOutput(stream int, out io.Writer) error {
	from, err := p.pipe(stream)
	if err != nil {
		return err
	}
	p.copyFrom(from, stream, out)
	return nil
}

// copyFrom copies one of the tool's streams to out, which may be nil, and to its log.
func (p *Process) copyFrom(from *os.File, stream int, out io.Writer) {
	s := &p.stdio
	s.outputs = append(s.outputs, from)
	to := &cappedWriter{out: out, limit: p.outputLimit(), exceeded: func(limit int64) { p.outputExceeded(stream, limit) }}
	to.shortens = p.command.ShortensOutput
	if file, isFile := out.(*os.File); !isFile {
		to.lock = &s.writing
	} else if !p.sandbox.lasting {
		s.stopWatching = append(s.stopWatching, whenReaderLeaves(file, func() { from.Close() }))
	}
	if p.sandbox.lasting {
		to.log = &p.log
		to.logLimit = p.sandbox.Plan.Policy.Limits.Output
		to.released = &s.returned
	}
	s.logging.Add(1)
	s.copying.Add(1)
	go func() {
		defer s.logging.Done()
		// With the pipe closed, the tool gets SIGPIPE, as it would from its own reader.
		defer from.Close()
		p.copyToCaller(to, from, stream)
		if p.sandbox.lasting && to.err == nil {
			to.out = nil
			copyOutput(to, from)
		}
	}()
}

func (p *Process) copyToCaller(to *cappedWriter, from *os.File, stream int) {
	defer p.stdio.copying.Done()
	copyOutput(to, from)
	// The tool's own write succeeded, so nobody else can tell of the loss.
	if to.err != nil && !isHangUp(to.err) {
		p.fail(fmt.Errorf("write the tool's %s: %w", streamName(stream), to.err))
	}
}

// closeStdio completes the log of a command that has no process left.
func (p *Process) closeStdio() {
	s := &p.stdio
	s.expireReads()
	logged := make(chan struct{})
	go func() {
		s.logging.Wait()
		close(logged)
	}()
	select {
	case <-logged:
	case <-time.After(lastOutputPatience): // a writer of the caller's is stuck
	}
	for _, from := range s.outputs {
		from.Close()
	}
	s.input.Close()
	p.log.end()
}

// expireReads has each copy end with what its pipe now holds. The tool may have
// handed a pipe to a service outside, so EOF may never come.
func (s *stdio) expireReads() {
	deadline := time.Now()
	if s.terminal != nil {
		deadline = deadline.Add(terminalLag)
	}
	for _, from := range s.outputs {
		_ = from.SetReadDeadline(deadline)
	}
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

const copyBytes = 32 << 10

// spareBuffers saves a short command most of what it would allocate.
var spareBuffers sync.Pool

// copyOutput copies until the end of the pipe, or until a deadline on it has
// passed and what it then held is copied.
func copyOutput(to *cappedWriter, from *os.File) {
	buffer, ok := spareBuffers.Get().(*[copyBytes]byte)
	if !ok {
		buffer = new([copyBytes]byte)
	}
	defer spareBuffers.Put(buffer)
	// The wrapper hides File.WriteTo, which would make a buffer of its own.
	_, err := io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
	if to.err != nil || !errors.Is(err, os.ErrDeadlineExceeded) || from.SetReadDeadline(time.Time{}) != nil {
		return
	}
	raw, err := from.SyscallConn()
	if err != nil {
		return
	}
	var left int
	_ = raw.Control(func(fd uintptr) { left, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	_, _ = io.CopyBuffer(to, io.LimitReader(from, int64(left)), buffer[:]) // to keeps its error
}

// finishStdio passes on what the tool left in the pipes. A reader that has
// stalled holds up the run only until its time is up or it is told to end.
func (p *Process) finishStdio(ctx context.Context) {
	s := &p.stdio
	s.closeTheirs()
	defer s.returned.Store(true)
	if s.input != nil && !p.takesInput() {
		s.input.Close()
	}
	if len(s.outputs) == 0 {
		return
	}
	for _, stop := range s.stopWatching {
		defer stop()
	}
	s.expireReads()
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

// cappedWriter drops what exceeds its limits, so the tool is never blocked by them.
type cappedWriter struct {
	out   io.Writer   // may be nil
	lock  *sync.Mutex // may be nil
	limit int64       // 0 is none
	// shortens says that out keeps to the limit itself, so an excess is only reported.
	shortens bool

	// These are set in a lasting sandbox. Only the policy's limit binds the log,
	// which is bounded anyway, so that a later call can read the output's end.
	log      *outputLog
	logLimit int64
	released *atomic.Bool // out may no longer be written to

	exceeded func(limit int64)
	seen     int64
	err      error // of the last write to out
}

func (w *cappedWriter) Write(p []byte) (int, error) {
	defer func() { w.seen += int64(len(p)) }()
	if w.log != nil {
		_, _ = w.log.Write(w.within(w.logLimit, p))
	}
	if w.out == nil || w.released != nil && w.released.Load() {
		return len(p), nil
	}
	kept := w.within(w.limit, p)
	if w.shortens {
		kept = p
	}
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

// within returns the part of p that a limit leaves room for.
func (w *cappedWriter) within(limit int64, p []byte) []byte {
	room := max(limit-w.seen, 0)
	if limit == 0 || int64(len(p)) <= room {
		return p
	}
	w.exceeded(limit)
	return p[:room]
}

func (p *Process) outputExceeded(stream int, limit int64) {
	if !p.stdio.truncated[stream].Swap(true) {
		name := streamName(stream)
		p.report(events.Verdict{Attempt: events.Limit{Name: "output", Target: name}, Policies: []string{"limits.output"},
			Reason: fmt.Sprintf("The tool wrote more than %d bytes to %s, and the rest was dropped.", limit, name)})
	}
}
