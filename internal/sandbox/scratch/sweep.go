package scratch

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Sweep clears up after the runs in state whose supervisor has died.
// own is the caller's run directory, if it has one.
func Sweep(state, own string) {
	entries, _ := os.ReadDir(state)
	for _, entry := range entries {
		dir := filepath.Join(state, entry.Name())
		if dir != own && strings.HasPrefix(entry.Name(), runPrefix) {
			sweepRun(state, dir)
		}
	}
}

func sweepRun(state, dir string) {
	if isLocked(dir) {
		return // alive, as nearly all are
	}
	held, err := lockAbandoned(state, dir)
	if err != nil {
		return
	}
	defer held.Close()
	// While a cgroup remains, so does the ledger that names it.
	if removeListed(dir) == nil {
		_ = removeTree(dir)
	}
}

func isLocked(dir string) bool {
	probe, err := lock(dir, unix.LOCK_SH|unix.LOCK_NB)
	if err != nil {
		return true
	}
	unlock(probe)
	return false
}

// lockAbandoned first waits for any run that has made its directory and not yet locked it.
func lockAbandoned(state, dir string) (*os.File, error) {
	gate, err := lock(state, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer unlock(gate)
	return lock(dir, unix.LOCK_EX|unix.LOCK_NB)
}
