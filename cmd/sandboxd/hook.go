package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/harness/hook"
)

func hookCommand() *cobra.Command {
	var config hook.Config
	var settings bool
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
		Short: "Sandbox a harness's shell calls, as its hook",
		Long: "Answer a harness's hook event on stdin: rewrite a shell call to run in the sandbox, or\n" +
			"report what was blocked. Any error exits 2, which blocks the call.\n\n" +
			"With prefix, --settings prints a script that runs its one argument in the sandbox.",
		Example: "  sandboxd hook claude --settings --policy /etc/sandboxd/agent.yaml --workdir ~/project\n" +
			"  sandboxd hook prefix --settings --workdir ~/project >~/bin/sandboxed",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return block(cmd, errors.New("name one harness: claude, codex, gemini or prefix"))
			}
			if err := refuseEmpty(cmd, "workdir"); err != nil {
				return block(cmd, err)
			}
			config.Harness = args[0]
			if settings {
				return block(cmd, hook.Settings(config, os.Stdout))
			}
			return block(cmd, hook.Answer(config, os.Stdin, os.Stdout))
		},
	}
	cmd.SetFlagErrorFunc(block)
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Policies, "policy", nil, "a policy `file`, by its absolute path, or a preset's name; repeatable (default strict)")
	flags.StringVar(&config.Workdir, "workdir", "", "the project's `directory`, by its absolute path (default with --settings: the current one)")
	flags.BoolVar(&settings, "settings", false, "print the settings to install")
	return cmd
}
