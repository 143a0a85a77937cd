package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

func grantCommand() *cobra.Command {
	var sources []string
	var duration string
	cmd := &cobra.Command{
		Use:   "grant NAME --policy FRAGMENT",
		Short: "Add paths and hosts to a running session",
		Long: "Add a file's or a preset's paths and hosts to a session, for the commands that are running too.\n" +
			"\"sandboxd approvals list\" shows the grant, and \"sandboxd approvals revoke\" ends it.",
		Example: "  sandboxd session grant dev --policy docs-site.yaml --for 1h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			granted, err := grant(args[0], sources, duration)
			switch {
			case err != nil:
				return noIfUnknown(cmd, err)
			case wantsJSON(cmd):
				return printJSON(granted)
			}
			printGranted(granted)
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&sources, "policy", nil, "the policy `file` or preset to add")
	cmd.Flags().StringVar(&duration, "for", "", "end the grant after this `duration` (default: with the session)")
	return cmd
}

func grant(name string, sources []string, duration string) (*launcher.Granted, error) {
	if len(sources) != 1 || sources[0] == "" {
		return nil, errors.New("give one --policy, with what to add")
	}
	source, err := policies.ReadSource(sources[0])
	if err != nil {
		return nil, err
	}
	var period time.Duration
	if duration != "" && duration != "session" {
		period, err = policies.ParseDuration(duration)
		if err != nil {
			return nil, fmt.Errorf("--for: %w", err)
		}
	}
	return session.Grant(name, source, period)
}

func printGranted(g *launcher.Granted) {
	if g.ID == "" {
		printf("The session is allowed all of that already.\n")
		return
	}
	end := "the session ends"
	if !g.Until.IsZero() {
		end = g.Until.Local().Format(time.DateTime)
	}
	printf("Granted until %s:\n%sTo take this back: sandboxd approvals revoke %s\n", end, g.Widens, g.ID)
}
