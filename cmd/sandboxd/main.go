// Command sandboxd runs a tool under a policy and reports what it blocked.
//
// This package turns flags into calls and results into text; it decides nothing.
// Results go to stdout. Everything else goes to stderr, after "sandboxd: ".
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// exitStatus ends a command that has already said all it has to.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// answerNo is the status of a check that says no.
const answerNo = exitStatus(1)

// exitBrokenPipe is what a shell reports of any program whose reader has left.
const exitBrokenPipe = 128 + int(unix.SIGPIPE)

// stdout takes results. It keeps a failed write for conclude, so that no
// command can lose its answer and exit 0.
var stdout checkedStdout

type checkedStdout struct{ err error }

func (c *checkedStdout) Write(p []byte) (int, error) {
	n, err := os.Stdout.Write(p)
	c.err = cmp.Or(c.err, err)
	return n, err
}

func printf(format string, args ...any) { _, _ = fmt.Fprintf(&stdout, format, args...) }

func main() {
	launcher.Init()
	spawn.OwnProcess()
	session.Init()
	root := rootCommand(os.Args[1:])
	root.SetOut(&stdout)
	cmd, err := root.ExecuteC()
	os.Exit(conclude(cmd, err))
}

// conclude reports what went wrong, and returns the exit status.
func conclude(cmd *cobra.Command, err error) int {
	status, answered := errors.AsType[exitStatus](err)
	switch {
	case errors.Is(stdout.err, unix.EPIPE):
		return exitBrokenPipe
	case stdout.err != nil:
		complain(stdout.err)
		return launcher.ExitCannotStart
	case err == nil || answered:
		return int(status)
	}
	recoverFlags(cmd)
	answerError(cmd, err)
	return launcher.ExitCannotStart
}

func rootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:           "sandboxd",
		Short:         "Run a tool under a policy, and report what was blocked",
		Example:       "  sandboxd run --policy agent.yaml -- make test",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Every tool call would pay for building the others.
	root.AddCommand(runCommand())
	if len(args) > 0 && args[0] == "run" {
		return root
	}
	root.AddCommand(initCommand(), trustCommand(), callCommand(), sessionCommand(), logCommand(), patchCommand(), undoCommand(), applyCommand(), policyCommand(), approvalsCommand(), reportCommand(), exportCommand(), consoleCommand(), serveCommand(), mcpCommand(), hookCommand(), doctorCommand())
	addAbout(root, args)
	return root
}

func answerError(cmd *cobra.Command, err error) {
	if !wantsJSON(cmd) || printJSON(map[string]string{"error": err.Error()}) != nil {
		complain(err)
	}
}

// recoverFlags sets the flags that shape an answer, which parsing does not
// reach if one before them is wrong.
func recoverFlags(cmd *cobra.Command) {
	_, args, _ := cmd.Root().Find(os.Args[1:])
	flags := cmd.Flags()
	flags.ParseErrorsAllowlist.UnknownFlags = true
	// The error to report is the first one, which the caller has.
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag.Name == "json" || flag.Name == "run-id" {
			_ = flag.Value.Set(value)
		}
		return nil
	})
}

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json") // not every command has it
	return wanted
}

// refuseEmpty keeps a caller's unset variable from standing for the current
// directory, or from turning a flag off.
func refuseEmpty(cmd *cobra.Command, pathFlags ...string) error {
	for _, name := range pathFlags {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s needs a path", name)
		}
	}
	return nil
}

func say(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			fmt.Fprintln(os.Stderr, "sandboxd:", records.Printable(line))
		}
	}
}

func complain(err error) { say(err.Error()) }

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(&stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
