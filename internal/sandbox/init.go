package sandbox

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
)

var initialized bool

// Init must be the first call in main. If this process was started to clear up
// after a supervisor that died, Init does that and exits.
func Init() {
	if len(os.Args) == 2 && os.Args[0] == spawn.GuardianName {
		clearUpOrphans(os.Args[1])
		os.Exit(0)
	}
	initialized = true
}

// clearUpOrphans is the guardian's work once its supervisor has died. It is
// still the subreaper, so the whole tree is beneath it.
func clearUpOrphans(state string) {
	killDescendants(func(proc.Stat) bool { return true })
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
	}
	// In the order of a run that ends well. Losing a name in TMPDIR moves a file's
	// ctime, which after the sealing would pass for someone else's change.
	scratch.EmptyAbandoned(state)
	history.SealAbandoned(state)
	scratch.Sweep(state, "")
}
