package cgroup

import (
	"context"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// emptyInterval is how often a shared group with no command is looked at.
const emptyInterval = time.Second

// Share says that the group will hold many commands over a long time. Call it
// before Attach, whose tool is then the spawner.
//
// The guardian's own children are then ours: the spawner, and a guardian for
// each command. A watched limit neither counts nor stops them, since their
// memory is a copy of the caller's, and a stopped guardian reaps nothing.
func (g *Group) Share() { g.wake = make(chan struct{}, 1) }

func (g *Group) shared() bool { return g.wake != nil }

// Wake tells Watch that a shared group has a new command.
func (g *Group) Wake() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

// ReportBreaches calls hit for what the cgroups' counters show and Watch has
// not yet reported. If Watch is reporting just then, it waits for that, so that
// a command which has ended is sure to have heard why.
func (g *Group) ReportBreaches(hit func(Hit)) { g.checkCounters(g.withoutRepeats(hit)) }

// restWhileEmpty spares a shared group its frequent looks between commands.
func (g *Group) restWhileEmpty(ctx context.Context) {
	if !g.shared() || !g.tree.holdsOnlySpawner() {
		return
	}
	select {
	case <-ctx.Done():
	case <-g.wake:
	case <-time.After(emptyInterval):
	}
}

func (t tree) holdsOnlySpawner() bool {
	return slices.Equal(proc.Children(int(t.root)), []int{t.spawner})
}

// toolParents returns the lowest processes that are ours. All beneath them are the tool's.
func (t tree) toolParents() []int {
	if t.spawner == 0 {
		return []int{int(t.root)}
	}
	return proc.Children(int(t.root))
}

// reapedCPU returns the time of the processes that the commands' guardians
// have waited for. It passes to the root only when such a guardian ends.
func (t tree) reapedCPU() time.Duration {
	if t.spawner == 0 {
		return 0
	}
	var total time.Duration
	for _, pid := range t.toolParents() {
		stat, _ := proc.ReadStat(pid)
		total += stat.ChildCPU
	}
	return total
}

func childrenOf(parents []int) []int {
	var children []int
	for _, pid := range parents {
		children = append(children, proc.Children(pid)...)
	}
	return children
}
