package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/harness/mcp"
	"github.com/sandboxd/sandboxd/launcher"
)

func mcpCommand() *cobra.Command {
	f := &runFlags{}
	var name string
	cmd := &cobra.Command{
		Use:   "mcp [flags] [-- SERVER [ARG...]]",
		Short: "Offer the policy's tools over MCP, or confine another MCP server",
		Long: "Speak the Model Context Protocol on stdin and stdout.\n\nAlone, offer the policy's named tools and file tools, and a shell whose sandbox lasts.\n" +
			"With a SERVER, run it in a sandbox and judge each call of its tools.",
		Example:               "  sandboxd mcp --policy agent.yaml\n  sandboxd mcp --policy agent.yaml --name files -- mcp-server-filesystem .",
		DisableFlagsInUseLine: true,
		Args:                  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, server []string) error {
			if err := f.prepareMCP(cmd, server); err != nil {
				return err
			}
			stdio := mcp.Stdio{In: os.Stdin, Out: os.Stdout, Log: say}
			if len(server) == 0 {
				return mcp.Serve(cmd.Context(), f.spec, stdio)
			}
			f.spec.Argv = server
			return f.show(mcp.Proxy(cmd.Context(), f.spec, name, stdio))
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&name, "name", "", "the server's `name` in rules and records (default: its program's)")
	flags.Lookup("json").Hidden = true
	cmd.AddCommand(&cobra.Command{
		Use: mcp.HelperCommand, Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := mcp.Helper(args, os.Stdin, os.Stdout); err != nil {
				complain(err)
				return answerNo
			}
			return nil
		},
	})
	return cmd
}

// prepareMCP refuses the flags that would put anything else on stdout.
func (f *runFlags) prepareMCP(cmd *cobra.Command, server []string) error {
	switch {
	case f.json:
		complain(errors.New("mcp takes no --json, as stdout carries the protocol; use --records FILE"))
		return exitStatus(launcher.ExitCannotStart)
	case cmd.Flags().Changed("name") && len(server) == 0:
		return errors.New("--name needs -- SERVER [ARG...]")
	}
	if err := f.prepare(cmd); err != nil {
		return err
	}
	if records, ok := f.spec.Records.(*recordfile.File); ok && records.Is(os.Stdout) {
		return errors.New("--records cannot be stdout, which carries the protocol")
	}
	return nil
}
