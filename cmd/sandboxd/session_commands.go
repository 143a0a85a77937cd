package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/launcher"
)

// These subcommands of "session" act on one of its commands.

func targetOf(args []string) session.Target { return session.Target{Session: args[0], RunID: args[1]} }

// showActedOn says nothing of success, unless JSON was asked for.
func showActedOn(cmd *cobra.Command, info *launcher.Info, err error) error {
	if err != nil || !wantsJSON(cmd) {
		return noIfUnknown(cmd, err)
	}
	return printJSON(info)
}

func checkOffset(offset int64) error {
	if offset < 0 {
		return errors.New("--offset counts bytes from 0")
	}
	return nil
}

func logsCommand() *cobra.Command {
	var follow bool
	var offset int64
	cmd := &cobra.Command{
		Use:     "logs NAME RUN",
		Short:   "Print what a command has written",
		Long:    "Print what a command has written to either stream. Its last MiB is kept.",
		Example: "  sandboxd session logs dev web --follow\n  sandboxd session logs dev web --json --offset 4096",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkOffset(offset); err != nil {
				return err
			}
			printer := logPrinter{runID: args[1], next: offset, json: wantsJSON(cmd)}
			return noIfUnknown(cmd, targetOf(args).Logs(offset, follow, printer.print))
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the command has no process left; with --json, one object a line")
	cmd.Flags().Int64Var(&offset, "offset", 0, "start at this `byte` of the output, such as an earlier next_offset")
	return cmd
}

type logPrinter struct {
	runID string
	next  int64
	json  bool
}

type logPart struct {
	RunID      string `json:"run_id"`
	Data       string `json:"data"`
	Exact      []byte `json:"data_base64,omitempty"`
	Offset     int64  `json:"offset"`
	NextOffset int64  `json:"next_offset"`
	Ended      bool   `json:"ended"`
}

func (p *logPrinter) print(output launcher.Output) error {
	dropped := output.Offset - p.next
	p.next = output.Offset + int64(len(output.Data))
	if p.json {
		part := logPart{RunID: p.runID, Data: string(output.Data), Offset: output.Offset, NextOffset: p.next, Ended: output.Ended}
		if !utf8.Valid(output.Data) {
			part.Exact = output.Data
		}
		return printJSON(part)
	}
	if dropped > 0 {
		say(fmt.Sprintf("%d bytes of output are no longer kept", dropped))
	}
	_, err := stdout.Write(output.Data)
	return err
}

func inputCommand() *cobra.Command {
	var thenClose bool
	cmd := &cobra.Command{
		Use:     "input NAME RUN [LINE]",
		Short:   "Give a command a line, or all of stdin",
		Long:    "Give a line, or else all of stdin, to a command that was started with --background or --tty.",
		Example: "  sandboxd session input dev repl 'print(6*7)'\n  sandboxd session input dev import --close < rows.csv",
		Args:    cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			var from io.Reader = os.Stdin
			if len(args) == 3 {
				from = strings.NewReader(args[2] + "\n")
			}
			info, err := targetOf(args).Input(from, thenClose)
			return showActedOn(cmd, info, err)
		},
	}
	cmd.Flags().BoolVar(&thenClose, "close", false, "then end the command's input; on a terminal, type Ctrl-D")
	return cmd
}

func killCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "kill NAME RUN",
		Short:   "End a command, and all that it started",
		Example: "  sandboxd session kill dev web\n  sandboxd session kill dev web --signal TERM",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			signal := parseSignal(name)
			if signal == 0 && cmd.Flags().Changed("signal") {
				return fmt.Errorf("--signal %q: want a name such as TERM, or a number from 1 to %d", name, lastSignal)
			}
			info, err := targetOf(args).Kill(signal)
			return showActedOn(cmd, info, err)
		},
	}
	cmd.Flags().StringVar(&name, "signal", "", "only send each process this `signal`, such as TERM, and do not wait")
	return cmd
}

const lastSignal = 64

// parseSignal returns 0 for what is no signal.
func parseSignal(name string) unix.Signal {
	if number, err := strconv.Atoi(name); err == nil && number > 0 && number <= lastSignal {
		return unix.Signal(number)
	}
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}

func resizeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resize NAME RUN ROWS COLUMNS",
		Short:   "Change the size of a command's terminal",
		Example: "  sandboxd session resize dev repl 50 120",
		Args:    cobra.ExactArgs(4),
		RunE: func(cmd *cobra.Command, args []string) error {
			rows, errRows := strconv.ParseUint(args[2], 10, 16)
			columns, errColumns := strconv.ParseUint(args[3], 10, 16)
			if errRows != nil || errColumns != nil || rows == 0 || columns == 0 {
				return errors.New("give ROWS and COLUMNS as numbers from 1 to 65535")
			}
			info, err := targetOf(args).Resize(launcher.TerminalSize{Rows: uint16(rows), Columns: uint16(columns)})
			return showActedOn(cmd, info, err)
		},
	}
}

// asIfRun returns the flags under which a command's result is shown as run shows it.
func asIfRun(cmd *cobra.Command, target session.Target) *runFlags {
	f := &runFlags{session: target.Session}
	f.json = wantsJSON(cmd)
	f.spec.RunID = target.RunID
	return f
}

func attachCommand() *cobra.Command {
	var offset int64
	cmd := &cobra.Command{
		Use:   "attach NAME RUN",
		Short: "Join your terminal to a command's",
		Long: "Show a command's output and give it your input, until it returns. Ctrl-\\ leaves it running.\n\n" +
			"The result and exit status are as for run.",
		Example: "  sandboxd session attach dev repl",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkOffset(offset); err != nil {
				return err
			}
			target := targetOf(args)
			f := asIfRun(cmd, target)
			return f.showFromSession(target.Attach(offset, f.sessionStreams()))
		},
	}
	cmd.Flags().Int64Var(&offset, "offset", 0, "show the output from this `byte` on")
	return cmd
}

func waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "wait NAME RUN",
		Short:   "Wait for a command's result",
		Long:    "Wait for a command to return. The result and exit status are as for run, but the output is left to logs.",
		Example: "  sandboxd session wait dev build --json",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			target := targetOf(args)
			return asIfRun(cmd, target).showFromSession(target.Wait())
		},
	}
}
