package hook

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/records"
)

const (
	unfinishedNote = "sandboxd: the command is still running, or was killed. When it ends, what was blocked is added to its output.\n"
	lostNote       = "sandboxd: the sandbox was killed and has been started afresh, without its processes, HOME or TMPDIR.\n"
)

// Call is a command as the hook rewrote it.
type Call struct {
	Session, Command string
	// Report is the file in which the after event finds what was blocked. Without
	// one, that goes to stderr.
	Report string
	// TellsDir asks for the directory that the command ends in, beside Report.
	TellsDir bool
}

// Run runs a call in its session, in the current directory, and returns its exit status.
func Run(c Config, call Call) (int, error) {
	if call.TellsDir && call.Report == "" {
		return 0, errors.New("--tell-dir needs --report")
	}
	command, err := c.commandFor(call)
	if err != nil {
		return 0, err
	}
	// The command writes this itself, in its TMPDIR.
	dirFile := ".sandboxd-dir-" + rand.Text()
	if call.TellsDir {
		command.Argv[3] = fmt.Sprintf(`__sandboxd_dir=$TMPDIR/%s; eval %s && { builtin pwd -P 2>/dev/null >|"$__sandboxd_dir" || :; }`, dirFile, quote(call.Command))
	}
	sources, err := c.sources()
	if err != nil {
		return 0, err
	}
	call.replaceReport(unfinishedNote)
	outcome, err := session.Run(call.Session, session.Settings{Policies: sources, Workdir: c.Workdir}, command)
	if err != nil {
		call.replaceReport("")
		return call.abandon(err)
	}
	call.report(outcome)
	if call.TellsDir {
		err = os.WriteFile(call.Report+dirSuffix, []byte(call.takeDir(dirFile)), 0o600)
	}
	return outcome.Result.ExitCode, err
}

// commandFor gives each command a fresh shell with no variable of the last one's,
// as all the harnesses do.
func (c Config) commandFor(call Call) (session.Command, error) {
	bash, errBash := findBash()
	// The model chooses this, and it grants nothing. See TestHookDirectoryDoesNotMoveTheWorkdir.
	dir, errDir := os.Getwd()
	return session.Command{
		Streams:  session.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, OnApproval: announce},
		Argv:     []string{bash, "-c", "--", call.Command},
		Dir:      dir,
		Agent:    agentOf(call.Session),
		Records:  c.Records,
		Terminal: isTerminal(os.Stdin) && isTerminal(os.Stdout),
		// A server that the harness runs in the background may never end, and so never report.
		Unattended: call.Report == "",
	}, errors.Join(errBash, errDir)
}

func announce(a records.Approval) {
	if a.Outcome == records.Pending {
		fmt.Fprintf(os.Stderr, "sandboxd: waiting for the user to approve %s\n", a.ID)
	}
}

func isTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// abandon kills a command that its terminal would keep alive, since no harness comes back to it.
func (call Call) abandon(cause error) (int, error) {
	detached, isDetached := errors.AsType[session.DetachedError](cause)
	if !isDetached {
		return 0, cause
	}
	_, _ = session.Target{Session: call.Session, RunID: detached.RunID}.Kill(0) // it may have ended
	return 128 + int(unix.SIGHUP), nil
}

func (call Call) report(outcome session.Outcome) {
	text := describe(outcome.Result)
	if outcome.WasLost {
		text = lostNote + text
	}
	if !call.replaceReport(text) {
		fmt.Fprint(os.Stderr, text)
	}
	if outcome.Result.Error != "" {
		fmt.Fprintln(os.Stderr, "sandboxd:", records.Printable(outcome.Result.Error))
	}
}

// replaceReport fails once the after event has taken the report, as it does when
// the harness moves a command to the background.
func (call Call) replaceReport(text string) bool {
	file, err := os.OpenFile(call.Report, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return false
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close()) == nil
}

// takeDir returns the directory that a command wrote down, or else ".". The file
// is the tool's, so it may be anything.
func (call Call) takeDir(name string) string {
	info, err := session.Show(call.Session)
	if err != nil || info.Home == "" {
		return "."
	}
	path := filepath.Join(tmpBeside(info.Home), name)
	defer os.Remove(path)
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return "."
	}
	defer file.Close()
	if stat, err := file.Stat(); err != nil || !stat.Mode().IsRegular() {
		return "."
	}
	text, _ := io.ReadAll(io.LimitReader(file, unix.PathMax))
	dir := strings.TrimSuffix(string(text), "\n")
	if !filepath.IsAbs(dir) || !isDir(dir) || strings.Contains(dir, "\n") {
		return "."
	}
	return dir
}
