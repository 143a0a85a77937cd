package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// withSubcommands returns cmd and every command beneath it that help lists.
func withSubcommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			all = append(all, withSubcommands(child)...)
		}
	}
	return all
}

// exampleArguments returns what one line of an example passes to sandboxd, up
// to a pipe or a redirection.
func exampleArguments(line string) []string {
	_, arguments, _ := strings.Cut(line, "sandboxd ")
	if end := strings.IndexAny(arguments, "|>)"); end >= 0 {
		arguments = arguments[:end]
	}
	return strings.Fields(arguments)
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, cmd := range withSubcommands(rootCommand(nil)) {
		if !strings.Contains(cmd.Example, "sandboxd ") {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			if !strings.Contains(line, "sandboxd ") {
				continue // such as a client of the server
			}
			root := rootCommand(nil) // parsing sets flags, so each line gets its own
			shown, arguments, err := root.Find(exampleArguments(line))
			if err == nil {
				err = shown.ParseFlags(arguments)
			}
			if err != nil {
				t.Errorf("%s: example %q: %v", cmd.CommandPath(), line, err)
				continue
			}
			isShown := func(c *cobra.Command) bool { return c.CommandPath() == shown.CommandPath() }
			if !slices.ContainsFunc(withSubcommands(cmd), isShown) {
				t.Errorf("%s: example %q is of another command", cmd.CommandPath(), line)
			}
		}
	}
}
