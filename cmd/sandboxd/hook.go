package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/harness/hook"
)

func hookCommand() *cobra.Command {
	var config hook.Config
	var settings, managed bool
	// Every failure has the one status at which a harness stops the call.
	block := func(_ *cobra.Command, err error) error {
		if err == nil {
			return nil
		}
		complain(err)
		return exitStatus(hook.ExitBlock)
	}
	cmd := &cobra.Command{
		Use:   "hook (claude | codex | gemini | prefix) [flags]",
		Short: "Sandbox a harness's tool calls, as its hook",
		Long: "Answer a harness's hook event on stdin: rewrite a command to run in the sandbox, judge a\n" +
			"file, search or fetch tool, or report what was blocked. Any error exits 2, which blocks the call.\n\n" +
			"With prefix, --settings prints a script that runs its one argument in the sandbox.",
		Example: "  sandboxd hook claude --settings --policy /etc/sandboxd/agent.yaml --workdir ~/project\n" +
			"  sandboxd hook prefix --settings --workdir ~/project >~/bin/sandboxed",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return block(cmd, errors.New("name one harness: claude, codex, gemini or prefix"))
			}
			if err := refuseEmpty(cmd, "workdir", "records"); err != nil {
				return block(cmd, err)
			}
			config.Harness = args[0]
			if managed && !settings {
				return block(cmd, errors.New("--managed goes with --settings"))
			}
			if settings {
				return block(cmd, hook.Settings(config, managed, os.Stdout))
			}
			return block(cmd, hook.Answer(config, os.Stdin, os.Stdout))
		},
	}
	cmd.SetFlagErrorFunc(block)
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Policies, "policy", nil, "a policy `file`, by its absolute path, or a preset's name; repeatable (default strict)")
	flags.StringVar(&config.Workdir, "workdir", "", "the project's `directory`, by its absolute path (default with --settings: the current one)")
	flags.StringVar(&config.Records, "records", "", "append the records of commands and of refused calls to this `file`, by its absolute path")
	flags.StringArrayVar(&config.Trusted, "trust-tool", nil, "do not judge the tools, such as an MCP server's, that this `pattern` names; repeatable")
	flags.BoolVar(&managed, "managed", false, "with --settings, print them for the harness's file in /etc, which no checkout overrides")
	flags.BoolVar(&settings, "settings", false, "print the settings to install")
	cmd.AddCommand(hookRunCommand())
	return cmd
}

func hookRunCommand() *cobra.Command {
	var config hook.Config
	var call hook.Call
	cmd := &cobra.Command{
		Use:     "run --session NAME [flags] -- STRING",
		Short:   "Run a command as the hook rewrote it; only the hook writes this",
		Example: "  sandboxd hook run --session claude-1 --workdir ~/project -- 'make test'",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			call.Command = args[0]
			status, err := hook.Run(config, call)
			if err != nil {
				return err
			}
			return exitStatus(status)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Policies, "policy", nil, "a policy `file` or a preset's name; repeatable (default strict)")
	flags.StringVar(&config.Workdir, "workdir", "", "the project's `directory`")
	flags.StringVar(&config.Records, "records", "", "append records to this `file`")
	flags.StringVar(&call.Session, "session", "", "the session's `name`")
	flags.StringVar(&call.Report, "report", "", "say what was blocked in this `file`, if it exists, and not on stderr")
	flags.BoolVar(&call.TellsDir, "tell-dir", false, "write the directory that the command ends in beside the report")
	return cmd
}
