package cgroup

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	// About the most that one CPU can take in a millisecond.
	bytesPerCPUMilli = 4 << 20
	tasksPerCPUMilli = 16
	// On more CPUs than this, glancing would cost more than it gains.
	maxCPUs = 8

	minGlanceInterval = 500 * time.Microsecond
)

// gauge adds up the rises of a figure. Falls are left out, so that what other
// programs give back does not hide what the tool takes.
type gauge struct{ last, risen int64 }

func (g *gauge) note(now int64) {
	g.risen += max(now-g.last, 0)
	g.last = now
}

// tripwire says when a tree needs a look ahead of time. A look reads several
// files for each process, and a runaway outpaces any rate of looks that we could
// keep up. The host's totals cost one call, and the tree cannot grow unless they do.
type tripwire struct {
	tasks, memory        gauge
	taskRoom, memoryRoom int64 // how far each may rise; 0 if not watched
}

// room is how much a tree may grow before the next look. It has a floor, or a
// tree near its limit would be looked at without pause.
func room(limit, used int64) int64 { return max(limit-used, limit/8, 1) }

// interval is short enough that the tree cannot use up its room many times over.
func (t *tripwire) interval() time.Duration {
	interval := maxInterval
	cpus := int64(min(runtime.NumCPU(), maxCPUs))
	if t.taskRoom > 0 {
		interval = min(interval, millis(t.taskRoom/(tasksPerCPUMilli*cpus)))
	}
	if t.memoryRoom > 0 {
		interval = min(interval, millis(t.memoryRoom/(2*bytesPerCPUMilli*cpus)))
	}
	return max(interval, minGlanceInterval)
}

func millis(n int64) time.Duration {
	return time.Duration(min(n, maxInterval.Milliseconds())) * time.Millisecond
}

// glance reads the host's totals, and reports whether a look is needed.
func (t *tripwire) glance() bool {
	if t.taskRoom > 0 {
		t.tasks.note(hostTasks())
	}
	if t.memoryRoom > 0 {
		private, shared, known := hostMemory()
		if !known {
			return true
		}
		t.memory.note(private + shared)
	}
	return t.tripped()
}

// tripped reports whether the host has grown by enough for the tree to have used its room.
func (t *tripwire) tripped() bool {
	return t.tasks.risen > t.taskRoom || t.memory.risen > t.memoryRoom
}

// reset is called as a look begins, and reports whether the host's growth called for it.
func (t *tripwire) reset() bool {
	tripped := t.tripped()
	t.tasks.risen = 0
	t.memory.risen = 0
	return tripped
}

// hostTasks returns the number of threads on the host, modulo 65,536.
func hostTasks() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad pointer
	return int64(info.Procs)
}

// hostMemory returns the bytes of the kinds that we count, for the whole host.
func hostMemory() (private, shared int64, known bool) {
	info, _ := proc.ReadFile("/proc/meminfo")
	private, known = sumKiB(info, "AnonPages", "PageTables")
	shared, _ = sumKiB(info, "Shmem")
	return private, shared, known
}
