package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/plan"
)

// Each script of a lasting sandbox gets a fresh shell, since one long shell would
// hang on the first command that reads its input. As it exits, the shell writes
// its directory and exported variables to a file, and the next one starts with those.
//
// That file is the tool's data. We use it only to start the next shell, inside
// the sandbox: it never chooses the shell, and the broker judges its variables as
// it does those of any other execve.

const (
	// maxShellStateBytes keeps the variables well within what execve takes.
	maxShellStateBytes = 512 << 10
	maxVariableBytes   = 128<<10 - 1

	stateVariable = "SANDBOXD_SHELL_STATE"
	// startVariable holds the BASH_ENV that ours takes the place of.
	startVariable = "SANDBOXD_BASH_ENV"
)

// bashStart is read by bash before the script, so that the script's own text is
// what ps, the records and the tool policy see.
const bashStart = `__sandboxd_state=$` + stateVariable + `
__sandboxd_save() {
	local __sandboxd_name IFS=$'\n'
	set +eux
	{
		builtin printf '%s\0' "$PWD"
		for __sandboxd_name in $(builtin compgen -e); do
			builtin printf '%s=%s\0' "$__sandboxd_name" "${!__sandboxd_name}"
		done
		builtin printf '\0'
	} >|"$__sandboxd_state"
}
trap '{ __sandboxd_save; } 2>/dev/null' EXIT
unset BASH_ENV ` + stateVariable + `
if [ -n "${` + startVariable + `-}" ]; then
	export BASH_ENV=$` + startVariable + `
	unset ` + startVariable + `
	[ ! -r "$BASH_ENV" ] || . "$BASH_ENV"
fi
`

// shStart goes before the script where there is no bash, on the same line.
const shStart = `__sandboxd_state=$` + stateVariable + `; unset ` + stateVariable + `; ` +
	`trap '{ set +eux; { printf "%s\\0" "$PWD"; /usr/bin/env -0; printf "\\0"; } >|"$__sandboxd_state"; } 2>/dev/null' EXIT; `

// shellsOwn are variables that a shell sets for itself, or that would keep the
// next one from reading bashStart.
const shellsOwn = "_ SHLVL PWD SHELLOPTS BASHOPTS POSIXLY_CORRECT"

// shell is where the next script starts.
type shell struct {
	program string
	files   string // a private directory, for the states and bashStart

	mu  sync.Mutex
	dir string
	env plan.Environment
}

// shellFilesName is that directory's name beside the private home.
const shellFilesName = "shell"

func (s *Sandbox) shellFiles() string { return filepath.Join(s.dirs.Dir, shellFilesName) }
func bashStartIn(files string) string { return files + "/start" }

// makeShellFiles comes before the file rules, which grant the directory.
func (s *Sandbox) makeShellFiles() error {
	files := s.shellFiles()
	err := os.Mkdir(files, 0o700)
	if err == nil {
		err = os.Lchown(files, s.Plan.User.UID, s.Plan.User.GID)
	}
	if err == nil {
		err = s.writeForTool(bashStartIn(files), []byte(bashStart))
	}
	if err != nil {
		return fmt.Errorf("make the shell's files: %w", err)
	}
	return nil
}

func (s *Sandbox) newShell() *shell {
	sh := &shell{program: "/bin/sh", files: s.shellFiles(), dir: s.Plan.Host.Workdir, env: maps.Clone(s.env)}
	// Not by PATH, which may lead through a directory that a tool can write.
	for _, bash := range [...]string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"} {
		if unix.Access(bash, unix.X_OK) == nil {
			sh.program = bash
			break
		}
	}
	return sh
}

func (sh *shell) isBash() bool { return filepath.Base(sh.program) == "bash" }

func (sh *shell) current() (string, plan.Environment) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.dir, maps.Clone(sh.env)
}

// ShellDir returns the directory that the next script will start in.
func (s *Sandbox) ShellDir() string {
	dir, _ := s.shell.current()
	return dir
}

// resumeShell starts a script where the last one left off.
func (p *Process) resumeShell() {
	sh := p.sandbox.shell
	dir, env := sh.current()
	p.env = env
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		p.note(fmt.Sprintf("%q has gone, so the command starts in the workdir", dir))
		sh.moveTo(p.dir)
		return
	}
	p.dir = dir
	p.env["PWD"] = dir
}

func (sh *shell) moveTo(dir string) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.dir = dir
}

// withStateSaving returns the arguments and variables that the shell is really given.
func (p *Process) withStateSaving() ([]string, plan.Environment) {
	sh := p.sandbox.shell
	p.stateFile = filepath.Join(sh.files, randomName())
	env := maps.Clone(p.env)
	env[stateVariable] = p.stateFile
	if !sh.isBash() {
		return []string{sh.program, "-c", shStart + p.command.Script}, env
	}
	if theirs := env["BASH_ENV"]; theirs != "" {
		env[startVariable] = theirs
	}
	env["BASH_ENV"] = bashStartIn(sh.files)
	// A first-level bash whose stdin is a socket, as under Node, takes itself for a
	// remote shell, and reads .bashrc in place of BASH_ENV.
	env["SHLVL"] = "1"
	return p.command.Argv, env
}

// keepShellState passes on to the next script what this one changed. Only the
// changes are applied, so a long command that ends late undoes nobody else's.
func (p *Process) keepShellState() {
	if p.stateFile == "" {
		return
	}
	defer os.Remove(p.stateFile)
	dir, env, err := readShellState(p.stateFile)
	if errors.Is(err, errStateTooLarge) {
		p.note(err.Error())
	}
	if err != nil {
		return // it was killed, ran exec or set a trap of its own
	}
	sh := p.sandbox.shell
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if dir != p.dir {
		sh.dir = dir
	}
	next := maps.Clone(sh.env)
	applyChanges(next, p.env, env)
	if !fitsExecve(next) {
		p.note(errStateTooLarge.Error())
		return
	}
	sh.env = next
}

// applyChanges does to env what turned before into after.
func applyChanges(env, before, after plan.Environment) {
	own := strings.Fields(shellsOwn)
	for name := range before {
		// A shell cannot list a name that it could not have set.
		if _, kept := after[name]; !kept && isShellName(name) && !slices.Contains(own, name) {
			delete(env, name)
		}
	}
	for name, value := range after {
		if old, was := before[name]; (!was || old != value) && !slices.Contains(own, name) {
			env[name] = value
		}
	}
}

func isShellName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

func fitsExecve(env plan.Environment) bool {
	total := 0
	for name, value := range env {
		size := len(name) + len("=") + len(value)
		if size > maxVariableBytes {
			return false
		}
		total += size + 16 // its pointer and terminator
	}
	return total <= maxShellStateBytes
}

var errStateTooLarge = errors.New("the command's variables are over 512 KiB, or one is over 128 KiB, so the next command does not get them")

// readShellState reads a directory and then variables, each ended by a NUL, and one more NUL.
func readShellState(name string) (string, plan.Environment, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", nil, errors.New("the state is not a file")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxShellStateBytes+1))
	if err != nil {
		return "", nil, err
	}
	if len(text) > maxShellStateBytes {
		return "", nil, errStateTooLarge
	}
	return parseShellState(string(text))
}

func parseShellState(text string) (string, plan.Environment, error) {
	text, whole := strings.CutSuffix(text, "\x00\x00")
	fields := strings.Split(text, "\x00")
	dir := fields[0]
	if !whole || !filepath.IsAbs(dir) || len(dir) >= unix.PathMax {
		return "", nil, errors.New("the state is not whole")
	}
	env := plan.Environment{}
	for _, field := range fields[1:] {
		if name, value, ok := strings.Cut(field, "="); ok && isShellName(name) {
			env[name] = value
		}
	}
	return dir, env, nil
}
