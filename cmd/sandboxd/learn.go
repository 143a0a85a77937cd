package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/workbench/learn"
	"github.com/sandboxd/sandboxd/launcher"
)

type learnFlags struct {
	checkerFlags
	records, env, hosts []string
	runs                int
}

func learnCommand() *cobra.Command {
	var f learnFlags
	cmd := &cobra.Command{
		Use:   "learn [flags] (--records FILE... | -- COMMAND [ARG...])",
		Short: "Propose a policy from what was blocked",
		Long: "Print the additions to --policy that would allow what was blocked. Anything sensitive\nbecomes a comment, not a grant.\n\n" +
			"A COMMAND RUNS SEVERAL TIMES, always in the sandbox, each time with what the runs before\n" +
			"were refused. Give only one that you trust and that is safe to repeat. Its output goes to\nstderr, and it has no input.\n\n" +
			"The exit status is 1 if something was withheld or may be missing, and 125 on an error.",
		Example: "  sandboxd policy learn -- make test > agent.yaml\n" +
			"  sandboxd policy learn --policy agent.yaml --records run.jsonl > more.yaml",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			proposal, err := f.learn(cmd, argv)
			switch {
			case err != nil:
			case f.json:
				err = printJSON(proposal)
			default:
				_, err = io.WriteString(os.Stdout, proposal.Policy)
				if !proposal.Complete {
					say("the proposal is not complete; the comments at its end say why")
				}
			}
			if err == nil && !proposal.Complete {
				return answerNo
			}
			return err
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&f.records, "records", nil, "learn from this `file` of records; repeatable")
	flags.IntVar(&f.runs, "max-runs", learn.DefaultRuns, "run the command at most this `number` of times")
	flags.StringArrayVar(&f.env, "env", nil, "pass or set one variable for the command, as `KEY[=VALUE]`; repeatable")
	flags.StringArrayVar(&f.hosts, "add-host", nil, "pin a name to an address for the command, as `NAME:IP`; repeatable")
	return cmd
}

func (f *learnFlags) learn(cmd *cobra.Command, argv []string) (*learn.Proposal, error) {
	if (len(f.records) > 0) == (len(argv) > 0) {
		return nil, errors.New("give either --records FILE, once for each file, or -- COMMAND [ARG...]")
	}
	hosts, err := parseHosts(f.hosts)
	sources, errSources := f.named()
	if err := errors.Join(err, errSources, refuseEmpty(cmd, "workdir")); err != nil {
		return nil, err
	}
	learner, err := learn.New(sources, f.workdir, f.task)
	if err != nil {
		return nil, err
	}
	if len(f.records) > 0 {
		return learner.FromRecords(f.records)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	// A pipe, since the command is not the terminal's foreground job.
	output := struct{ io.Writer }{os.Stderr}
	spec := launcher.Spec{Argv: argv, Workdir: f.workdir, Task: f.task, Env: f.env, Hosts: hosts, Stdout: output, Stderr: output}
	return learner.Watch(ctx, spec, f.runs, func(run int) { say(fmt.Sprintf("run %d of at most %d", run, f.runs)) })
}
