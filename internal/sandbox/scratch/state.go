package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const statePrefix = "sandboxd-"

// State finds or creates this user's state directory. /var/tmp comes first
// because it outlasts a reboot, and /run often forbids executing.
func State() (string, error) {
	var errs []error
	for _, parent := range stateParents() {
		if !filepath.IsAbs(parent) {
			continue
		}
		dir, err := claim(parent)
		if err == nil {
			return dir, nil
		}
		errs = append(errs, err)
	}
	return "", fmt.Errorf("no place for private directories; set SANDBOXD_STATE_PARENT to a writable one: %w", errors.Join(errs...))
}

func claim(parent string) (string, error) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(parent, statePrefix+strconv.Itoa(os.Geteuid()))
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) != nil {
		if err := mkdirPassable(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		_ = unix.Lstat(dir, &stat)
	}
	// The parent is shared, so another user may have got there first.
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return "", fmt.Errorf("%s is not a directory that only this user can write", dir)
	}
	return dir, unix.Access(dir, unix.W_OK)
}

// mkdirPassable makes a directory that a tool under run_as_user can cross.
func mkdirPassable(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o711)
}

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
