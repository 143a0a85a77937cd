package fsrules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// A sandbox may use some files though no rule names them, and Landlock cannot
// tell them from the host's: its streams, its processes' entries in /proc, its
// terminals and its shared memory.

// sharedMemory is where POSIX shared memory and semaphores live.
const sharedMemory = "/dev/shm"

// Sandbox is what a sandbox holds at the moment of a decision.
type Sandbox interface {
	// IsCaller reports whether pid is the process that asks.
	IsCaller(pid int) bool
	// IsMember reports whether pid is inside the sandbox.
	IsMember(pid int) bool
	// MayUseShared reports whether a name in /dev/shm is the sandbox's, or is free.
	MayUseShared(name string) (own, free bool)
}

// File is what is known of the file behind a path.
type File struct {
	Exists    bool
	Deleted   bool   // the path is only a former name
	Anonymous bool   // a pipe, socket or memfd, which only an own descriptor leads to
	Ptmx      bool   // the device that makes terminals
	OwnPty    bool   // a terminal that the sandbox made
	Stream    Stream // the access with which the tool inherited it
}

// ForOwned turns a refusal into a grant if the sandbox owns the file.
func (r *Rules) ForOwned(d Decision, f File, s Sandbox) Decision {
	if d.Allowed || d.op == Exec {
		return d
	}
	inherited := f.Exists && f.Stream.allows(d.op)
	if !inherited && !r.owns(d.op, d.path, f, s) {
		return d
	}
	own := Decision{Allowed: true, ByKernel: inherited || f.Anonymous, Rule: ownSource, op: d.op, path: d.path, cause: owned}
	if inherited || d.op == Read || !paths.Within(d.path, sharedMemory) {
		return own
	}
	// A .git file can lead the user's git to a repository in shared memory too.
	return own.underGuard(r.guardShared(change{op: d.op, path: d.path, holds: d.holds}))
}

func (s Stream) allows(op Op) bool { return op == Read && s.Read || op == Write && s.Write }

func (r *Rules) owns(op Op, p string, f File, s Sandbox) bool {
	opens := op == Read || op == Write
	pid, name := ProcEntry(p)
	switch {
	case pid != 0:
		return opens && r.mayOpenInMember(op, pid, name, s) && s.IsMember(pid)
	case f.Anonymous:
		return opens || op == Metadata
	case p == "/proc":
		return op == Read
	case f.Ptmx:
		return opens
	case f.OwnPty:
		return opens || op == Metadata
	}
	return ownsSharedMemory(p, f, s)
}

func ownsSharedMemory(p string, f File, s Sandbox) bool {
	rest, shared := strings.CutPrefix(p, sharedMemory+"/")
	if !shared || f.Deleted {
		return false
	}
	entry, _, nested := strings.Cut(rest, "/")
	own, free := s.MayUseShared(entry)
	return own || free && !nested && !f.Exists
}

// mayOpenInMember limits what is opened in a member's /proc entry. The broker is
// its ancestor and outside Landlock, so the kernel would give it more than the tool.
func (r *Rules) mayOpenInMember(op Op, pid int, name string, s Sandbox) bool {
	switch name {
	case "mem":
		return r.mayTrace || s.IsCaller(pid)
	case "comm", "oom_score_adj", "coredump_filter", "clear_refs":
		return true
	}
	return op == Read
}

// publicProcNames can be read in any process's entry without the right to trace it.
const publicProcNames = "task stat statm status cmdline comm cgroup limits mounts mountinfo oom_score oom_score_adj loginuid"

// MayOpen reports whether Landlock's limit on tracing lets a tool open a path
// that the policy grants. It keeps the broker from opening its own /proc entry.
func (r *Rules) MayOpen(op Op, p string, s Sandbox) bool {
	pid, name := ProcEntry(p)
	switch {
	case pid == 0:
		return true
	case s.IsMember(pid):
		return r.mayOpenInMember(op, pid, name, s)
	case op != Read:
		return false
	}
	return name == "" || paths.Within(name, "net") || slices.Contains(strings.Fields(publicProcNames), name)
}

// ProcReason says why a path in a process's /proc entry was refused, which no
// grant would change. It returns "" for any other path.
func ProcReason(p string, s Sandbox) string {
	pid, _ := ProcEntry(p)
	switch {
	case pid == 0:
		return ""
	case s.IsMember(pid):
		return fmt.Sprintf("%q is not a part of /proc that a sandboxed process may use this way.", p)
	}
	return fmt.Sprintf("%q belongs to a process outside the sandbox.", p)
}

// ProcEntry splits /proc/PID/name and /proc/PID/task/TID/name. pid is 0 for any
// other path.
func ProcEntry(p string) (pid int, name string) {
	rest, inProc := strings.CutPrefix(p, "/proc/")
	number, name, _ := strings.Cut(rest, "/")
	if !inProc || number == "" || number[0] < '0' || number[0] > '9' {
		return 0, ""
	}
	pid, _ = strconv.Atoi(number)
	if thread, inThread := strings.CutPrefix(name, "task/"); inThread {
		_, name, _ = strings.Cut(thread, "/")
	}
	return pid, name
}
