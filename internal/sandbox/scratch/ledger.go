package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
)

// SharedDir is where POSIX shared memory and semaphores live.
const SharedDir = "/dev/shm"

const (
	lineFormat = "%s %q %d\n"
	// maxShared is how many entries one run may have in SharedDir at a time.
	maxShared = 65536
	// spareLines keeps a small ledger from being rewritten again and again.
	spareLines = 1024
)

// Ledger lists a run's cgroups and its entries in SharedDir. It is not safe
// for concurrent use.
type Ledger struct {
	path    string
	file    *os.File // made on first use, which most runs never reach
	lines   int
	cgroups []string
	shared  map[string]uint64 // name to inode
}

// note is best effort: the ledger matters only if the supervisor is killed.
func (l *Ledger) note(kind, name string, inode uint64) {
	l.lines++
	if l.file == nil {
		l.file, _ = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	fmt.Fprintf(l.file, lineFormat, kind, name, inode)
}

// AddCgroups notes cgroups that the run has made.
func (l *Ledger) AddCgroups(paths []string) {
	l.cgroups = append(l.cgroups, paths...)
	for _, path := range paths {
		l.note("cgroup", path, 0)
	}
}

func sharedInode(name string) (uint64, bool) {
	var stat unix.Stat_t
	err := unix.Lstat(filepath.Join(SharedDir, name), &stat)
	return stat.Ino, err == nil
}

// MayUseShared reports whether a name in SharedDir is this run's, or is free.
func (l *Ledger) MayUseShared(name string) (own, free bool) {
	inode, exists := sharedInode(name)
	own = exists && l.shared[name] == inode
	free = !exists && len(l.shared) < maxShared
	return own, free
}

// UpdateShared is called after the run has made or removed a name in SharedDir.
// inode is that of the file that it put there, or 0.
func (l *Ledger) UpdateShared(name string, inode uint64) {
	if inode == 0 {
		delete(l.shared, name)
		return
	}
	l.shared[name] = inode
	l.note("shared", name, inode)
	if l.lines > 2*len(l.shared)+spareLines {
		l.rewrite()
	}
}

// rewrite drops the lines about entries that have gone.
func (l *Ledger) rewrite() {
	if l.file.Truncate(0) != nil {
		return
	}
	l.lines = 0
	for _, path := range l.cgroups {
		l.note("cgroup", path, 0)
	}
	for name, inode := range l.shared {
		l.note("shared", name, inode)
	}
}

func ledgerIn(runDir string) string { return runDir + "/ledger" }

func readLedger(runDir string) (cgroups []string, shared map[string]uint64) {
	text, _ := os.ReadFile(ledgerIn(runDir)) // absent: nothing was made yet
	shared = map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		var kind, name string
		var inode uint64
		_, err := fmt.Sscanf(line, lineFormat, &kind, &name, &inode)
		if err != nil {
			continue // torn by a crash
		}
		if kind == "cgroup" {
			cgroups = append(cgroups, name)
		} else {
			shared[name] = inode
		}
	}
	return cgroups, shared
}

// stillOwn returns the paths of the entries whose names have not since passed
// to another program's file.
func stillOwn(shared map[string]uint64) []string {
	var paths []string
	for name, inode := range shared {
		now, exists := sharedInode(name)
		if exists && now == inode && filepath.IsLocal(name) {
			paths = append(paths, filepath.Join(SharedDir, name))
		}
	}
	return paths
}

func removeShared(shared map[string]uint64) error {
	var errs []error
	for _, path := range stillOwn(shared) {
		errs = append(errs, removeTree(path))
	}
	return errors.Join(errs...)
}

// removeListed removes what a run's ledger lists.
func removeListed(runDir string) error {
	cgroups, shared := readLedger(runDir)
	return errors.Join(cgroup.Remove(cgroups), removeShared(shared))
}
