package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// survey takes pairs of an operation and a path, and prints a line for each:
// "allow", "deny", or "fails" where the file system had its own objection.
func survey(args []string) error {
	operations := map[string]func(string) error{"read": tryRead, "write": tryWrite, "exec": tryExec}
	for ; len(args) >= 2; args = args[2:] {
		err := operations[args[0]](args[1])
		switch {
		case err == nil:
			fmt.Println("allow")
		case errors.Is(err, unix.EACCES):
			fmt.Println("deny")
		default:
			fmt.Println("fails")
		}
	}
	return nil
}

func tryRead(path string) error { return opened(path, unix.O_RDONLY, nothing) }

func tryExec(path string) error { return exec.Command(path).Run() }

// tryWrite changes no file that exists. It makes one that does not, with the
// directories above it, and with a text that no review would accept.
func tryWrite(path string) error {
	err := opened(path, unix.O_WRONLY, nothing)
	if !errors.Is(err, unix.ENOENT) {
		return err
	}
	dir, _ := filepath.Split(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte("[\n"), 0o644)
}
