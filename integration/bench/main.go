// Bench measures sandboxd beside its peers and beside no sandbox at all, and
// prints a Markdown table. scripts/bench installs what it needs and runs it.
//
// A command that fails, or a workload with violations, is an error, because
// its time would mean nothing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type group struct {
	name    string
	measure func(*bench) error
}

var groups = []group{
	{"start", measureStart},
	{"serve", measureServe},
	{"session", measureSession},
	{"lasting", measureLasting},
	{"stream", measureStream},
	{"build", measureBuild},
	{"npm", measureNPM},
	{"files", measureFiles},
	{"search", measureSearch},
	{"network", measureNetwork},
	{"memory", measureMemory},
	{"scale", measureScale},
	{"eintr", measureEINTR},
	{"protect", measureProtect},
	{"undo", measureUndo},
	{"runaway", measureRunaways},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) > 1 && os.Args[1] == clientCommand {
		return runClient(os.Args[2:])
	}
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	var o options
	flag.StringVar(&o.sandboxd, "sandboxd", "bin/sandboxd", "the binary to measure")
	flag.StringVar(&o.srt, "srt", "srt", "the command of @anthropic-ai/sandbox-runtime")
	flag.BoolVar(&o.quick, "quick", false, "fewer rounds, for a rough figure")
	rows := flag.String("rows", strings.Join(names, ","), "the groups of rows to measure")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	chosen := strings.Split(*rows, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("no group %q; there are %s", name, strings.Join(names, ", "))
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.root)
	printHeading(o.quick)
	// One broken group should not cost the figures of the others.
	var failures []error
	for _, g := range groups {
		if !slices.Contains(chosen, g.name) || ctx.Err() != nil {
			continue
		}
		if err := errors.Join(g.measure(b), b.takeSetupError()); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", g.name, err))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}
