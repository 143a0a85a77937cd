// Package paths holds what several packages ask about a file's name.
package paths

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Within reports whether a clean path is dir or lies beneath it. Nothing lies
// within "", which stands for a place that this host lacks.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// Version changes whenever a file does. Comparing versions, unlike inotify,
// survives however an editor or Kubernetes replaces a file.
type Version struct {
	device, inode uint64
	size          int64
	Changed       unix.Timespec
}

// Versions returns that of each file. Being absent is a version too.
func Versions(files []string) (versions []Version) {
	for _, name := range files {
		var stat unix.Stat_t
		_ = unix.Stat(name, &stat)
		versions = append(versions, Version{stat.Dev, stat.Ino, stat.Size, stat.Ctim})
	}
	return versions
}

// ToGuard returns the paths by which a tool could tamper with an open file.
func ToGuard(file *os.File) (names []string) {
	// A device keeps nothing to tamper with, and may be the tool's own terminal.
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeDevice != 0 {
		return nil
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(fd))); err == nil && filepath.IsAbs(path) {
				given, _ := filepath.Abs(file.Name())
				names = []string{path, given}
			}
		})
	}
	return names
}
