//go:build manpages

package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// With this tag the program only writes its man pages, to the directory that
// its argument names. The generator stays out of the real binary, where every
// launch would pay to initialise it.
func init() {
	if len(os.Args) != 2 {
		say("usage: go run -tags manpages ./cmd/sandboxd DIR")
		os.Exit(2)
	}
	root := rootCommand(nil)
	root.InitDefaultVersionFlag()
	prepareForMan(root)
	header := &doc.GenManHeader{Source: "sandboxd " + root.Version, Manual: "sandboxd manual"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		complain(err)
		os.Exit(1)
	}
	os.Exit(0)
}

// prepareForMan turns help text into the Markdown that the generator reads.
func prepareForMan(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	cmd.Use = escapeMarkdown(cmd.Use)
	cmd.Short = escapeMarkdown(cmd.Short)
	cmd.Long = escapeMarkdown(cmd.Long)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = escapeMarkdown(flag.Usage) })
	for _, child := range cmd.Commands() {
		prepareForMan(child)
	}
}

// escapeMarkdown keeps what looks like a link, a tag or emphasis from being
// dropped. An indented line is code, which is printed as it is.
func escapeMarkdown(text string) string {
	escaper := strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`, "(", `\(`)
	var escaped strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "\t") && !strings.HasPrefix(line, "    ") {
			line = escaper.Replace(line)
		}
		escaped.WriteString(line)
	}
	return escaped.String()
}
