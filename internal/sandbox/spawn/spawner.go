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

// maxPlanBytes holds the largest command line that the kernel takes, with the rest of a plan.
const maxPlanBytes = 8 << 20

// The descriptors that come with a request. The spawner has only 0, 1 and 2
// open, so the kernel gives them these numbers.
const (
	planFD = 3 + iota
	controlFD
	reportFD
	stdinFD
	requestFDs = 6
)

// ErrSpawnerLost means that the spawner has died. No command was started.
var ErrSpawnerLost = errors.New("the sandbox's spawner has ended")

// Spawner is a resident process that forks the guardians of a lasting sandbox's
// commands, so that they share its Landlock domain and its cgroups.
//
// It runs nothing but the plans that we send it, and has no seccomp filter. So
// it and its guardians must never come under a tool's control: they are not
// dumpable, which keeps tools from tracing them or opening their memory.
type Spawner struct {
	*Process

	mu sync.Mutex
	// memory is where each plan is built. The spawner has the same addresses free,
	// so a plan's pointers hold there too.
	memory *arena
}

// StartSpawner forks a guardian, which forks the spawner.
func StartSpawner(confinement Confinement) (*Spawner, error) {
	own, err := newArena(planBytes(confinement, &Tool{}))
	if err != nil {
		return nil, err
	}
	defer own.free()
	forPlans, err := reserveArena(maxPlanBytes)
	if err != nil {
		return nil, err
	}
	ends, err := openEnds(nil)
	if err != nil {
		forPlans.free()
		return nil, err
	}
	p := newPlanner(own, ends.control, ends.report)
	p.planSpawner(confinement, forPlans)

	s := &Spawner{Process: ends.process(p), memory: forPlans}
	s.Guardian, err = p.start(p.forkGuardian, forPlans)
	ends.closeTheirs()
	if err == nil {
		err = s.awaitReady()
	}
	if err != nil {
		s.Process.Close()
		forPlans.free()
		return nil, err
	}
	return s, nil
}

func (s *Spawner) awaitReady() error {
	if err := s.awaitFork(); err != nil {
		return err
	}
	if _, err := s.receive(s.report); err != nil {
		return fmt.Errorf("start the spawner: %w", err)
	}
	return nil
}

// Start has the spawner fork a guardian, which forks the tool.
func (s *Spawner) Start(tool *Tool) (*Process, error) {
	if planBytes(Confinement{}, tool) > maxPlanBytes {
		return nil, ExecError{unix.E2BIG}
	}
	ends, err := openEnds(tool.Stdio[:])
	if err != nil {
		return nil, err
	}
	process, err := s.request(tool, ends)
	ends.closeTheirs()
	if err == nil {
		err = process.awaitTool()
	}
	// Only a spawner that died with the request drops it without a word.
	if errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, os.ErrClosed) {
		err = ErrSpawnerLost
	}
	if err != nil {
		process.Close()
		return nil, err
	}
	return process, nil
}

// request sends the spawner a plan, in a file of its own, with the ends that it uses.
func (s *Spawner) request(tool *Tool, ends *ends) (*Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	process := &Process{control: ends.ourControl, report: ends.ourReport, bySpawner: true}
	if s.memory == nil {
		return process, ErrSpawnerLost
	}
	defer s.memory.reset()
	p := newPlanner(s.memory, controlFD, reportFD)
	p.planCommand(tool, []int{stdinFD, stdinFD + 1, stdinFD + 2})
	process.steps = p.stepNames()
	process.Paths = p.paths
	if err := p.complete(); err != nil {
		return process, err
	}
	planFile, err := s.memory.toFile()
	if err != nil {
		return process, fmt.Errorf("pass the plan: %w", err)
	}
	defer unix.Close(planFile)
	return process, s.send(append([]int{planFile, ends.control, ends.report}, ends.stdio...))
}

func (s *Spawner) send(fds []int) error {
	raw, err := s.report.SyscallConn()
	if err != nil {
		return err
	}
	var errSend error
	errWait := raw.Write(func(fd uintptr) bool {
		errSend = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
		return !errors.Is(errSend, unix.EAGAIN)
	})
	if errWait != nil {
		return ErrSpawnerLost
	}
	return errSend
}

// Close frees the spawner's memory. Its Process must be closed too.
func (s *Spawner) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory.free()
	s.memory = nil
}

// planSpawner lists what turns a copy of the supervisor into the spawner.
func (p *planner) planSpawner(confinement Confinement, forPlans *arena) {
	p.planGuardian(confinement, false)
	// No terminal of ours is the sandbox's.
	p.before[len(p.before)-1] = do("leave the session", unix.SYS_SETSID)
	p.planJoin(confinement)
	p.add(
		do("name the spawner", unix.SYS_PRCTL, unix.PR_SET_NAME, p.text("sbx-spawner")),
		do("hide its memory", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0),
		do("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1),
		followGuardian(),
		enterDomain(confinement))
	// These hold for all that it forks, so no command has to repeat them.
	p.emptyBoundingSet()
	p.resetSignals()
	for fd := range uintptr(planFD) {
		p.add(do("keep the requests' channel", unix.SYS_DUP3, p.report, fd))
	}
	p.add(do("close descriptors", unix.SYS_CLOSE_RANGE, planFD, lastFD))

	p.next = (*plan)(unsafe.Pointer(&forPlans.all[0]))
	p.rightsBytes = uint64(unix.CmsgSpace(4 * requestFDs))
	rights := placeAll(p.memory, make([]byte, p.rightsBytes))
	body := place(p.memory, unix.Iovec{Base: place(p.memory, byte(0)), Len: 1})
	p.request = unix.Msghdr{Iov: body, Iovlen: 1, Control: &rights[0]}
}

// planCommand lists what turns a copy of the spawner into a guardian and a tool.
func (p *planner) planCommand(tool *Tool, stdio []int) {
	p.planGuardian(Confinement{}, false)
	p.orphaned = nil // it is in the domain, so clearing up is for the guardian above
	p.lingers = true

	p.placeStdio(stdio)
	if tool.OwnTerminal {
		p.add(
			do("start a session", unix.SYS_SETSID),
			do("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY))
	}
	p.limitFiles(tool.FileSize)
	p.becomeUserInDir(tool)
	p.add(followGuardian())
	p.filterAndExecute(tool)
}
