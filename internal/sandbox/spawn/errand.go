package spawn

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// MaxErrandDirs bounds Errand.MakeDirs.
const MaxErrandDirs = 64

const openStep = "open the file"

// Errand takes the place of executing a program. The confined process opens one
// file, hands the supervisor the descriptor, and waits for EndErrand.
type Errand struct {
	Path     string // absolute
	Flags    int
	MakeDirs []string // first, in this order
}

// planErrand lists the steps, and notes where each path is for the broker. It
// cannot read them from a process that has not executed anything.
func (p *planner) planErrand(e *Errand) {
	p.paths = map[uint64]string{}
	path := func(text string) uintptr {
		at := p.text(text)
		p.paths[uint64(at)] = text
		return at
	}
	anywhere := unix.AT_FDCWD
	for _, dir := range e.MakeDirs {
		// If it was needed, the open fails.
		p.add(do("make a directory", unix.SYS_MKDIRAT, uintptr(anywhere), path(dir), 0o777).ifPossible())
	}
	header, opened := p.rightsMessage()
	flags := e.Flags | unix.O_NONBLOCK | unix.O_NOCTTY
	p.add(
		do(openStep, unix.SYS_OPENAT, uintptr(anywhere), path(e.Path), uintptr(flags), 0o666).into(opened),
		p.handOver("hand over the file", header),
		do("wait for the supervisor", unix.SYS_READ, p.report, address(p, byte(0)), 1),
		do("exit", unix.SYS_EXIT_GROUP, 0))
}

// ReceiveFile returns the file that an errand has opened, or why it could not.
func (p *Process) ReceiveFile() (*os.File, error) {
	fd, err := p.receiveDescriptor()
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return nil, errors.New("the transfer was ended")
	}
	return os.NewFile(uintptr(fd), "file"), nil
}

// EndErrand lets the errand's process exit.
func (p *Process) EndErrand() {
	_, _ = p.report.Write([]byte{0}) // it may have ended already
}
