package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/report"
)

func reportCommand() *cobra.Command {
	var by []string
	var since string
	var asJSON, asHTML bool
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Sum up record files: what was done and refused, and under which policy",
		Example: `  sandboxd report runs.jsonl
  sandboxd report --by target,decision monday.jsonl tuesday.jsonl
  sandboxd report --since 7d --by agent runs.jsonl
  zcat runs.jsonl.gz | sandboxd report --html - > report.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) (err error) {
			var from time.Time
			if cmd.Flags().Changed("since") {
				from, err = report.ParseSince(since, time.Now())
			}
			if err != nil {
				return err
			}
			summary, err := report.Build(files, by, from)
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
	cmd.Flags().StringSliceVar(&by, "by", nil, "group by these `keys`: run, agent, tool, binary, target, decision (default all but agent and binary)")
	cmd.Flags().StringVar(&since, "since", "", "leave out records before this `time`: 90m, 7d, 2026-01-31 or 2026-01-31T09:00")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&asHTML, "html", false, "print one self-contained page")
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	return cmd
}
