package plan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// StartError is a command that could not be started.
type StartError struct {
	Command string
	Cause   error
	Exists  bool // the kernel gives ENOENT for a missing interpreter too
}

func (e StartError) Error() string {
	switch {
	case errors.Is(e.Cause, unix.ENOENT) && e.Exists:
		return fmt.Sprintf("cannot execute %q: the interpreter or loader that it names was not found", e.Command)
	case errors.Is(e.Cause, unix.ENOENT):
		return fmt.Sprintf("%q: command not found", e.Command)
	case errors.Is(e.Cause, unix.ENOEXEC):
		return fmt.Sprintf("cannot execute %q: it is neither a program for this machine nor a script that starts with #!", e.Command)
	}
	return fmt.Sprintf("cannot execute %q: %v", e.Command, e.Cause)
}

// FindProgram searches the tool's PATH from the tool's directory, neither of
// which is ours. It returns the name to give to execve.
func (p *Plan) FindProgram(argv []string, searchPath, dir string) (string, error) {
	if len(argv) == 0 {
		return "", errors.New("no command was given")
	}
	name := argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	cause := unix.ENOENT
	for entry := range strings.SplitSeq(searchPath, ":") {
		candidate := cmp.Or(entry, ".") + "/" + name
		file := Absolute(dir, candidate)
		info, err := os.Stat(file)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if info.Mode()&0o111 != 0 && p.User.mayReach(file) {
			return candidate, nil
		}
		cause = unix.EACCES
	}
	return "", StartError{Command: name, Cause: cause}
}

// Absolute starts a relative name at dir. It does not clean it, which would
// misread ".." after a symlink.
func Absolute(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}
