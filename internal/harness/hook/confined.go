package hook

import (
	"os"

	"golang.org/x/sys/unix"
)

// isConfined reports whether the whole harness, and so this hook, is in a sandbox of ours,
// as under the claude-code preset. No other can be started there, and none is needed.
//
// The variable alone would not do, as a harness's settings can set variables. So this
// also looks for our filter, which unlike Docker's says that io_uring does not exist.
func isConfined() bool {
	if os.Getenv("SANDBOXD") != "1" {
		return false
	}
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0)
	return mode == unix.SECCOMP_MODE_FILTER && noNewPrivileges == 1 && errno == unix.ENOSYS
}
