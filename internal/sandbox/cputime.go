package sandbox

import (
	"time"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// cpuInterval separates looks at a command's CPU time.
const cpuInterval = 100 * time.Millisecond

// watchCPUTime keeps limits.cpu_time for one command, until stop is called.
func (p *Process) watchCPUTime() (stop func()) {
	limit := p.sandbox.Plan.Policy.Limits.CPUTime
	if limit == 0 {
		return func() {}
	}
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var meter cpuMeter
		for {
			select {
			case <-stopping:
				return
			case <-time.After(cpuInterval):
			}
			if used := meter.read(p.tree()); used >= limit {
				p.limitHit(cgroup.Hit{Key: "cpu_time", Limit: int64(limit), Used: int64(used), Fatal: true})
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// cpuMeter adds up the CPU time of a tree.
type cpuMeter struct {
	last map[int]proc.Stat
	// gone is the time, as last seen, of processes that have since ended. A parent
	// that ignores SIGCHLD is never credited with its children's.
	gone time.Duration
}

func (m *cpuMeter) read(tree proc.Tree) time.Duration {
	guardian, _ := proc.ReadStat(int(tree))
	waited := guardian.ChildCPU
	var running time.Duration
	now := map[int]proc.Stat{}
	tree.Walk(func(pid int) {
		if stat, err := proc.ReadStat(pid); err == nil {
			now[pid] = stat
			running += stat.CPU
			waited += stat.ChildCPU
		}
	})
	for pid, last := range m.last {
		if _, seen := now[pid]; seen {
			continue
		}
		// The walk misses a process while it is being reparented.
		if stat, err := proc.ReadStat(pid); err == nil && stat.Start == last.Start {
			now[pid] = stat
		} else {
			m.gone += last.CPU
		}
	}
	m.last = now
	return running + max(waited, m.gone)
}
