package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events/export"
	"github.com/sandboxd/sandboxd/records"
)

// exporter writes the records of one file after another.
type exporter struct {
	convert func(export.Event) any // nil leaves the event out
	follow  bool
	runs    export.Runs
}

func exportCommand() *cobra.Command {
	var e exporter
	var format string
	cmd := &cobra.Command{
		Use:     "export --format FORMAT FILE...",
		Short:   "Turn record files into OCSF events, or OTLP logs or spans, as JSON Lines",
		Example: "  sandboxd export --format ocsf runs.jsonl\n  sandboxd export --format otlp --follow runs.jsonl",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			e.convert = map[string]func(export.Event) any{
				"ocsf":        export.Event.OCSF,
				"otlp":        func(event export.Event) any { return export.Logs(event) },
				"otlp-traces": func(event export.Event) any { return export.Spans(event) },
			}[strings.ToLower(format)]
			switch {
			case e.convert == nil:
				return errors.New("give --format ocsf, otlp or otlp-traces")
			case e.follow && len(files) > 1:
				return errors.New("--follow takes one file")
			}
			for _, file := range files {
				if err := e.file(cmd.Context(), file); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&format, "format", "", "the `format`: ocsf, otlp (logs) or otlp-traces")
	cmd.Flags().BoolVarP(&e.follow, "follow", "f", false, "go on as the file grows or is rotated, until a signal")
	return cmd
}

func (e *exporter) file(ctx context.Context, name string) (err error) {
	var in io.ReadCloser = os.Stdin
	switch {
	case name == "-":
	case e.follow:
		untilSignal, stop := signal.NotifyContext(ctx, unix.SIGINT, unix.SIGTERM)
		defer stop()
		in, err = export.Follow(untilSignal, name)
	default:
		in, err = os.Open(name)
	}
	if err != nil {
		return err
	}
	defer in.Close()
	return e.write(name, in)
}

func (e *exporter) write(name string, in io.Reader) error {
	const mostWarnings = 10
	var read, skipped int
	for record, err := range records.Read(in) {
		if _, isLine := errors.AsType[*records.LineError](err); isLine {
			skipped++
			if skipped <= mostWarnings {
				say(fmt.Sprintf("warning: %s: skipped %v", name, err))
			}
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		read++
		if converted := e.convert(e.runs.Place(record)); converted != nil {
			if err := printJSON(converted); err != nil {
				return err
			}
		}
	}
	switch {
	case read == 0 && skipped > 0:
		return fmt.Errorf("%s has no records", name)
	case skipped > mostWarnings:
		say(fmt.Sprintf("warning: %s: skipped %d lines in all", name, skipped))
	}
	return nil
}
