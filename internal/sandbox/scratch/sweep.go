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
	eachAbandoned(state, own, func(dir string) {
		// While a cgroup remains, so does the ledger that names it.
		if removeListed(dir) == nil {
			_ = removeTree(dir)
		}
	})
}

// EmptyAbandoned removes only the HOME and TMPDIR of those runs.
func EmptyAbandoned(state string) {
	eachAbandoned(state, "", func(dir string) {
		for _, name := range []string{homeName, tmpName} {
			_ = removeTree(filepath.Join(dir, name)) // Sweep tries again
		}
	})
}

func eachAbandoned(state, own string, visit func(dir string)) {
	entries, _ := os.ReadDir(state)
	for _, entry := range entries {
		dir := filepath.Join(state, entry.Name())
		if dir == own || !strings.HasPrefix(entry.Name(), runPrefix) || isLocked(dir) {
			continue // alive, as nearly all are
		}
		if held, err := lockAbandoned(state, dir); err == nil {
			visit(dir)
			held.Close()
		}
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
