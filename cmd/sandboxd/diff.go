package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
)

func diffCommand() *cobra.Command {
	var asJSON bool
	var workdir string
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare what two policies allow; exits 1 when NEW allows more",
		Example: "  sandboxd policy diff strict agent.yaml\n" +
			"  sandboxd policy diff <(git show main:agent.yaml) agent.yaml",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, sources []string) error {
			if err := refuseEmpty(cmd, "workdir"); err != nil {
				return err
			}
			result, err := policydiff.Compare(sources[0], sources[1], workdir)
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(result)
			default:
				err = result.WriteText(os.Stdout)
			}
			if err == nil && result.Widens {
				return answerNo
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().StringVar(&workdir, "workdir", "", "compare for runs in this `directory` only (default: the current one, and one that neither policy names)")
	return cmd
}
