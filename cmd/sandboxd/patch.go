package main

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/internal/history/patch"
)

// maxPatchInJSON bounds a patch that must be held in memory whole.
const maxPatchInJSON = 64 << 20

type patchFlags struct {
	workdir string
	stat    bool
}

func patchCommand() *cobra.Command {
	var f patchFlags
	cmd := &cobra.Command{
		Use:   "diff [RUN] [-- PATH...]",
		Short: "Show what a run changed, as a patch",
		Long: "Show what a run changed, as a patch that git apply takes. RUN defaults to the last run\n" +
			"here that changed something. Lines that start with # name what a patch cannot hold.\n\n" +
			"On a terminal it is coloured, unless NO_COLOR is set, and shown through $PAGER.\n" +
			"The exit status is 1 if there is no such run.",
		Example: "  sandboxd diff\n  sandboxd diff 3fq2k7 --stat\n  sandboxd diff -- src/main.go",
		RunE:    func(cmd *cobra.Command, args []string) error { return noIfRefused(cmd, f.show(cmd, args)) },
	}
	addWorkdirFlag(cmd, &f.workdir)
	cmd.Flags().BoolVar(&f.stat, "stat", false, "count each file's changed lines, in place of the patch")
	cmd.Flags().Bool("json", false, "print one JSON object")
	return cmd
}

func (f *patchFlags) show(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "workdir"); err != nil {
		return err
	}
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		dash = len(args)
	}
	paths, err := recordedPaths(args[dash:])
	if err != nil {
		return err
	}
	run, err := f.findRun(args[:dash])
	if err != nil {
		return err
	}
	options := patch.Options{Paths: paths, Stat: f.stat}
	if wantsJSON(cmd) {
		return printPatchAsJSON(run, options)
	}
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return patch.Write(&stdout, run, options)
	}
	options.Terminal = true
	options.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return page(func(out io.Writer) error { return patch.Write(out, run, options) })
}

func (f *patchFlags) findRun(ids []string) (*history.Run, error) {
	store, err := storeOf(f.workdir)
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return store.LastChange("")
	case len(ids) > 1 || ids[0] == "":
		return nil, errors.New("name one run, and put paths after --")
	}
	return store.Find(ids[0])
}

type patchAnswer struct {
	RunID     string       `json:"run_id"`
	Files     []patch.File `json:"files"`
	Patch     *string      `json:"patch,omitempty"`
	Truncated bool         `json:"truncated,omitempty"`
}

func printPatchAsJSON(run *history.Run, options patch.Options) error {
	options.UTF8 = true
	answer := patchAnswer{RunID: run.RunID, Files: patch.Files(run, options)}
	if options.Stat {
		return printJSON(answer)
	}
	options.MaxBytes = maxPatchInJSON
	var text strings.Builder
	err := patch.Write(&text, run, options)
	answer.Truncated = errors.Is(err, patch.ErrTruncated)
	if err != nil && !answer.Truncated {
		return err
	}
	answer.Patch = new(text.String())
	return printJSON(answer)
}
