package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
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
	approval := approvals.Decision{Decision: "approve"}
	approve := approvalCommand("approve", "Allow an action once, for the session or for good", func(e *approvals.Entry) error { return approval.Apply(e) })
	approve.Flags().StringVar(&approval.For, "for", "", "the `scope`: once (the default), session, a part of the session such as 1h, or good, which adds it to the policy's file")
	approve.Flags().StringVar(&approval.Remember, "remember", "", "allow this exact action again, under this policy, for a `duration` such as 8h")
	var reason string
	refuse := func(e *approvals.Entry) error { return e.Deny(reason) }
	deny := approvalCommand("deny", "Refuse an action", refuse)
	deny.Flags().StringVar(&reason, "reason", "", "tell the agent why, in this `text`")
	cmd.AddCommand(listApprovalsCommand(), approve, deny,
		approvalCommand("show", "Show exactly what is asked", func(*approvals.Entry) error { return nil }),
		approvalCommand("revoke", "End a lasting approval or a grant, or one not yet used", refuse))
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
		Use: "list", Short: "List the pending, remembered and granted approvals that you can see", Example: "  sandboxd approvals list --json", Args: cobra.NoArgs,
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
