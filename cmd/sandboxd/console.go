package main

import (
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/workbench/console"
)

func consoleCommand() *cobra.Command {
	var config console.Config
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Review runs, answer approvals and edit policies in a browser",
		Long: "Serve a page on which to review runs, answer approvals and edit policies, and print its link.\n\n" +
			"The link holds a secret: whoever has it on this machine can change your policies. A second link, on stderr, is read-only.",
		Example: "  sandboxd console\n  sandboxd console --policies policies --records /var/log/sandboxd.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "policies", "workdir"); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGTERM, unix.SIGINT)
			defer stop()
			c, err := console.Listen(config)
			if err != nil {
				return err
			}
			if err := printLinks(cmd, c); err != nil {
				return err
			}
			return c.Serve(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:0", "a loopback `address` and port; port 0 takes a free one")
	flags.StringVar(&config.Policies, "policies", "", "a `directory` of policies to edit, besides those that your runs had")
	flags.StringArrayVar(&config.Records, "records", nil, "a `file` of records to show beside your own runs; repeatable")
	flags.StringVar(&config.Workdir, "workdir", "", "the `directory` whose guardrails are shown first, and for which policies are tested (default: the current one)")
	flags.Bool("json", false, "print both links as one JSON object")
	return cmd
}

func printLinks(cmd *cobra.Command, c *console.Console) error {
	if wantsJSON(cmd) {
		return printJSON(map[string]string{"url": c.URL(), "read_only_url": c.ReadOnlyURL()})
	}
	printf("%s\n", c.URL())
	say("read-only link: " + c.ReadOnlyURL())
	return stdout.err
}
