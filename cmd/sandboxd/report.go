package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/report"
)

func reportCommand() *cobra.Command {
	var by []string
	var asJSON, asHTML bool
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Sum up record files: what was tried, and under which policy",
		Example: `  sandboxd report runs.jsonl
  sandboxd report --by target,decision monday.jsonl tuesday.jsonl
  zcat runs.jsonl.gz | sandboxd report --html - > report.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, files []string) error {
			summary, err := report.Build(files, by)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(summary)
			case asHTML:
				return summary.WriteHTML(os.Stdout)
			}
			return summary.WriteText(os.Stdout)
		},
	}
	cmd.Flags().StringSliceVar(&by, "by", nil, "group by these `keys`: run, tool, binary, target, decision (default all but binary)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&asHTML, "html", false, "print one self-contained page")
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	return cmd
}
