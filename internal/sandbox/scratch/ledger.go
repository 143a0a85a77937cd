package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/internal/sandbox/sysv"
)

// SharedDir is where POSIX shared memory and semaphores live.
const SharedDir = "/dev/shm"

const (
	lineFormat = "%s %q %d\n"
	// goneObject goes before an object's kind once its key is free for another program.
	goneObject = "gone-"
	// maxShared is how many entries one run may have in SharedDir at a time.
	maxShared = 65536
	// spareLines keeps a small ledger from being rewritten again and again.
	spareLines = 1024
)

// Ledger lists a run's cgroups, its entries in SharedDir and its System V
// objects. It is not safe for concurrent use.
type Ledger struct {
	path    string
	file    *os.File // made on first use, which most runs never reach
	lines   int
	cgroups []string
	shared  map[string]uint64 // name to inode
	objects map[sysv.Key]int  // to the uid that made it
}

// note is best effort: the ledger matters only if the supervisor is killed.
func (l *Ledger) note(kind, name string, number uint64) {
	l.lines++
	if l.file == nil {
		// On another thread, as the broker's has the tool's identity.
		var opening sync.WaitGroup
		opening.Go(func() { l.file, _ = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600) })
		opening.Wait()
	}
	fmt.Fprintf(l.file, lineFormat, kind, name, number)
}

// AddObject notes a System V object that uid is about to make.
func (l *Ledger) AddObject(key sysv.Key, uid int) {
	l.objects[key] = uid
	l.noteObject(key, uid)
	l.compact()
}

func (l *Ledger) noteObject(key sysv.Key, uid int) {
	l.note(string(key.Kind), strconv.Itoa(int(key.Value)), uint64(uid))
}

// DropObject strikes off an object that has gone.
func (l *Ledger) DropObject(key sysv.Key) {
	delete(l.objects, key)
	l.note(goneObject+string(key.Kind), strconv.Itoa(int(key.Value)), 0)
}

func removeObjects(objects map[sysv.Key]int) error {
	var errs []error
	for key, uid := range objects {
		errs = append(errs, key.Discard(uid))
	}
	return errors.Join(errs...)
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
	l.compact()
}

// compact drops the lines about what has gone, once there are many.
func (l *Ledger) compact() {
	if l.lines <= 2*(len(l.shared)+len(l.objects))+spareLines {
		return
	}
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
	for key, uid := range l.objects {
		l.noteObject(key, uid)
	}
}

func ledgerIn(runDir string) string { return runDir + "/ledger" }

func readLedger(runDir string) *Ledger {
	text, _ := os.ReadFile(ledgerIn(runDir)) // absent: nothing was made yet
	l := &Ledger{shared: map[string]uint64{}, objects: map[sysv.Key]int{}}
	for line := range strings.Lines(string(text)) {
		var kind, name string
		var number uint64
		_, err := fmt.Sscanf(line, lineFormat, &kind, &name, &number)
		if err != nil {
			continue // torn by a crash
		}
		switch kind {
		case "cgroup":
			l.cgroups = append(l.cgroups, name)
		case "shared":
			l.shared[name] = number
		default:
			l.readObject(kind, name, int(number))
		}
	}
	return l
}

func (l *Ledger) readObject(kind, keyText string, uid int) {
	value, err := strconv.ParseInt(keyText, 10, 32)
	if err != nil {
		return
	}
	kind, gone := strings.CutPrefix(kind, goneObject)
	key := sysv.Key{Kind: sysv.Kind(kind), Value: int32(value)}
	if gone {
		delete(l.objects, key)
		return
	}
	l.objects[key] = uid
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
	l := readLedger(runDir)
	return errors.Join(cgroup.Remove(l.cgroups), removeShared(l.shared), removeObjects(l.objects))
}
