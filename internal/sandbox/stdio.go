package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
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
	terminal     *os.File       // our end of the command's own, which is also input and its one output
	copying      sync.WaitGroup // to the caller
	logging      sync.WaitGroup // to the log alone, once the command has returned
	returned     atomic.Bool    // the caller's writers are no longer ours
	writing      sync.Mutex     // one writer may stand behind both streams
	stopWatching []func()
	truncated    [3]atomic.Bool
}

func (p *Process) openStdio() error {
	if p.command.Terminal != nil {
		return p.openTerminal()
	}
	err := errors.Join(p.openInput(), p.openOutput(1, p.command.Stdout))
	if err != nil {
		return err
	}
	if p.mayShareOutputPipe() {
		p.stdio.files[2] = p.stdio.files[1]
		return nil
	}
	return p.openOutput(2, p.command.Stderr)
}

// mayShareOutputPipe reports whether both streams go to one place, where only one
// pipe keeps their lines in order. limits.output must count each by itself.
func (p *Process) mayShareOutputPipe() bool {
	if !p.sandbox.lasting || p.sandbox.Plan.Policy.Limits.Output > 0 {
		return false
	}
	out := p.command.Stdout
	if out != nil && !reflect.ValueOf(out).Comparable() {
		return false
	}
	return out == p.command.Stderr
}

func (p *Process) openInput() (err error) {
	s := &p.stdio
	if p.command.KeepInput {
		s.input, err = p.pipe(0)
		if err == nil && p.command.Stdin != nil {
			go p.relayInput(p.command.Stdin)
		}
		return err
	}
	switch in := p.command.Stdin.(type) {
	case *os.File:
		s.files[0] = in
	case nil:
		err = s.openNull(0)
	default:
		s.input, err = p.pipe(0)
		if err == nil {
			go p.relayInput(in)
		}
	}
	return err
}

func (p *Process) relayInput(in io.Reader) {
	if !p.takesInput() {
		defer p.stdio.input.Close()
	}
	_, err := io.Copy(p.stdio.input, in)
	// The tool need not read it all, but must not take a part for the whole.
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, io.ErrClosedPipe) && !errors.Is(err, os.ErrClosed) {
		p.fail(fmt.Errorf("read the tool's stdin: %w", err))
	}
}

func (p *Process) openOutput(stream int, out io.Writer) error {
	file, isFile := out.(*os.File)
	switch {
	case p.sandbox.lasting && p.errand == nil:
		// Its log needs a pipe, whatever the caller wants.
	case out == nil:
		return p.stdio.openNull(stream)
	case isFile && p.outputLimit() == 0:
		p.stdio.files[stream] = file
		return nil
	}
	return p.relayOutput(stream, out)
}

func (s *stdio) openNull(stream int) (err error) {
	s.files[stream], err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.theirs = append(s.theirs, s.files[stream])
	}
	return err
}

// pipe makes a stream a pipe and returns our end. os.Pipe would make the
// tool's end non-blocking too.
func (p *Process) pipe(stream int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	ours, theirs := ends[0], ends[1]
	if stream == 0 {
		ours, theirs = theirs, ours
	}
	_ = unix.SetNonblock(ours, true)
	if user := p.sandbox.Plan.User; user.Switches() {
		_ = unix.Fchown(theirs, user.UID, user.GID) // so that it can open /dev/stdout
	}
	p.stdio.files[stream] = os.NewFile(uintptr(theirs), "pipe")
	p.stdio.theirs = append(p.stdio.theirs, p.stdio.files[stream])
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

func (p *Process) outputLimit() int64 {
	return cmp.Or(p.sandbox.Plan.Policy.Limits.Output, p.command.DefaultOutputLimit)
}

func (s *stdio) closeTheirs() {
	for _, file := range s.theirs {
		file.Close()
	}
	s.theirs = nil
}
