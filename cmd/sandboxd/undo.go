package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

type undoFlags struct {
	workdir, since string
	force          bool
}

func undoCommand() *cobra.Command {
	var f undoFlags
	cmd := &cobra.Command{
		Use:   "undo [RUN | --since RUN] [-- PATH...]",
		Short: "Take back what a run changed",
		Long: "Take back what a run changed. RUN defaults to the last run here that changed something.\n" +
			"An undo is a run too, so a second one takes it back.\n\n" +
			"The exit status is 1 if there is no such run, or if a file has changed since. Nothing is changed then.",
		Example: "  sandboxd undo\n  sandboxd undo 3fq2k7 -- src/main.go\n  sandboxd undo --since 3fq2k7",
		RunE:    func(cmd *cobra.Command, args []string) error { return noIfRefused(cmd, f.undo(cmd, args)) },
	}
	addWorkdirFlag(cmd, &f.workdir)
	cmd.Flags().StringVar(&f.since, "since", "", "take back this `run` and every later one")
	cmd.Flags().BoolVar(&f.force, "force", false, "restore files that have changed since, after saving them, and skip what cannot be restored")
	cmd.Flags().Bool("json", false, "print one JSON object")
	return cmd
}

func (f *undoFlags) undo(cmd *cobra.Command, args []string) error {
	request, err := f.request(args, cmd.ArgsLenAtDash())
	if err != nil {
		return err
	}
	store, err := storeOf(f.workdir)
	if err != nil {
		return err
	}
	undone, err := store.Undo(request)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(undone)
	}
	printUndone(undone)
	return nil
}

func (f *undoFlags) request(args []string, dash int) (history.UndoRequest, error) {
	if dash < 0 {
		dash = len(args)
	}
	runs := args[:dash]
	request := history.UndoRequest{RunID: f.since, Since: f.since != "", Force: f.force}
	if len(runs) > 1 || len(runs) == 1 && request.Since {
		return request, errors.New("name one run, and put paths after --")
	}
	if len(runs) == 1 {
		request.RunID = runs[0]
	}
	paths, err := recordedPaths(args[dash:])
	request.Paths = paths
	return request, err
}

func printUndone(undone *history.Undone) {
	sayConflicts("skipped", undone.Skipped)
	runs := records.Printable(strings.Join(undone.Undoes, ", "))
	if undone.DryRun {
		printf("Nothing to undo: %s was a dry run, and changed nothing.\n", runs)
		return
	}
	if undone.RunID == "" {
		printf("Nothing to undo: the files are as they were before %s.\n", runs)
		return
	}
	verb := "Undid"
	if undone.Resumed {
		verb = "Finished undoing"
	}
	noun := "paths"
	if len(undone.Changes) == 1 {
		noun = "path"
	}
	printf("%s %s: %d %s restored.\nTo take this back: sandboxd undo %s\n", verb, runs, len(undone.Changes), noun, undone.RunID)
	if !undone.Complete {
		say("not all that this undo replaced could be saved")
	}
}
