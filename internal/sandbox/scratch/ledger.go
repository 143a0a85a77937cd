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
	if l.lines++; l.file == nil {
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
	return exists && l.shared[name] == inode, !exists && len(l.shared) < maxShared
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
	if l.lines > 2*len(l.shared)+1024 && l.file.Truncate(0) == nil {
		cgroups := l.cgroups
		l.lines, l.cgroups = 0, nil
		l.AddCgroups(cgroups)
		for name, inode := range l.shared {
			l.note("shared", name, inode)
		}
	}
}

func removeShared(entries map[string]uint64) error {
	var errs []error
	for name, inode := range entries {
		if now, exists := sharedInode(name); exists && now == inode && filepath.IsLocal(name) {
			errs = append(errs, removeTree(filepath.Join(SharedDir, name)))
		}
	}
	return errors.Join(errs...)
}

// settle removes what the ledger in dir lists.
func settle(dir string) error {
	text, _ := os.ReadFile(dir + "/ledger") // absent: nothing was made yet
	var cgroups []string
	shared := map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		var kind, name string
		var inode uint64
		switch _, err := fmt.Sscanf(line, lineFormat, &kind, &name, &inode); {
		case err != nil: // torn by the crash
		case kind == "cgroup":
			cgroups = append(cgroups, name)
		default:
			shared[name] = inode
		}
	}
	return errors.Join(cgroup.Remove(cgroups), removeShared(shared))
}
