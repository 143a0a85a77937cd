package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/workbench/runlog"
)

func logCommand() *cobra.Command {
	var query runlog.Query
	var workdir string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "log [RUN]",
		Short: "List the runs in this workdir, or show all that one did",
		Long: "List the runs in this workdir, newest first: the command, who ran it, how it ended,\n" +
			"what it changed, where it connected and what it was refused.\n\n" +
			"With RUN, an id or the start of one, show that run whole, with its programs and requests.\n" +
			"The exit status is 1 if there is no such run.",
		Example: "  sandboxd log -n 5\n  sandboxd log 3f9a\n  sandboxd log --session dev --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				query.Run = args[0]
			}
			if err := checkLogQuery(cmd, args, query); err != nil {
				return err
			}
			store, err := storeOf(workdir)
			if err != nil {
				return err
			}
			if asJSON {
				return noIfRefused(cmd, printLogAsJSON(store, query))
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return noIfRefused(cmd, page(func(out io.Writer) error { return printLog(out, store, query) }))
			}
			return noIfRefused(cmd, printLog(&stdout, store, query))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&query.Session, "session", "", "only the commands of the session with this `name`")
	flags.IntVarP(&query.Most, "max-count", "n", 0, "only the newest `number` of runs")
	addWorkdirFlag(cmd, &workdir)
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

// checkLogQuery keeps a caller's unset variable from standing for every run.
func checkLogQuery(cmd *cobra.Command, args []string, query runlog.Query) error {
	switch {
	case len(args) > 0 && query.Run == "":
		return errors.New("RUN needs an id")
	case cmd.Flags().Changed("session") && query.Session == "":
		return errors.New("--session needs a name")
	case cmd.Flags().Changed("max-count") && query.Most < 1:
		return errors.New("-n needs a number from 1 up")
	}
	return refuseEmpty(cmd, "workdir")
}

func printLog(out io.Writer, store history.Store, query runlog.Query) error {
	separator := ""
	err := runlog.Each(store, query, func(entry *runlog.Entry) error {
		_, err := fmt.Fprint(out, separator, entry.Text(query.Run != ""))
		separator = "\n"
		return err
	})
	if err == nil && separator == "" {
		say("no such runs are recorded in this workdir")
	}
	return err
}

func printLogAsJSON(store history.Store, query runlog.Query) error {
	entries := []*runlog.Entry{}
	err := runlog.Each(store, query, func(entry *runlog.Entry) error {
		entries = append(entries, entry)
		return nil
	})
	if err != nil {
		return err
	}
	return printJSON(map[string][]*runlog.Entry{"runs": entries})
}
