package hook

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// isConfined reports whether the whole harness, and so this hook, is in a sandbox of ours,
// as under the claude-code preset. No other can be started there, and none is needed.
//
// The variable alone would not do, as a harness's settings can set variables. So this also
// asks what only our filter answers so: the kernel would say that there is no such socket,
// and a container's filter refuses with EPERM or ENOSYS.
func isConfined() bool {
	if os.Getenv("SANDBOXD") != "1" {
		return false
	}
	const noSocket = -1
	return errors.Is(unix.SetsockoptInt(noSocket, unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, 1), unix.EOPNOTSUPP)
}
