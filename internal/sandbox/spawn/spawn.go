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
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Start forks a guardian, which forks the tool.
func Start(confinement Confinement, tool *Tool) (*Process, error) {
	memory, err := newArena(planBytes(confinement, tool))
	if err != nil {
		return nil, err
	}
	defer memory.free()
	ends, err := openEnds(tool.Stdio[:])
	if err != nil {
		return nil, err
	}
	p := newPlanner(memory, ends.control, ends.report)
	p.planGuardian(confinement, tool.ShareGroup)
	p.planTool(confinement, tool, ends.stdio)

	process := ends.process(p)
	process.Guardian, err = p.start(p.forkGuardian)
	ends.closeTheirs()
	if err == nil {
		err = process.awaitTool()
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	return process, nil
}

// ends are the descriptors that connect the supervisor with a guardian and its
// first process. The numbers are the forks' ends, and the files are ours.
type ends struct {
	control, report int
	stdio           []int

	ourControl, ourReport *os.File
}

func openEnds(stdio []*os.File) (*ends, error) {
	e := &ends{control: -1, report: -1}
	err := e.open(stdio)
	if err != nil {
		e.closeTheirs()
		e.ourControl.Close()
		return nil, err
	}
	return e, nil
}

func (e *ends) open(stdio []*os.File) (err error) {
	for _, file := range stdio {
		fd, err := copyAboveStdio(file)
		if err != nil {
			return fmt.Errorf("pass stdio: %w", err)
		}
		e.stdio = append(e.stdio, fd)
	}
	e.ourControl, e.control, err = channel()
	if err != nil {
		return err
	}
	e.ourReport, e.report, err = channel()
	return err
}

// copyAboveStdio makes sure that placing one stream cannot overwrite another.
func copyAboveStdio(file *os.File) (int, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return -1, err
	}
	var copied int
	var errCopy error
	errControl := raw.Control(func(fd uintptr) { copied, errCopy = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) })
	return copied, errors.Join(errControl, errCopy)
}

func (e *ends) closeTheirs() {
	for _, fd := range append([]int{e.control, e.report}, e.stdio...) {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

func (e *ends) process(p *planner) *Process {
	return &Process{control: e.ourControl, report: e.ourReport, steps: p.stepNames()}
}

func channel() (ours *os.File, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("create a socket pair: %w", err)
	}
	// So that waiting on it does not hold one of the runtime's few processors.
	_ = unix.SetNonblock(pair[0], true)
	return os.NewFile(uintptr(pair[0]), "channel"), pair[1], nil
}

// start completes the plan, and forks by calling fork. keep is further memory
// that the fork needs.
func (p *planner) start(fork func() (uintptr, syscall.Errno), keep ...*arena) (int, error) {
	if err := p.complete(); err != nil {
		return 0, err
	}
	if lean.on {
		lean.Lock()
		defer lean.Unlock()
		if err := leaveAllBehindBut(append(keep, p.memory)); err != nil {
			return 0, fmt.Errorf("prepare the fork: %w", err)
		}
		p.page = uintptr(os.Getpagesize())
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	everySignal := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	var blockedBefore unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &everySignal, &blockedBefore); err != nil {
		return 0, fmt.Errorf("block signals: %w", err)
	}
	pid, errno := fork()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &blockedBefore, nil)
	if errno != 0 {
		return 0, fmt.Errorf("fork: %w", errno)
	}
	return int(pid), nil
}
