package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/workbench/setup"
	"github.com/sandboxd/sandboxd/records"
)

func trustCommand() *cobra.Command {
	var workdir string
	var revoke, show bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Accept this project's policy as it is now",
		Long: "Accept the project's " + project.PolicyFile + " as it is now, and print what it allows beyond strict.\n" +
			"\"sandboxd run\" then uses it without flags, until it or a file that it names changes.",
		Example: "  sandboxd trust --show\n  sandboxd trust",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "workdir"); err != nil {
				return err
			}
			answer, err := trust(workdir, revoke, show)
			switch {
			case err != nil:
				return err
			case wantsJSON(cmd):
				return printJSON(answer)
			}
			state := map[bool]string{true: "trusted", false: "not trusted"}[answer.Trusted]
			printf("%s%s is %s.\n", answer.Widens, records.Printable(answer.File), state)
			return nil
		},
	}
	cmd.Flags().StringVar(&workdir, "workdir", "", "a `directory` of the project (default: the current one)")
	cmd.Flags().BoolVar(&show, "show", false, "only print what it allows, and whether it is trusted")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "stop trusting it")
	cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.MarkFlagsMutuallyExclusive("show", "revoke")
	return cmd
}

type trustAnswer struct {
	File    string `json:"file"`
	Trusted bool   `json:"trusted"`
	Widens  string `json:"widens"`
}

func trust(workdir string, revoke, show bool) (trustAnswer, error) {
	answer := trustAnswer{File: project.Find(workdir)}
	if answer.File == "" {
		return answer, fmt.Errorf("no directory from here upwards has %s; make one with: sandboxd init", project.PolicyFile)
	}
	state, err := scratch.State()
	if err != nil {
		return answer, err
	}
	trusted := project.Trust{State: state}
	if revoke {
		return answer, trusted.Revoke(answer.File)
	}
	policy, err := project.Load(answer.File)
	if err != nil {
		return answer, err
	}
	answer.Widens, err = setup.BeyondStrict(policy, filepath.Dir(filepath.Dir(answer.File)))
	if err == nil && !show {
		err = trusted.Accept(policy)
	}
	answer.Trusted = trusted.Check(answer.File) == nil
	return answer, err
}
