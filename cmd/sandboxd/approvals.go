package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func approvalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approvals",
		Short:   "See and decide the actions that wait for a person",
		Example: "  sandboxd approvals list\n  sandboxd approvals approve k3v7q2xw4m",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().Bool("json", false, "print one JSON object")
	var remember string
	approve := approvalCommand("approve", "Allow an action once, or for a time", func(e *approvals.Entry) (err error) {
		var period time.Duration
		if remember != "" {
			period, err = policies.ParseDuration(remember)
			if err != nil {
				return fmt.Errorf("--remember: %w", err)
			}
		}
		return e.Approve(period)
	})
	approve.Flags().StringVar(&remember, "remember", "", "allow this exact action again, under this policy, for a `duration` such as 8h")
	cmd.AddCommand(listApprovalsCommand(), approve,
		approvalCommand("show", "Show exactly what is asked", func(*approvals.Entry) error { return nil }),
		approvalCommand("deny", "Refuse an action", (*approvals.Entry).Deny),
		approvalCommand("revoke", "End a remembered approval, or one not yet used", (*approvals.Entry).Deny))
	return cmd
}

func approvalCommand(name, short string, act func(*approvals.Entry) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short, Example: "  sandboxd approvals " + name + " k3v7q2xw4m", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			state, err := scratch.State()
			if err != nil {
				return err
			}
			entry, err := approvals.Find(state, args[0])
			if err == nil {
				err = act(entry)
			}
			switch {
			case errors.Is(err, approvals.ErrUnknown) || errors.As(err, new(approvals.Refusal)):
				answerError(cmd, err)
				return answerNo
			case err != nil:
				return err
			case wantsJSON(cmd):
				return printJSON(entry)
			}
			printf("%s%-9s %s\n", entry.Show(), "State", entry.State)
			return nil
		},
	}
}

func listApprovalsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the pending and remembered approvals that you can see", Example: "  sandboxd approvals list --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := scratch.State()
			if err != nil {
				return err
			}
			entries := approvals.List(state)
			if wantsJSON(cmd) {
				return printJSON(map[string][]*approvals.Entry{"approvals": entries})
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ID\tSTATE\tUSER\tAGENT\tACTION")
			for _, e := range entries {
				fmt.Fprintf(table, "%s\t%s\t%s\t%.30s\t%.100s\n", records.Printable(e.ID), e.State, e.User, records.Printable(e.Agent), records.Printable(e.Summary))
			}
			return table.Flush()
		},
	}
}
