package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/records"
)

// What the commands that read the history of runs have in common.

// maxConflictsShown bounds those on a terminal. --json has them all.
const maxConflictsShown = 20

func addWorkdirFlag(cmd *cobra.Command, workdir *string) {
	cmd.Flags().StringVar(workdir, "workdir", "", "the `directory` in which the runs were made (default: the current one, or the nearest above it that has any)")
}

// storeOf returns the history of a workdir.
func storeOf(workdir string) (history.Store, error) {
	state, err := scratch.StatePath()
	if err != nil {
		return history.Store{}, err
	}
	dir, err := filepath.Abs(workdir)
	if err != nil {
		return history.Store{}, err
	}
	if workdir != "" {
		return history.For(state, fsrules.Resolve(dir)), nil
	}
	return history.Around(state, fsrules.Resolve(dir)), nil
}

// recordedPaths spells the user's paths as a run's history does.
func recordedPaths(names []string) ([]string, error) {
	var paths []string
	for _, name := range names {
		if name == "" {
			return nil, errors.New("a path after -- is empty") // an unset variable would stand for everything
		}
		absolute, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		// The last name is not followed: a link there may be what the run made.
		if filepath.Clean(name) == "." {
			absolute = fsrules.Resolve(absolute)
		}
		paths = append(paths, filepath.Join(fsrules.Resolve(filepath.Dir(absolute)), filepath.Base(absolute)))
	}
	return paths, nil
}

// noIfRefused makes a conflict, or a run that is not there, the answer no.
func noIfRefused(cmd *cobra.Command, err error) error {
	conflicts, isConflict := errors.AsType[history.ConflictError](err)
	switch {
	case errors.Is(err, history.ErrNoRun):
		answerError(cmd, err)
	case !isConflict:
		return err
	case wantsJSON(cmd):
		_ = printJSON(map[string]any{"error": err.Error(), "conflicts": conflicts}) // conclude reports a failed write
	default:
		sayConflicts("conflict", conflicts)
		say("nothing was changed")
	}
	return answerNo
}

func sayConflicts(label string, conflicts []history.Conflict) {
	for _, c := range conflicts[:min(len(conflicts), maxConflictsShown)] {
		say(fmt.Sprintf("%s: %s %s", label, records.Printable(c.Path), records.Printable(c.Why)))
	}
	if more := len(conflicts) - maxConflictsShown; more > 0 {
		say(fmt.Sprintf("and %d more; --json lists them all", more))
	}
}
