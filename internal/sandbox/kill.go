package sandbox

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
)

const (
	// killInterval separates passes over a tree that is being killed.
	killInterval = 2 * time.Millisecond
	// killPatience is how long we wait for processes that are stuck in the kernel.
	killPatience = 30 * time.Second
)

var (
	errGuardianLost = errors.New("the guardian process was killed")
	errStuck        = errors.New("some of the tool's processes are stuck in the kernel and did not die")
)

// killTree kills all the command's processes, and returns what they used.
func (p *Process) killTree(events <-chan spawn.Event) unix.Rusage {
	c := p.cell.Load()
	killGroup := c.group.Kill
	if p.sandbox.lasting {
		killGroup = func() {} // other commands are in it too
	}
	usage, err := killUntilEmpty(p.spawned.Guardian, events, killGroup)
	if err != nil {
		p.fail(err)
	}
	switch {
	case err == nil:
	case p.sandbox.lasting:
		c.fail(err) // what is left can no longer be told from the other commands
	case errors.Is(err, errGuardianLost):
		c.killOrphans()
	}
	return usage
}

// killUntilEmpty kills until a guardian has nothing left, and returns what it reaped.
func killUntilEmpty(guardian int, events <-chan spawn.Event, killGroup func()) (unix.Rusage, error) {
	giveUp := time.Now().Add(killPatience)
	for time.Now().Before(giveUp) {
		killGroup()
		freezeGroup(guardian)
		proc.Tree(guardian).SignalAll(unix.SIGKILL)
		last, err := awaitEmpty(events, killInterval)
		if err != nil || last.Emptied {
			return last.Usage, err
		}
	}
	return unix.Rusage{}, errStuck
}

// awaitEmpty returns the zero Event if the tree is not empty in time.
func awaitEmpty(events <-chan spawn.Event, patience time.Duration) (spawn.Event, error) {
	timeUp := time.After(patience)
	for {
		select {
		case event, guarded := <-events:
			if !guarded {
				return spawn.Event{}, errGuardianLost
			}
			if event.Emptied {
				return event, nil
			}
		case <-timeUp:
			return spawn.Event{}, nil
		}
	}
}

// freezeGroup stops the guardian's process group, the guardian excepted. No
// fork can outrun a signal to a group, so a fork bomb holds still for the kill.
func freezeGroup(guardian int) {
	_ = unix.Kill(-guardian, unix.SIGSTOP)
	_ = unix.Kill(guardian, unix.SIGCONT)
}

// killOrphans handles a guardian that someone outside has killed. Its orphans
// come to us if we are a subreaper; our own earlier children are spared.
func (c *cell) killOrphans() {
	c.group.Kill()
	guardian, err := proc.ReadStat(c.root.Guardian)
	if err == nil && c.sandbox.config.Dedicated {
		killDescendants(func(stat proc.Stat) bool { return stat.Start >= guardian.Start })
	}
}

// killDescendants kills the chosen processes beneath this one, until none lives.
func killDescendants(chosen func(proc.Stat) bool) {
	giveUp := time.Now().Add(killPatience)
	seenBefore := -1
	for time.Now().Before(giveUp) {
		alive, seen := killOnce(chosen)
		// One quiet pass proves little: a process that forks and exits can slip by
		// it, but leaves one more zombie each time.
		if alive == 0 && seen == seenBefore {
			return
		}
		seenBefore = seen
		time.Sleep(killInterval)
	}
}

func killOnce(chosen func(proc.Stat) bool) (alive, seen int) {
	tree := proc.Tree(os.Getpid())
	tree.Walk(func(pid int) {
		stat, err := proc.ReadStat(pid)
		if err != nil || !chosen(stat) {
			return
		}
		seen++
		if !isDead(stat) && tree.Signal(pid, unix.SIGKILL) == nil {
			alive++
		}
	})
	return alive, seen
}

// isDead is false for a zombie whose other threads still run.
func isDead(stat proc.Stat) bool { return stat.State == 'Z' && stat.Threads <= 1 }
