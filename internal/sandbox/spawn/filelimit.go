package spawn

import (
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// startingLimit is the soft descriptor limit that this program started with,
// before Go raised it. The runtime reveals it only by restoring it for an exec.
var startingLimit struct {
	once sync.Once
	soft uint64 // 0 if unknown
}

// inheritedFileLimit returns the descriptor limit that os/exec would give a
// child. Tools that use select(2) break above 1024.
func inheritedFileLimit() unix.Rlimit {
	limit := fileLimitOf(0)
	// Go raises the soft limit to just this. Any other is the program's own choice.
	if limit.Cur != limit.Max-1 {
		return limit
	}
	startingLimit.once.Do(readLimitFromChild)
	if startingLimit.soft != 0 {
		limit.Cur = min(limit.Cur, startingLimit.soft)
	}
	return limit
}

func fileLimitOf(pid int) (limit unix.Rlimit) {
	_ = unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &limit) // on failure, zero
	return limit
}

// readLimitFromChild leaves this process's limit alone, as other goroutines may
// be opening files. See TestEmbeddedRunsKeepTheDescriptorLimit.
func readLimitFromChild() {
	child, err := os.StartProcess("/bin/sh", []string{"sh", "-c", ":"}, &os.ProcAttr{Env: []string{}})
	if err != nil {
		return
	}
	startingLimit.soft = fileLimitOf(child.Pid).Cur // a zombie still has its limits
	_, _ = child.Wait()
}

// readLimitInPlace saves starting a child by failing an exec. That lowers our own
// limit for an instant, so it is only for the start of a main that is ours.
func readLimitInPlace() {
	raised := fileLimitOf(0)
	_ = syscall.Exec("", nil, nil)
	startingLimit.soft = fileLimitOf(0).Cur
	_ = unix.Prlimit(0, unix.RLIMIT_NOFILE, &raised, nil)
}
