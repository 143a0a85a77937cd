package main

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events/export"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/harness/server"
)

func serveCommand() *cobra.Command {
	var config server.Config
	var hosts []string
	var records, metrics, collector string
	var ceilings ceilingFlag
	cmd := &cobra.Command{
		Use:   "serve --socket PATH --policies DIR",
		Short: "Run commands for clients, over HTTP on a Unix socket",
		Long:  "Run commands for clients, over HTTP on a Unix socket.\n\nGET /v1/openapi.json describes the routes. SIGTERM lets runs finish; a second one ends them.\nSIGHUP reopens the records file.",
		Example: "  sandboxd serve --socket api.sock --policies policies --root projects\n" +
			`  curl --unix-socket api.sock localhost/v1/runs -d '{"policy": "agent", "argv": ["make", "test"]}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := refuseEmpty(cmd, "records", "cgroup-parent"); err != nil {
				return err
			}
			config.Hosts, err = parseHosts(hosts)
			if err != nil {
				return err
			}
			config.Ceilings, err = ceilings.absolute()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("metrics") {
				config.Metrics, err = netip.ParseAddrPort(metrics)
				if err != nil {
					return fmt.Errorf("--metrics %.80q: want an address and a port, such as 127.0.0.1:9464", metrics)
				}
			}
			if cmd.Flags().Changed("otlp") {
				config.Collector, err = export.NewSender(collector, os.Getenv("OTEL_EXPORTER_OTLP_HEADERS"), func(text string) { say("warning: " + text) })
				if err != nil {
					return err
				}
				defer config.Collector.Close()
			}
			if records != "" {
				config.Records, err = recordfile.Open(records)
				if err != nil {
					return err
				}
			}
			signals := make(chan os.Signal, 2)
			signal.Notify(signals, unix.SIGTERM, unix.SIGINT)
			reopenOnHangup(config.Records)
			if config.Private {
				given, err := (&policyFlags{sources: config.Default}).given()
				if err != nil {
					return err
				}
				config.Default = append([]string{}, given...)
				go endWithInput(signals)
			}
			s, err := server.Listen(config)
			if err != nil {
				return err
			}
			say("listening on " + config.Socket)
			if s.Warning != "" {
				say("warning: " + s.Warning)
			}
			return s.Serve(signals)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Socket, "socket", "", "listen on this `path`")
	flags.StringVar(&config.Policies, "policies", "", "the `directory` of the policies that clients can name")
	flags.StringArrayVar(&config.Default, "policy", nil, "a `file` or preset of the policy that clients call \"default\"; repeatable")
	flags.BoolVar(&config.Private, "private", false, "serve one program: end when stdin does, and offer what \"sandboxd run\" would use as \"default\"")
	flags.StringArrayVar(&config.Roots, "root", nil, "a `directory` under which workdirs may lie; repeatable (default: the current one)")
	ceilings.register(cmd)
	flags.StringVar(&metrics, "metrics", "", "serve /metrics, and nothing else, at this `ADDRESS:PORT` too")
	flags.StringVar(&collector, "otlp", "", "send records and spans to the OTLP/HTTP collector at this `URL`, such as http://127.0.0.1:4318")
	flags.IntVar(&config.MaxRuns, "max-runs", 64, "how many runs go at once")
	flags.IntVar(&config.MaxQueue, "max-queue", 256, "how many more may wait")
	flags.IntVar(&config.MaxSessions, "max-sessions", 256, "how many sessions may be open")
	flags.DurationVar(&config.Drain, "drain", 30*time.Second, "how long runs get to finish after SIGTERM")
	flags.StringVar(&records, "records", "", "append every run's records to this `file` as JSON Lines")
	flags.StringArrayVar(&hosts, "add-host", nil, "pin a name to an address, as `NAME:IP`; grants nothing; repeatable")
	flags.StringVar(&config.CgroupParent, "cgroup-parent", "", "a delegated cgroup `directory` to create each run's under")
	flags.BoolVar(&config.NoFallback, "no-fallback", false, "refuse a run if a limit could only be watched")
	return cmd
}

// reopenOnHangup keeps the signal that log rotation sends from ending us, with
// a records file or without.
func reopenOnHangup(records *recordfile.File) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, unix.SIGHUP)
	if records == nil {
		return
	}
	go func() {
		for range hangups {
			if err := records.Reopen(); err != nil {
				say("warning: " + err.Error())
			}
		}
	}()
}

// endWithInput stops the server at once when whoever holds our stdin closes it, or dies.
func endWithInput(signals chan<- os.Signal) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	signals <- unix.SIGTERM
	signals <- unix.SIGTERM
}
