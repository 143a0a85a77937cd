package scratch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// StatePath returns what State would, without making it.
func StatePath() (string, error) {
	for _, parent := range stateParents() {
		resolved, err := filepath.EvalSymlinks(parent)
		if err != nil || !filepath.IsAbs(parent) {
			continue
		}
		dir := filepath.Join(resolved, statePrefix+strconv.Itoa(os.Geteuid()))
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			if unix.Access(resolved, unix.W_OK) == nil {
				return dir, nil
			}
			continue
		}
		// It is there, so claiming it only checks whose it is.
		if dir, err := claim(parent); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no place for private directories; set SANDBOXD_STATE_PARENT to a writable one")
}

func stateParents() []string {
	return []string{os.Getenv("SANDBOXD_STATE_PARENT"), "/var/tmp", os.Getenv("XDG_RUNTIME_DIR"), "/tmp", "/dev/shm"}
}
