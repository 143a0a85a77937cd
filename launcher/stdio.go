package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
)

// stdio is the tool's three streams, and the copying behind those that are pipes.
type stdio struct {
	files        [3]*os.File
	theirs       []*os.File // ours to close once the tool has them
	outputs      []*os.File
	input        *os.File
	copying      sync.WaitGroup
	writing      sync.Mutex // one writer may stand behind both streams
	stopWatching []func()
	truncated    [3]atomic.Bool
}

func (r *run) openStdio() error {
	return errors.Join(r.openInput(), r.openOutput(1, r.spec.Stdout), r.openOutput(2, r.spec.Stderr))
}

func (r *run) openInput() (err error) {
	s := &r.stdio
	switch in := r.spec.Stdin.(type) {
	case *os.File:
		s.files[0] = in
	case nil:
		err = s.openNull(0)
	default:
		s.input, err = r.pipe(0)
		if err == nil {
			go r.relayInput(in)
		}
	}
	return err
}

func (r *run) relayInput(in io.Reader) {
	defer r.stdio.input.Close()
	_, err := io.Copy(r.stdio.input, in)
	// The tool need not read it all, but must not take a part for the whole.
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, io.ErrClosedPipe) && !errors.Is(err, os.ErrClosed) {
		r.fail(fmt.Errorf("read the tool's stdin: %w", err))
	}
}

func (r *run) openOutput(stream int, out io.Writer) error {
	file, isFile := out.(*os.File)
	switch {
	case out == nil:
		return r.stdio.openNull(stream)
	case isFile && r.outputLimit() == 0:
		r.stdio.files[stream] = file
		return nil
	}
	return r.relayOutput(stream, out)
}

func (s *stdio) openNull(stream int) (err error) {
	if s.files[stream], err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		s.theirs = append(s.theirs, s.files[stream])
	}
	return err
}

// pipe makes a stream a pipe and returns our end. os.Pipe would make the
// tool's end non-blocking too.
func (r *run) pipe(stream int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	ours, theirs := ends[0], ends[1]
	if stream == 0 {
		ours, theirs = theirs, ours
	}
	_ = unix.SetNonblock(ours, true)
	if user := r.plan.user; user.switches() {
		_ = unix.Fchown(theirs, user.uid, user.gid) // so that it can open /dev/stdout
	}
	r.stdio.files[stream] = os.NewFile(uintptr(theirs), "pipe")
	r.stdio.theirs = append(r.stdio.theirs, r.stdio.files[stream])
	return os.NewFile(uintptr(ours), "pipe"), nil
}

// streams lists the files and terminals among the three.
func (s *stdio) streams() (streams []fsrules.Stream) {
	for _, file := range s.files {
		raw, err := file.SyscallConn()
		if err != nil {
			continue
		}
		_ = raw.Control(func(fd uintptr) {
			var stat unix.Stat_t
			flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
			// A rule on a directory would grant its whole tree.
			if err == nil && flags&unix.O_PATH == 0 && unix.Fstat(int(fd), &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
				access := flags & unix.O_ACCMODE
				streams = append(streams, fsrules.Stream{FD: int(fd), Read: access != unix.O_WRONLY, Write: access != unix.O_RDONLY})
			}
		})
	}
	return streams
}

func isTerminal(s fsrules.Stream) bool {
	_, err := unix.IoctlGetTermios(s.FD, unix.TCGETS)
	return err == nil
}

func (r *run) outputLimit() int64 {
	return cmp.Or(r.spec.Policy.Limits.Output, r.spec.DefaultOutputLimit)
}

func (s *stdio) closeTheirs() {
	for _, file := range s.theirs {
		file.Close()
	}
	s.theirs = nil
}
