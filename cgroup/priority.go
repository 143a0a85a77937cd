package cgroup

import (
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	// niceStep gives one thread of ours the weight of nine of the tool's.
	niceStep = 10
	// crowdedSessions is how many busy sessions can keep us from the CPU.
	crowdedSessions = 4
)

// lowerPriority lets the watcher run when the tool has many busy threads. At
// equal priority it would get one turn among them all, and look too late.
// Children inherit the value, and the tool has no privilege to take it back.
func lowerPriority(tool int) {
	// The system call returns 20 minus the nice value, and caps the one that it is given.
	inverted, err := unix.Getpriority(unix.PRIO_PROCESS, tool)
	if err == nil {
		_ = unix.Setpriority(unix.PRIO_PROCESS, tool, 20-inverted+niceStep) // failing costs only precision
	}
}

// crowd is the sessions that have a process running. A kernel with autogroups
// shares the CPUs among sessions equally, whatever their nice values.
type crowd map[int]bool

// formsWith notes a process, and reports whether it is the one that makes a crowd.
func (c crowd) formsWith(stat proc.Stat) bool {
	if stat.State != 'R' || c[stat.Session] {
		return false
	}
	c[stat.Session] = true
	return len(c) == crowdedSessions
}
