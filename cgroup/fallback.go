package cgroup

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// tree is a proc.Tree that empties when its guardian has been reaped, so that
// a reused pid cannot have us count or signal a stranger's children.
type tree struct {
	root    proc.Tree
	start   uint64
	spawner int // 0 unless the group is shared
}

func findTree(guardian int) (tree, error) {
	stat, err := proc.ReadStat(guardian)
	if err != nil {
		return tree{}, fmt.Errorf("attach limits to process %d: %w", guardian, err)
	}
	return tree{root: proc.Tree(guardian), start: stat.Start}, nil
}

func (t tree) guardian() (proc.Stat, bool) {
	stat, err := proc.ReadStat(int(t.root))
	return stat, err == nil && stat.Start == t.start
}

func (t tree) walk(visit func(pid int)) {
	if _, ok := t.guardian(); ok {
		t.root.Walk(visit)
	}
}

// watcher measures a tree through /proc, for the limits that no cgroup backs.
type watcher struct {
	tree     tree
	maxTasks int64        // 0 if not watched
	memory   *memoryMeter // nil if not watched
	clock    int          // a perf task clock, or -1

	tripwire tripwire
	pause    pause
	broken   bool // memory or pids; the tree then stays stopped

	known   map[int]proc.Stat // the last sample
	goneCPU time.Duration     // as last seen, of processes that have since gone
}

func (g *Group) newWatcher(tool int, keys []string) *watcher {
	w := &watcher{tree: g.tree, clock: -1}
	w.pause.tree = g.tree
	if slices.Contains(keys, keyPids) {
		w.maxTasks = g.limits.Pids
		w.tripwire.taskRoom = w.maxTasks
	}
	if slices.Contains(keys, keyMemory) {
		w.memory = &memoryMeter{limit: g.limits.Memory, files: newFileMeter(tool, g.places), nextCount: time.Now()}
		w.tripwire.memoryRoom = g.limits.Memory
	}
	if slices.Contains(keys, keyCPUTime) || slices.Contains(keys, keyCPUs) {
		w.clock = openTaskClock(tool)
	}
	if w.racesTheTool() {
		lowerPriority(tool)
	}
	return w
}

// racesTheTool reports whether a limit is watched that can be overrun in milliseconds.
func (w *watcher) racesTheTool() bool { return w.maxTasks > 0 || w.memory != nil }

// openTaskClock counts the CPU time of a process and all its future children,
// even those that live between two samples and are never waited for. Many
// hosts forbid it, and then it returns -1.
func openTaskClock(pid int) int {
	attr := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_TASK_CLOCK,
		// Unprivileged users must exclude the kernel; this clock counts it anyway.
		Bits: unix.PerfBitInherit | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv,
	}
	attr.Size = uint32(unsafe.Sizeof(attr))
	fd, err := unix.PerfEventOpen(&attr, pid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return -1
	}
	return fd
}

func (w *watcher) taskClock() time.Duration {
	var buf [8]byte
	if w.clock >= 0 {
		_, _ = unix.Read(w.clock, buf[:])
	}
	return time.Duration(binary.NativeEndian.Uint64(buf[:]))
}

func (w *watcher) close() {
	if w != nil && w.clock >= 0 {
		unix.Close(w.clock)
		w.clock = -1
	}
}

// sample measures the tree once, and reports memory and pids over their limits.
func (w *watcher) sample(report func(Hit)) Usage {
	tripped := w.tripwire.reset()
	guardian, ok := w.tree.guardian()
	if !ok {
		return Usage{CPU: w.taskClock()}
	}
	// Before the walk, or a process that is reaped meanwhile would count twice.
	reaped := guardian.ChildCPU + w.tree.reapedCPU()
	w.listProcesses(tripped, report)
	usage := Usage{CPU: w.cpuTime(reaped)}
	if w.memory != nil && !w.broken {
		usage.PeakMemory = w.checkMemory(report)
	}
	if !w.broken {
		w.pause.resume()
	}
	return usage
}

// listProcesses brings known up to date, and keeps the limit on tasks. If it
// is in a hurry and meets a crowd, it stops the tree.
func (w *watcher) listProcesses(hurry bool, report func(Hit)) {
	c := newCensus(w.tree)
	sessions := crowd{}
	c.walk(func(stat proc.Stat) {
		if hurry && sessions.formsWith(stat) {
			w.pause.stop()
		}
		// At once: under a fork bomb, the walk may never catch up.
		w.checkTasks(c.tasks, report)
	})
	for pid, last := range w.known {
		stat, seen := c.live[pid]
		if !seen {
			// The walk misses a process while it is being reparented.
			stat, _ = proc.ReadStat(pid)
		}
		switch {
		case stat.Start != last.Start:
			w.goneCPU += last.CPU
		case !seen:
			c.add(pid, stat)
		}
	}
	w.known = c.live
	w.checkTasks(c.tasks, report)
}

func (w *watcher) checkTasks(tasks int64, report func(Hit)) {
	if w.maxTasks == 0 {
		return
	}
	w.tripwire.taskRoom = room(w.maxTasks, tasks)
	if tasks > w.maxTasks {
		w.end(Hit{Key: keyPids, Limit: w.maxTasks, Used: tasks, Fatal: true}, report)
	}
}

// cpuTime takes the best of several lower bounds. A parent that ignores SIGCHLD
// is never credited with its children's time, so we keep our own count of the dead.
func (w *watcher) cpuTime(reaped time.Duration) time.Duration {
	var own time.Duration
	waited := reaped
	for _, stat := range w.known {
		own += stat.CPU
		waited += stat.ChildCPU
	}
	return max(own+max(waited, w.goneCPU), w.taskClock())
}

// checkMemory keeps the limit on memory, and returns the bytes that the tree is known to hold.
func (w *watcher) checkMemory(report func(Hit)) int64 {
	m := w.memory
	m.look(w.known)
	used := m.atLeast
	switch {
	case used > m.limit && m.files.bytes == 0:
		// One process proves it. A figure for files could be out of date.
	case used > m.limit || m.urgent():
		used = w.countStopped(report)
	case m.countIsDue():
		used = m.count(w.known)
		// Shares shift while we read them, as processes fork and exit, so this proves nothing yet.
		if used > m.limit {
			used = w.countStopped(report)
		}
	}
	if used > m.limit {
		w.end(Hit{Key: keyMemory, Limit: m.limit, Used: used, Fatal: true}, report)
	}
	w.tripwire.memoryRoom = room(m.limit, m.estimate)
	return used
}

// countStopped counts a tree that can neither grow meanwhile nor keep us from the CPU.
func (w *watcher) countStopped(report func(Hit)) int64 {
	w.pause.stop()
	w.listProcesses(false, report)
	w.memory.files.measure(w.known)
	return w.memory.count(w.known)
}

// end stops the tree before it reports, since the caller's kill has to wait for a CPU.
func (w *watcher) end(hit Hit, report func(Hit)) {
	if w.broken {
		return
	}
	w.broken = true
	w.pause.stopForGood()
	report(hit)
}
