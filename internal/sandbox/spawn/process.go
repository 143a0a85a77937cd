package spawn

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	execStep   = "execute the command"
	filterStep = "install the seccomp filter"
)

// ExecError means that the sandbox was ready but the command did not start.
type ExecError struct{ Errno unix.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }

// Process is a guardian and its first process. If that is a tool, it waits at
// its execve until the broker answers.
type Process struct {
	Guardian, Tool int
	Listener       int
	// Paths holds what an errand's path arguments point to.
	Paths map[uint64]string

	steps           []string // what each step of the plan does
	control, report *os.File
	// bySpawner means that the guardian is not our child.
	bySpawner bool

	mu     sync.RWMutex
	closed bool
}

func (m *message) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(m)), unsafe.Sizeof(*m))
}

func (p *Process) receive(from *os.File) (message, error) {
	var m message
	if _, err := from.Read(m.bytes()); err != nil {
		return m, err
	}
	return m, p.failure(m)
}

func (p *Process) failure(m message) error {
	errno := unix.Errno(m.value)
	switch {
	case m.kind != kindFailed:
		return nil
	case m.step < 0:
		return fmt.Errorf("fork the tool: %w", errno)
	case p.steps[m.step] == execStep:
		return ExecError{errno}
	case p.steps[m.step] == openStep:
		return errno
	case p.steps[m.step] == filterStep && errno == unix.EBUSY:
		return errors.New("a parent process already holds the one seccomp listener that a process may have; " +
			"run sandboxd outside the other sandbox, or on WSL2 set networkingMode=nat in .wslconfig")
	}
	return fmt.Errorf("%s: %w", p.steps[m.step], errno)
}

// awaitFork returns once the guardian has forked its first process.
func (p *Process) awaitFork() error {
	m, err := p.receive(p.control)
	if err != nil {
		return fmt.Errorf("start the guardian: %w", err)
	}
	p.Guardian = int(m.guardian)
	p.Tool = int(m.value)
	return nil
}

// awaitTool returns once the tool is confined, and has handed over its listener.
func (p *Process) awaitTool() error {
	if err := p.awaitFork(); err != nil {
		return err
	}
	listener, err := p.receiveDescriptor()
	if err != nil {
		return err
	}
	if listener < 0 {
		return errors.New("the tool's process ended before it was confined, as it does if limits.memory is too small for any program")
	}
	p.Listener = listener
	return nil
}

// receiveDescriptor returns -1 if the process has ended without sending one.
func (p *Process) receiveDescriptor() (int, error) {
	raw, err := p.report.SyscallConn()
	if err != nil {
		return -1, err
	}
	var m message
	rights := make([]byte, unix.CmsgSpace(4))
	var rightsBytes int
	var errReceive error
	errWait := raw.Read(func(fd uintptr) bool {
		_, rightsBytes, _, _, errReceive = unix.Recvmsg(int(fd), m.bytes(), rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(errReceive, unix.EAGAIN)
	})
	if err := errors.Join(errWait, errReceive, p.failure(m)); err != nil || rightsBytes < unix.CmsgLen(4) {
		return -1, err
	}
	return int(*(*int32)(unsafe.Pointer(&rights[unix.CmsgLen(0)]))), nil
}

// AwaitExec returns once the command is running or has failed to start.
func (p *Process) AwaitExec() error {
	if _, err := p.receive(p.report); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Event is news from the guardian.
type Event struct {
	Status  unix.WaitStatus // the first process stopped or ended, unless Emptied
	Emptied bool            // no process is left
	Usage   unix.Rusage     // of the whole tree, if Emptied
}

// Next waits for an event. An error means that the guardian has died.
func (p *Process) Next() (Event, error) {
	m, err := p.receive(p.control)
	return Event{Status: unix.WaitStatus(m.value), Emptied: m.kind == kindEmptied, Usage: m.usage}, err
}

// WhileOpen calls use, unless Close has been called. Meanwhile the guardian's
// pid still names this tree.
func (p *Process) WhileOpen(use func()) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if !p.closed {
		use()
	}
	return !p.closed
}

// Close ends the guardian. Until then its pid, which names the tree, cannot be reused.
func (p *Process) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if !p.bySpawner {
		reap(p.Guardian)
	}
	p.control.Close() // which ends a spawner's guardian
	p.report.Close()
}

func reap(pid int) {
	if pid == 0 {
		return
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
