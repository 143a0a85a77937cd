package secrets

// A credential's command runs outside the sandbox, as the caller. So nothing
// that a tool can write may decide what it does.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/argv"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	commandPatience = 30 * time.Second
	maxOutputBytes  = 64 << 10
)

// Errors about a command read on from "its command". None quotes its output or
// its standard error, as either could hold the secret.
var (
	errNoAnswer = errors.New("has not answered")
	errTooLong  = fmt.Errorf("printed more than %d KiB", maxOutputBytes>>10)
	errTooSlow  = fmt.Errorf("did not end within %v", commandPatience)
)

// Host is where credentials are read.
type Host struct {
	Workdir, Home string
	// Exposes reports whether a tool could choose what an absolute path holds.
	Exposes func(path string) bool
}

// CheckCommands refuses a credential's command that a tool could change: by its
// program, an interpreter, a file that it names, or the settings in the home directory.
func (h Host) CheckCommands(credentials []policies.Credential) error {
	for _, c := range credentials {
		if c.FromCommand == nil {
			continue
		}
		words := h.expand(c.FromCommand)
		for _, word := range slices.Concat(words, interpreters(words[0]), []string{h.Home}) {
			if path := h.exposedIn(word); path != "" {
				return fmt.Errorf("%s: credential %s: its command runs outside the sandbox, and depends on %q, which a tool could write; "+
					"keep that out of the workdir and of every writable path", c.Source, c.Name, path)
			}
		}
	}
	return nil
}

func (h Host) expand(command []string) []string {
	words := slices.Clone(command)
	for i, word := range words {
		if strings.HasPrefix(word, "~/") {
			words[i] = policies.Path{Text: word}.Expand("", h.Home)
		}
	}
	return words
}

// interpreters returns the words of a script's first line, and so on for its interpreter.
func interpreters(program string) (words []string) {
	for range argv.MaxInterpreters {
		info, err := os.Stat(program)
		if err != nil || !info.Mode().IsRegular() {
			break
		}
		head, _ := readFile(program) // a script that we cannot read cannot run
		shebang := argv.Shebang([]byte(head))
		if shebang == nil {
			break
		}
		words = append(words, shebang...)
		program = shebang[0]
	}
	return words
}

// exposedIn returns a path in the text that a tool could write, or "". The text
// may be a path, a flag with one, or a line for a shell.
func (h Host) exposedIn(text string) string {
	isSeparator := func(c rune) bool { return strings.ContainsRune(" \t\n=:,;'\"`<>|&()@", c) }
	pieces := strings.FieldsFunc(os.ExpandEnv(text), isSeparator)
	_, flagValue, _ := strings.Cut(text, "=")
	for _, piece := range h.expand(append(pieces, text, flagValue)) {
		isStream := slices.Contains([]string{os.DevNull, "/dev/stdin", "/dev/stdout", "/dev/stderr"}, piece)
		if filepath.IsAbs(piece) && !isStream && h.Exposes(piece) {
			return piece
		}
	}
	return ""
}

// environment is the supervisor's, without whatever leads to a tool's files,
// such as the project's .venv/bin in PATH, or a BASH_ENV in the workdir.
func (h Host) environment() []string {
	kept := []string{"PWD=/"}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasSuffix(name, "PATH") {
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return h.exposedIn(dir) != "" })
			value = strings.Join(dirs, ":")
		}
		if name != "PWD" && h.exposedIn(value) == "" {
			kept = append(kept, name+"="+value)
		}
	}
	return kept
}

// run returns what a command prints.
func (h Host) run(ctx context.Context, command []string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, errTooSlow)
	defer cancel()
	words := h.expand(command)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	// Not the workdir, where an interpreter would find modules that a tool wrote.
	cmd.Dir = "/"
	cmd.Env = h.environment()
	// In a session of its own it has no terminal, where a tool could type.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // for an agent that it started, which may keep the pipe
	output := &boundedOutput{overflow: cancel}
	cmd.Stdout = output
	err := cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case output.overflowed:
		return nil, errTooLong
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output.data, nil
	case errors.Is(context.Cause(ctx), errTooSlow):
		return nil, errTooSlow
	case exited:
		return nil, fmt.Errorf("ended with %s (run it yourself to see why)", exit.ProcessState)
	}
	return nil, fmt.Errorf("did not start: %w", err)
}

type boundedOutput struct {
	data       []byte
	overflow   func()
	overflowed bool
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	if len(o.data)+len(p) > maxOutputBytes {
		o.overflowed = true
		o.overflow()
		return 0, io.ErrShortWrite
	}
	o.data = append(o.data, p...)
	return len(p), nil
}
