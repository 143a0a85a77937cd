package sandbox

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// commandsOf is the processes of all the commands beneath a cell's guardian.
// Its children are the spawner and the commands' guardians, which are ours.
type commandsOf int

func (root commandsOf) Has(pid int) bool {
	stat, err := proc.ReadStat(pid)
	return err == nil && stat.Parent != int(root) && proc.Tree(root).Has(pid)
}

func (root commandsOf) Walk(visit func(pid int)) {
	for _, guardian := range proc.Children(int(root)) {
		proc.Tree(guardian).Walk(visit)
	}
}

func (root commandsOf) Signal(pid int, sig unix.Signal) error {
	// The pidfd is taken before the check, so a reused pid cannot redirect the signal.
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !root.Has(pid) {
		return unix.ESRCH
	}
	return unix.PidfdSendSignal(fd, sig, nil, 0)
}
