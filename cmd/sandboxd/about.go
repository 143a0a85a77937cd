package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/base/version"
)

// addAbout gives root its --version, and gives the commands that cobra adds
// their examples. A call of one of our own commands needs neither, and should
// not pay for them.
func addAbout(root *cobra.Command, args []string) {
	if len(args) > 0 && !asksAbout(args[0]) {
		return
	}
	root.Version = version.String()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "sandboxd help policy diff",
		"completion":            "source <(sandboxd completion bash)",
		"completion bash":       "source <(sandboxd completion bash)",
		"completion zsh":        "source <(sandboxd completion zsh)",
		"completion fish":       "sandboxd completion fish | source",
		"completion powershell": "sandboxd completion powershell | Out-String | Invoke-Expression",
	} {
		if cmd, rest, err := root.Find(strings.Fields(path)); err == nil && len(rest) == 0 {
			cmd.Example = "  " + example
		}
	}
}

func asksAbout(arg string) bool {
	switch arg {
	case "help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd:
		return true
	}
	return strings.HasPrefix(arg, "-")
}
