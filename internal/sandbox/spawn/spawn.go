// Package spawn starts a confined tool beneath a guardian.
//
// Both are plain forks of the supervisor that run a prepared list of system
// calls, so no second Go runtime starts and no thread of ours ever shares the
// tool's Landlock domain. The guardian is the tree's subreaper, and outlives a
// killed supervisor to end the tree.
package spawn

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// User is an identity to switch to.
type User struct{ UID, GID int }

// Config describes the tool's process.
type Config struct {
	Path      string
	Argv, Env []string
	Dir       string
	Stdio     [3]*os.File
	User      *User // nil keeps the caller's
	FileSize  int64 // 0 is unlimited

	Ruleset     int
	Filter      []byte
	CgroupDir   *os.File
	CgroupFiles []*os.File

	// ShareGroup leaves the tool in the supervisor's process group, so that a
	// terminal treats the two as one job.
	ShareGroup bool
	// OrphanArgv is what the guardian runs this program with if the supervisor dies.
	OrphanArgv []string
}

const (
	execStep   = "execute the command"
	filterStep = "install the seccomp filter"
)

// ExecError means that the sandbox was ready but the command did not start.
type ExecError struct{ Errno unix.Errno }

func (e ExecError) Error() string { return e.Errno.Error() }

// Process is a started tool. It waits at its execve until the broker answers.
type Process struct {
	Guardian, Tool int
	Listener       int

	steps           []step
	control, report *os.File
}

// Start forks the guardian and the tool.
func Start(c *Config) (*Process, error) {
	p, err := newPlanner(c)
	if err != nil {
		return nil, err
	}
	defer p.memory.free()
	var theirs []int
	closeTheirs := func() {
		for _, fd := range theirs {
			unix.Close(fd)
		}
		theirs = nil
	}
	defer closeTheirs()

	// Copies above 2, so that placing one stream cannot overwrite another.
	var stdio [3]int
	for i, file := range c.Stdio {
		raw, err := file.SyscallConn()
		if err == nil {
			err = errors.Join(raw.Control(func(fd uintptr) { stdio[i], p.err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) }), p.err)
		}
		if err != nil {
			return nil, fmt.Errorf("pass stdio: %w", err)
		}
		theirs = append(theirs, stdio[i])
	}
	control, far, err := channel()
	if err != nil {
		return nil, err
	}
	p.control, theirs = uintptr(far), append(theirs, far)
	report, far, err := channel()
	if err != nil {
		control.Close()
		return nil, err
	}
	p.report, theirs = uintptr(far), append(theirs, far)

	p.planGuardian(c)
	p.planTool(c, stdio)
	process := &Process{control: control, report: report, steps: slices.Concat(p.before, p.join, p.tool, p.after)}
	if err = p.err; err == nil {
		process.Guardian, err = p.start(p.forkGuardian)
	}
	closeTheirs()
	if err == nil {
		err = process.handshake()
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	return process, nil
}

func channel() (ours *os.File, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("create a socket pair: %w", err)
	}
	// So that waiting on it does not hold one of the runtime's few processors.
	_ = unix.SetNonblock(pair[0], true)
	return os.NewFile(uintptr(pair[0]), "channel"), pair[1], nil
}

// start completes the plan, and forks by raw.
func (p *planner) start(raw func() (uintptr, syscall.Errno)) (int, error) {
	final, a := p.plan, &p.memory
	final.before, final.after, final.orphaned = placeAll(a, p.before), placeAll(a, p.after), placeAll(a, p.orphaned)
	final.join, final.tool = placeAll(a, p.join), placeAll(a, p.tool)
	if lean.on {
		lean.Lock()
		defer lean.Unlock()
		if err := a.leaveBehind(); err != nil {
			return 0, fmt.Errorf("prepare the fork: %w", err)
		}
		final.page = uintptr(os.Getpagesize())
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return 0, fmt.Errorf("block signals: %w", err)
	}
	pid, errno := raw()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
	if errno != 0 {
		return 0, fmt.Errorf("fork: %w", errno)
	}
	return int(pid), nil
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
	case p.steps[m.step].what == execStep:
		return ExecError{errno}
	case p.steps[m.step].what == filterStep && errno == unix.EBUSY:
		return errors.New("a parent process already holds the one seccomp listener that a process may have; " +
			"run sandboxd outside the other sandbox, or on WSL2 set networkingMode=nat in .wslconfig")
	}
	return fmt.Errorf("%s: %w", p.steps[m.step].what, errno)
}

func (p *Process) handshake() error {
	m, err := p.receive(p.control)
	if err != nil {
		return fmt.Errorf("start the guardian: %w", err)
	}
	p.Tool = int(m.value)

	m = message{}
	control := make([]byte, unix.CmsgSpace(4))
	var n int
	raw, err := p.report.SyscallConn()
	if err != nil {
		return err
	}
	errWait := raw.Read(func(fd uintptr) bool {
		_, n, _, _, err = unix.Recvmsg(int(fd), m.bytes(), control, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(errWait, err, p.failure(m)); err != nil {
		return err
	}
	if n < unix.CmsgLen(4) {
		return errors.New("the tool's process ended before it was confined, as it does if limits.memory is too small for any program")
	}
	p.Listener = int(*(*int32)(unsafe.Pointer(&control[unix.CmsgLen(0)])))
	return nil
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

// Close reaps the guardian. Until then its pid, which names the tree, cannot
// be reused.
func (p *Process) Close() {
	reap(p.Guardian)
	p.control.Close()
	p.report.Close()
}

func reap(pid int) {
	if pid == 0 {
		return
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, nil, 0, nil)
	}
}
