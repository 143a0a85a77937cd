package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/validate"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "policy",
		Short:   "Validate, show and query policies",
		Example: "  sandboxd policy validate agent.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(validateCommand(), showCommand(), checkCommand())
	cmd.AddCommand(diffCommand())
	cmd.AddCommand(testCommand(), learnCommand())
	cmd.AddCommand(presetsCommand(), composeCommand(), schemaCommand())
	return cmd
}

func validateCommand() *cobra.Command {
	var ceilings ceilingFlag
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "validate FILE...",
		Short:   "Report every error and warning in policy files",
		Example: "  sandboxd policy validate agent.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, sources []string) error {
			all := struct {
				Valid bool              `json:"valid"`
				Files []validate.Result `json:"files"`
			}{Valid: true}
			workdir, _ := os.Getwd()
			home, _ := os.UserHomeDir()
			files, err := ceilings.absolute()
			if err != nil {
				return err
			}
			for _, source := range sources {
				v, err := validate.File(source, workdir, home, files...)
				if err != nil {
					return err
				}
				all.Valid = all.Valid && v.Valid
				all.Files = append(all.Files, v)
				if !asJSON {
					printValidation(v)
				}
			}
			if asJSON {
				if err := printJSON(all); err != nil {
					return err
				}
			}
			if !all.Valid {
				return answerNo
			}
			return nil
		},
	}
	ceilings.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func printValidation(v validate.Result) {
	for _, warning := range v.Warnings {
		say("warning: " + warning)
	}
	if v.Valid {
		printf("%s: valid\n", records.Printable(v.File))
	} else {
		complain(policies.Problems(v.Errors))
	}
}

func showCommand() *cobra.Command {
	var f policyFlags
	var origins bool
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the effective policy, after merging and defaults",
		Example: "  sandboxd policy show --policy strict --policy agent.yaml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			sources, err := f.named()
			if err != nil {
				return err
			}
			if f.json {
				policy, err := policies.Load(sources...)
				if err != nil {
					return err
				}
				return printJSON(policy)
			}
			text, err := policies.Show(origins, sources...)
			if err == nil {
				_, err = os.Stdout.Write(text)
			}
			return err
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&origins, "origins", false, "say in comments where each rule came from, as is done for a policy with extends")
	cmd.MarkFlagsMutuallyExclusive("origins", "json")
	return cmd
}
