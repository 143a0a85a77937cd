package cgroup

import (
	"os"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// overdue is how long a tree can put off a count by never ceasing to grow.
const overdue = time.Second

// memoryMeter measures what a watched tree holds that the kernel cannot simply
// drop: anonymous and shared memory, swap, page tables and files in memory.
//
// Adding up the processes would count a forking server's pages once for each
// worker, and a true count is too slow to keep up with a runaway. So each look
// only updates an estimate, which errs high, and a count decides.
type memoryMeter struct {
	limit int64
	files fileMeter

	processes map[int]process // at the last look
	sum       int64           // with shared pages counted in full
	atLeast   int64           // what the largest process proves alone
	estimate  int64
	growth    int64 // of the estimate, at the last look

	counted   int64 // by the last count
	peak      int64 // of the counts that were within the limit
	nextCount time.Time
}

type process struct {
	proc.Stat
	footprint
}

// look updates the estimate.
func (m *memoryMeter) look(live map[int]proc.Stat) {
	filesBefore := m.files.bytes
	m.files.refresh(live, m.limit)
	files := m.files.bytes

	processes := make(map[int]process, len(live))
	m.sum = files
	m.atLeast = files
	for pid, stat := range live {
		p := m.read(pid, stat)
		processes[pid] = p
		m.sum += p.total()
		m.atLeast = max(m.atLeast, withFiles(p.footprint, files))
	}
	added := max(files-filesBefore, 0)
	for pid, p := range processes {
		added += m.addedBy(pid, p, processes[p.Parent])
	}
	m.processes = processes

	before := m.estimate
	m.estimate = max(min(before+added, m.sum), m.atLeast)
	m.growth = m.estimate - before
}

// read spares an idle process the reading of its status.
func (m *memoryMeter) read(pid int, stat proc.Stat) process {
	last, known := m.processes[pid]
	if known && last.Stat == stat && stat.State == 'S' {
		return last
	}
	f, _ := readFootprint(pid)
	return process{stat, f}
}

// addedBy estimates the new pages of a process since the last look. Faults
// show the copying of pages after a fork, which leaves its size unchanged.
func (m *memoryMeter) addedBy(pid int, now, parent process) int64 {
	last, known := m.processes[pid]
	if !known || last.Start != now.Start {
		last = process{footprint: parent.footprint}
	}
	faulted := (now.Faults - last.Faults) * int64(os.Getpagesize())
	return min(max(now.total()-last.total(), faulted, 0), now.total())
}

// withFiles takes the larger of the mapped shared memory and the files, since
// they may be the same pages.
func withFiles(f footprint, files int64) int64 {
	return f.anonymous + f.tables + max(f.shared, files)
}

// urgent reports whether the tree may be running away. The margin keeps a tree
// that lives just under its limit from being stopped over and over.
func (m *memoryMeter) urgent() bool {
	return m.estimate > max(m.limit, m.counted+m.limit/4)
}

// countIsDue reports whether a count could find the limit broken or the peak
// moved. It waits for a calm moment, since nobody looks during a count.
func (m *memoryMeter) countIsDue() bool {
	if m.sum == m.atLeast || m.sum <= min(m.limit, m.peak+m.peak/4) {
		return false
	}
	late := time.Since(m.nextCount)
	return late > overdue || late > 0 && m.growth < m.limit/32
}

// count returns the bytes that the processes hold, with each page counted once.
func (m *memoryMeter) count(live map[int]proc.Stat) int64 {
	began := time.Now()
	var all footprint
	for pid, stat := range live {
		if _, ours := live[stat.Parent]; ours && sameAddressSpace(pid, stat.Parent) {
			continue
		}
		share := readShare(pid)
		all.anonymous += share.anonymous
		all.shared += share.shared
		all.tables += share.tables
	}
	m.counted = withFiles(all, m.files.bytes)
	m.estimate = m.counted
	if m.counted <= m.limit {
		m.peak = max(m.peak, m.counted)
	}
	m.nextCount = time.Now().Add(min(restPerSample*time.Since(began), overdue))
	return m.counted
}
