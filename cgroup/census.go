package cgroup

import "github.com/sandboxd/sandboxd/internal/base/proc"

// census is one walk of a tree. It counts a process as soon as its parent names
// it, so that a limit is seen to be broken long before all have been read.
type census struct {
	live  map[int]proc.Stat
	tasks int64 // the threads of those that were read, and one for each in the queue

	queue []int
	named map[int]bool // a process that is reparented can be named twice
}

func newCensus(t tree) *census {
	c := &census{live: map[int]proc.Stat{}, named: map[int]bool{}}
	c.enqueue(childrenOf(t.toolParents()))
	return c
}

func (c *census) enqueue(pids []int) {
	for _, pid := range pids {
		if !c.named[pid] {
			c.named[pid] = true
			c.queue = append(c.queue, pid)
			c.tasks++
		}
	}
}

func (c *census) add(pid int, stat proc.Stat) {
	c.live[pid] = stat
	c.tasks += int64(max(stat.Threads, 1))
}

// walk calls visit for each process. Parents come first, so the CPU time of a
// child that is reaped meanwhile is never counted twice.
func (c *census) walk(visit func(proc.Stat)) {
	for len(c.queue) > 0 {
		pid := c.queue[0]
		c.queue = c.queue[1:]
		c.tasks--
		stat, err := proc.ReadStat(pid)
		if err != nil {
			continue
		}
		c.add(pid, stat)
		visit(stat)
		if stat.Threads == 1 {
			c.enqueue(proc.ThreadChildren(pid, pid))
		} else {
			c.enqueue(proc.Children(pid))
		}
	}
}
