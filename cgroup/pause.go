package cgroup

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// noticeDelay allows for news of a stop arriving after the stop has ended.
const noticeDelay = 250 * time.Millisecond

// pause stops a watched tree for a while.
type pause struct {
	tree    tree
	stopped []int // by us, parents first

	activeUntil atomic.Int64 // on the monotonic clock
}

// Throttling reports whether the tree is stopped to keep a limit, or was a
// moment ago. A SIGSTOP seen then is not job control.
func (g *Group) Throttling() bool {
	return g.throttle.active() || g.watcher != nil && g.watcher.pause.active()
}

func (p *pause) active() bool { return monotonic() < p.activeUntil.Load() }

func monotonic() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

// stop stops each generation before it lists the next, so that a process that
// keeps forking cannot stay ahead.
func (p *pause) stop() {
	if _, ok := p.tree.guardian(); !ok {
		return
	}
	p.activeUntil.Store(math.MaxInt64)
	parents := p.tree.toolParents()
	members := map[int]bool{}
	for _, pid := range parents {
		members[pid] = true
	}
	for generation := childrenOf(parents); len(generation) > 0; {
		var found []int
		for _, pid := range generation {
			if !members[pid] && p.stopChild(pid, members) {
				members[pid] = true
				found = append(found, pid)
			}
		}
		generation = childrenOf(found)
	}
}

// stopChild reports whether pid is a child of one of the members, and stops it if so.
func (p *pause) stopChild(pid int, members map[int]bool) bool {
	// The pidfd is taken before the check, so a reused pid cannot redirect
	// the signal to a stranger.
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	stat, err := proc.ReadStat(pid)
	if err != nil || !members[stat.Parent] {
		return false
	}
	// What job control stopped is not ours to continue.
	if stat.State == 'T' {
		return true
	}
	err = unix.PidfdSendSignal(fd, unix.SIGSTOP, nil, 0)
	if err == nil && !slices.Contains(p.stopped, pid) {
		p.stopped = append(p.stopped, pid)
	}
	return true
}

// stopForGood is for a tree that is about to be killed. It begins with each
// guardian's process group, which one call stops however large it is.
func (p *pause) stopForGood() {
	if _, ok := p.tree.guardian(); !ok {
		return
	}
	p.activeUntil.Store(math.MaxInt64)
	for _, guardian := range p.tree.toolParents() {
		if guardian == p.tree.spawner {
			continue // its group holds none of the tool's, but may hold a new guardian
		}
		_ = unix.Kill(-guardian, unix.SIGSTOP)
		_ = unix.Kill(guardian, unix.SIGCONT)
	}
	p.stop()
}

func (p *pause) resume() {
	if p.activeUntil.Load() != math.MaxInt64 {
		return
	}
	if _, ok := p.tree.guardian(); ok {
		// Children first, so that a shell never wakes to find its job stopped.
		for _, pid := range slices.Backward(p.stopped) {
			_ = p.tree.root.Signal(pid, unix.SIGCONT)
		}
	}
	p.stopped = nil
	p.activeUntil.Store(monotonic() + int64(noticeDelay))
}
