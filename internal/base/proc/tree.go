package proc

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDepth bounds a walk towards the root, which pid reuse could make circular.
const maxDepth = 4096

// Tree is the descendants of the subreaper with this pid, itself excluded.
type Tree int

// Has reports whether the process or thread is in the tree.
func (t Tree) Has(pid int) bool {
	// An ancestor that exits mid-walk breaks the chain; the orphan has a new
	// parent by then, so walk again.
	for range 8 {
		at := pid
		for range maxDepth {
			stat, err := ReadStat(at)
			if err != nil {
				break
			}
			if stat.Parent == int(t) {
				return true
			}
			at = stat.Parent
			if at <= 1 {
				return false
			}
		}
		if at == pid {
			return false
		}
	}
	return false
}

// Walk calls visit for each process, parents first. Processes that start or
// are reparented during the walk may be missed.
func (t Tree) Walk(visit func(pid int)) {
	for queue := Children(int(t)); len(queue) > 0; queue = queue[1:] {
		// List first: if visit kills the process, its children move.
		queue = append(queue, Children(queue[0])...)
		visit(queue[0])
	}
}

// Signal sends sig to pid if it is in the tree, and fails with ESRCH if not.
func (t Tree) Signal(pid int, sig unix.Signal) error {
	// The pidfd is taken before the check, so a reused pid cannot redirect
	// the signal to a stranger.
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if !t.Has(pid) {
		return unix.ESRCH
	}
	return unix.PidfdSendSignal(fd, sig, nil, 0)
}

// SignalAll sends sig to every process that one walk finds.
func (t Tree) SignalAll(sig unix.Signal) {
	t.Walk(func(pid int) { _ = t.Signal(pid, sig) })
}

// Children lists the children of all the threads of a process.
func Children(pid int) []int {
	var pids []int
	for _, task := range Names(pid, "task") {
		tid, _ := strconv.Atoi(task)
		pids = append(pids, ThreadChildren(pid, tid)...)
	}
	return pids
}

// ThreadChildren lists the children of one thread.
func ThreadChildren(pid, tid int) []int {
	var pids []int
	list, _ := Read(pid, "task/"+strconv.Itoa(tid)+"/children")
	for word := range strings.FieldsSeq(string(list)) {
		if child, err := strconv.Atoi(word); err == nil {
			pids = append(pids, child)
		}
	}
	return pids
}

// Names lists a directory of a process's /proc entry; it is empty once the
// process has gone.
func Names(pid int, dir string) []string {
	f, err := os.Open(Path(pid, dir))
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(0)
	return names
}
