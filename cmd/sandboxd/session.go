package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

func sessionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "session",
		Short: "See, drive and stop the sandboxes that last",
		Long: "See, drive and stop the sandboxes that last. \"sandboxd run --session NAME\" starts one.\n\n" +
			"The exit status is 1 if there is no such session or command; for wait and attach, which end as run does, 125.",
		Example: "  sandboxd session list\n  sandboxd session stop dev",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().Bool("json", false, "print one JSON object")
	cmd.AddCommand(listSessionsCommand(), showSessionCommand(), stopSessionCommand(), grantCommand(),
		logsCommand(), inputCommand(), killCommand(), resizeCommand(), attachCommand(), waitCommand())
	return cmd
}

// noIfUnknown makes a session or command that is not there the answer no.
func noIfUnknown(cmd *cobra.Command, err error) error {
	if errors.Is(err, session.ErrUnknown) {
		answerError(cmd, err)
		return answerNo
	}
	return err
}

func newTable() *tabwriter.Writer { return tabwriter.NewWriter(&stdout, 0, 0, 2, ' ', 0) }

func listSessionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List your sessions",
		Example: "  sandboxd session list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := session.List()
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(map[string][]session.Info{"sessions": sessions})
			}
			table := newTable()
			fmt.Fprintln(table, "NAME\tSTATE\tCOMMANDS\tIDLE\tWORKDIR")
			for _, s := range sessions {
				printSessionRow(table, s)
			}
			return table.Flush()
		},
	}
}

func printSessionRow(table io.Writer, s session.Info) {
	if s.State != session.Running {
		fmt.Fprintf(table, "%s\t%s\t-\t-\t-\n", records.Printable(s.Name), s.State)
		return
	}
	live := 0
	for _, command := range s.Commands {
		if command.State != "ended" {
			live++
		}
	}
	fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", s.Name, s.State, live, time.Since(s.LastCall).Round(time.Second), records.Printable(s.Workdir))
}

func showSessionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME",
		Short:   "Describe a session, and list its commands",
		Example: "  sandboxd session show dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			info, err := session.Show(args[0])
			switch {
			case err != nil:
				return noIfUnknown(cmd, err)
			case wantsJSON(cmd):
				return printJSON(info)
			}
			return printSession(info)
		},
	}
}

func printSession(s session.Info) error {
	field := func(name, value string) { printf("%-11s %s\n", name, records.Printable(value)) }
	field("Name", s.Name)
	field("State", string(s.State))
	if s.State != session.Running {
		return nil
	}
	field("Policy", strings.Join(s.Policies, ", "))
	field("Workdir", s.Workdir)
	field("Directory", s.Cwd)
	field("Started", s.Started.Format(time.DateTime))
	field("Idle limit", (time.Duration(s.IdleMS) * time.Millisecond).String())
	field("Supervisor", strconv.Itoa(s.PID))
	table := newTable()
	fmt.Fprintln(table, "\nRUN\tSTATE\tEXIT\tOUTPUT\tCOMMAND")
	for _, command := range s.Commands {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.100s\n", records.Printable(command.RunID), command.State,
			exitOf(command), command.OutputBytes, records.Printable(strings.Join(command.Argv, " ")))
	}
	return table.Flush()
}

func exitOf(command launcher.Info) string {
	if command.ExitCode == nil {
		return "-"
	}
	return strconv.Itoa(*command.ExitCode)
}

func stopSessionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop NAME",
		Short:   "Kill a session's processes, and remove its private files",
		Example: "  sandboxd session stop dev",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := session.Stop(args[0])
			if err != nil || !wantsJSON(cmd) {
				return noIfUnknown(cmd, err)
			}
			return printJSON(map[string]string{"name": args[0], "state": "stopped"})
		},
	}
}
