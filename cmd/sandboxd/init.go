package main

import (
	"bufio"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/setup"
	"github.com/sandboxd/sandboxd/records"
)

type initFlags struct {
	workdir   string
	harnesses []string
	yes, undo bool
}

func initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a policy for this project, and put your coding agents under it",
		Long: "Look at the project and at the harnesses that are installed. Show a policy and the settings that would\n" +
			"change, and write them on a yes. The exit status is 1 on a no.",
		Example: "  sandboxd init\n  sandboxd init --yes --harness claude\n  sandboxd init --undo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "workdir"); err != nil {
				return err
			}
			plan, err := f.plan()
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return f.answerAsJSON(cmd, plan)
			}
			return f.converse(cmd, plan)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.workdir, "workdir", "", "the project's `directory` (default: the top of the repository that you are in, or else the current one)")
	flags.StringSliceVar(&f.harnesses, "harness", nil, "set up this `harness` (claude, codex, gemini or none), and not those that are found; repeatable")
	flags.BoolVarP(&f.yes, "yes", "y", false, "write without asking")
	flags.BoolVar(&f.undo, "undo", false, "take back what init wrote")
	flags.Bool("json", false, "print one JSON object; nothing is written without --yes")
	cmd.MarkFlagsMutuallyExclusive("undo", "harness")
	return cmd
}

func (f *initFlags) plan() (*setup.Plan, error) {
	if f.undo {
		return setup.PlanRemoval(f.workdir)
	}
	return setup.PlanSetup(f.workdir, f.harnesses)
}

func (f *initFlags) answerAsJSON(cmd *cobra.Command, plan *setup.Plan) error {
	answer := struct {
		*setup.Plan
		Applied bool          `json:"applied"`
		Denial  *setup.Denial `json:"denial,omitempty"`
	}{Plan: plan, Applied: f.yes}
	var err error
	if f.yes {
		err = plan.Apply()
	}
	if err == nil && f.yes && !f.undo {
		answer.Denial, err = plan.ShowDenial(cmd.Context())
	}
	if err != nil {
		return err
	}
	return printJSON(answer)
}

func (f *initFlags) converse(cmd *cobra.Command, plan *setup.Plan) error {
	printf("%s", plan.Describe())
	if !plan.IsEmpty() {
		if !f.yes && !agrees("Go ahead?") {
			printf("Nothing was changed.\n")
			return answerNo
		}
		if err := plan.Apply(); err != nil {
			return err
		}
		printf("Done.\n")
	}
	if f.undo {
		return nil
	}
	for _, step := range plan.NextSteps {
		printf("- %s\n", records.Printable(step))
	}
	denial, err := plan.ShowDenial(cmd.Context())
	if err != nil {
		return err
	}
	printf("\nThis is what an agent is told when it reaches outside the project:\n\n$ sandboxd run -- %s\n%s", records.Printable(strings.Join(denial.Argv, " ")), denial.Summary)
	return nil
}

// agrees takes anything but a yes, the end of the input included, for a no.
func agrees(question string) bool {
	const longestAnswer = 4096
	printf("%s [y/N] ", question)
	line, _ := bufio.NewReaderSize(os.Stdin, longestAnswer).ReadSlice('\n')
	word := strings.ToLower(strings.TrimSpace(string(line)))
	return word == "y" || word == "yes"
}
