package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/doctor"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

func doctorCommand() *cobra.Command {
	var spec launcher.Spec
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Show what this host gives, and how to improve it; exits 1 if no sandbox can start",
		Example: "  sandboxd doctor --workdir ~/project",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := refuseEmpty(cmd, "workdir", "cgroup-parent"); err != nil {
				return err
			}
			findings := doctor.Diagnose(cmd.Context(), spec)
			ready := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Failed })
			if asJSON {
				err = printJSON(struct {
					Ready    bool             `json:"ready"`
					Findings []doctor.Finding `json:"findings"`
				}{ready, findings})
			} else {
				printFindings(findings)
			}
			if err == nil && !ready {
				return answerNo
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().StringVar(&spec.Workdir, "workdir", "", "the `directory` to try (default: the current one)")
	cmd.Flags().StringVar(&spec.CgroupParent, "cgroup-parent", "", "a delegated cgroup `directory` to try")
	return cmd
}

func printFindings(findings []doctor.Finding) {
	for _, f := range findings {
		printf("%-10s %-8s %s\n", f.Name, f.Status, records.Printable(f.Detail))
		if f.Advice != "" {
			printf("%20s%s\n", "", records.Printable(f.Advice))
		}
	}
}
