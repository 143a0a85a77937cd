package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

func applyCommand() *cobra.Command {
	var workdir string
	cmd := &cobra.Command{
		Use:   "apply [RUN]",
		Short: "Make the changes of a dry run",
		Long: "Make the changes of a dry run. RUN defaults to the last dry run here that changed something.\n" +
			"An apply is a run too, so undo takes it back.\n\n" +
			"The exit status is 1 if there is no such run, or if a file has changed since. Nothing is changed then.",
		Example: "  sandboxd apply\n  sandboxd apply 3fq2k7",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return noIfRefused(cmd, apply(cmd, workdir, args)) },
	}
	addWorkdirFlag(cmd, &workdir)
	cmd.Flags().Bool("json", false, "print one JSON object")
	return cmd
}

func apply(cmd *cobra.Command, workdir string, args []string) error {
	store, err := storeOf(workdir)
	if err != nil {
		return err
	}
	runID := ""
	if len(args) > 0 {
		runID = args[0]
	}
	applied, err := store.Apply(runID)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(appliedJSON(applied))
	}
	dryRun := records.Printable(applied.Applies)
	if applied.RunID == "" {
		printf("Nothing to apply: the files are as %s left them.\n", dryRun)
		return nil
	}
	printf("Applied %s: %s changed and verified.\nTo take this back: sandboxd undo %s\n", dryRun, countPaths(len(applied.Changes)), applied.RunID)
	return nil
}

func appliedJSON(applied *history.Applied) any {
	changes := []records.Change{}
	for _, c := range applied.Changes {
		changes = append(changes, c.Change)
	}
	return struct {
		RunID    string           `json:"run_id,omitempty"`
		Applies  string           `json:"applies"`
		Changes  []records.Change `json:"changes"`
		Complete bool             `json:"undo_complete"`
		Resumed  bool             `json:"resumed,omitempty"`
	}{applied.RunID, applied.Applies, changes, applied.Complete, applied.Resumed}
}

func countPaths(count int) string {
	if count == 1 {
		return "1 path"
	}
	return fmt.Sprintf("%d paths", count)
}

// summarizeDryRun says what to do next.
func summarizeDryRun(result *launcher.Result) {
	switch {
	case result.Error != "" && result.ChangeCount == 0:
	case result.ChangeCount == 0:
		say("dry run: nothing would change")
	default:
		id := records.Printable(result.RunID)
		say(fmt.Sprintf("dry run: %s would change; to see how: sandboxd diff %s; to make it so: sandboxd apply %[2]s", countPaths(result.ChangeCount), id))
	}
}
