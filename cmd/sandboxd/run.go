package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events/recordfile"
	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

type runFlags struct {
	policyFlags
	spec                             launcher.Spec
	script, timeout, memory, records string
	hosts                            []string
	session                          string
	background, tty                  bool
	quiet, reload                    bool
	said                             sync.Map // the warnings already printed
	output                           capture.Output
}

func runCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run [flags] (-- COMMAND [ARG...] | -c STRING)",
		Short: "Run a command in the sandbox",
		Long: "Run a command in the sandbox.\n\nThe exit status is the tool's own, or 128+N for signal N; 124 for a time limit;\n" +
			"125 if sandboxd could not start; 126 if the command was refused; 127 if it was not found.",
		Example: "  sandboxd run --policy agent.yaml --records run.jsonl -- git fetch\n  sandboxd run --json --timeout 30s -c 'make test'\n" +
			"  sandboxd run --session dev --background -- npm run dev",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch script := cmd.Flags().Changed("command"); {
			case script == (len(args) > 0):
				return f.run(cmd, errors.New("give either -- COMMAND [ARG...] or -c STRING"))
			case cmd.Flags().Changed("session") && f.spec.DryRun:
				return f.run(cmd, errors.New("--dry-run cannot be used with --session, whose commands share the real workdir"))
			case cmd.Flags().Changed("session"):
				return f.runInSession(cmd, args)
			case f.background:
				return f.run(cmd, errors.New("--background needs --session NAME, for the command to live in"))
			case f.tty:
				return f.run(cmd, errors.New("--tty needs --session NAME; without one, the command has your own terminal"))
			case script:
				args = []string{"/bin/sh", "-c", f.script}
			}
			f.spec.Argv = args
			return f.run(cmd, nil)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.script, "command", "c", "", "run this `string` with /bin/sh, or in a session with bash")
	flags.StringVar(&f.spec.Dir, "cwd", "", "start in this `directory`, taken from the workdir; grants nothing")
	flags.StringVar(&f.session, "session", "", "run in the lasting sandbox of this `name`, which is started if there is none")
	flags.BoolVar(&f.background, "background", false, "in a session, print the run id and return at once")
	flags.BoolVar(&f.tty, "tty", false, "in a session, give the command a terminal of its own")
	flags.BoolVar(&f.reload, "reload", false, "apply changes to the policy files' network sections while the tool runs")
	return cmd
}

func callCommand() *cobra.Command {
	f := &runFlags{}
	var args string
	cmd := &cobra.Command{
		Use:     "call [flags] TOOL",
		Short:   "Call one of the policy's named tools",
		Long:    "Call one of the policy's named tools, in a sandbox narrowed to what it declares.\n\nThe exit status is as for run: 126 if the call was refused.",
		Example: `  sandboxd call --policy agent.yaml read_note --args '{"name": "todo"}'`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) != 1 {
				return f.run(cmd, errors.New("give one tool's name, and its arguments as --args JSON"))
			}
			f.spec.Call = &launcher.Call{Tool: names[0], Args: []byte(args)}
			return f.run(cmd, nil)
		},
	}
	f.register(cmd)
	cmd.Flags().StringVar(&args, "args", "", "the tool's arguments, as a JSON `object`")
	return cmd
}

// run starts the command, unless there is a mistake in how it was given.
func (f *runFlags) run(cmd *cobra.Command, mistake error) error {
	if err := f.prepare(cmd); mistake != nil || err != nil {
		return f.show(launcher.NotStarted(f.spec, cmp.Or(mistake, err)))
	}
	result, _ := launcher.Run(cmd.Context(), f.spec) // the result holds the error
	if result.Interrupted {
		defer dieOfInterrupt()
	}
	return f.show(result)
}

func (f *runFlags) register(cmd *cobra.Command) {
	// A harness that asked for JSON gets it even if a flag before that one is wrong.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		recoverFlags(cmd)
		return f.show(launcher.NotStarted(f.spec, err))
	})
	f.policyFlags.register(cmd)
	f.ceilings.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.spec.Task, "task", "", "the user's task, as `text` for the classifier and approvers")
	flags.StringVar(&f.spec.Agent, "agent", os.Getenv("SANDBOXD_AGENT"), "the `name` of the agent that asks, for the records; also $SANDBOXD_AGENT")
	flags.StringVar(&f.spec.Workdir, "workdir", "", "the tool's working `directory` (default: the current one)")
	flags.StringVar(&f.timeout, "timeout", "", "override limits.timeout with this `duration`, such as 30s")
	flags.StringVar(&f.memory, "memory", "", "override limits.memory with this `size`, such as 512MiB")
	flags.StringArrayVar(&f.spec.Env, "env", nil, "pass or set one variable, as `KEY[=VALUE]`; repeatable")
	flags.StringArrayVar(&f.hosts, "add-host", nil, "pin a name to an address, as `NAME:IP`; grants nothing; repeatable")
	flags.StringVar(&f.records, "records", "", "append records to this `file` as JSON Lines; /dev/fd/3 works")
	flags.BoolVar(&f.spec.DryRun, "dry-run", false, "run in a copy of the workdir, and keep the changes for diff and apply")
	flags.BoolVar(&f.quiet, "quiet", false, "print no summary of violations")
	flags.StringVar(&f.spec.CgroupParent, "cgroup-parent", "", "a delegated cgroup `directory` to create ours under")
	flags.StringVar(&f.spec.RunID, "run-id", "", "the harness's own `id` for this call")
	flags.BoolVar(&f.spec.NoFallback, "no-fallback", false, "refuse to start if a limit could only be watched")
}

// dieOfInterrupt ends us as the tool ended. A shell takes an exit after Ctrl-C
// to mean that the command dealt with it, and carries on with its loop or script.
func dieOfInterrupt() {
	signal.Reset(unix.SIGINT)
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGINT) // failing that, the status says the same
}

func (f *runFlags) prepare(cmd *cobra.Command) (err error) {
	spec := &f.spec
	spec.Dedicated = true
	f.connectStreams()
	if err := refuseEmptyPaths(cmd); err != nil {
		return err
	}
	if f.records != "" {
		file, err := recordfile.Open(f.records)
		if err != nil {
			return err
		}
		spec.Records = file
	}
	spec.Hosts, err = parseHosts(f.hosts)
	if err != nil {
		return err
	}
	load := func() (*policies.Policy, error) { return f.loadWithLimits(cmd) }
	spec.Policy, err = load()
	if err != nil {
		return err
	}
	if f.reload {
		spec.Reload = load
	}
	return nil
}

func refuseEmptyPaths(cmd *cobra.Command) error {
	return refuseEmpty(cmd, "records", "workdir", "cwd", "cgroup-parent")
}

// connectStreams says where the tool's output goes, and what is said meanwhile.
func (f *runFlags) connectStreams() {
	spec := &f.spec
	spec.Stdin = os.Stdin
	spec.Stdout = os.Stdout
	spec.Stderr = os.Stderr
	if f.talks() {
		spec.OnWarning = func(text string) {
			f.said.Store(text, true)
			say("warning: " + text)
		}
		spec.OnApproval = func(a records.Approval) {
			if a.Outcome == records.Pending {
				say("waiting for approval; to decide from elsewhere: sandboxd approvals show " + a.ID)
			}
		}
	}
	if f.json {
		f.output.Attach(spec)
	}
}

func (f *runFlags) loadWithLimits(cmd *cobra.Command) (*policies.Policy, error) {
	policy, err := f.load()
	if err != nil {
		return nil, err
	}
	limits := &policy.Limits
	if cmd.Flags().Changed("timeout") {
		limits.Timeout, err = policies.ParseDuration(f.timeout)
		if err != nil {
			return nil, fmt.Errorf("--timeout: %w", err)
		}
	}
	if cmd.Flags().Changed("memory") {
		limits.Memory, err = policies.ParseSize(f.memory)
		if err != nil {
			return nil, fmt.Errorf("--memory: %w", err)
		}
	}
	return policy, nil
}

// talks reports whether warnings and the summary go to stderr.
func (f *runFlags) talks() bool { return !f.quiet && !f.json && f.records == "" }

func parseHosts(pins []string) (map[string][]netip.Addr, error) {
	hosts := map[string][]netip.Addr{}
	for _, pin := range pins {
		name, text, _ := strings.Cut(strings.Replace(pin, "=", ":", 1), ":")
		addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
		if err != nil {
			return nil, fmt.Errorf("--add-host %q: want NAME:IP, such as api.test:127.0.0.1", pin)
		}
		hosts[name] = append(hosts[name], addr)
	}
	return hosts, nil
}

// sayWarnings puts those that were not said as they arose on one line.
func (f *runFlags) sayWarnings(warnings []string) {
	var unsaid []string
	for _, warning := range warnings {
		_, said := f.said.LoadOrStore(warning, true)
		if !said {
			unsaid = append(unsaid, warning)
		}
	}
	if len(unsaid) > 0 {
		say("warning: " + strings.Join(unsaid, "; "))
	}
}

func (f *runFlags) show(result *launcher.Result) error {
	if f.json {
		if err := f.output.WriteResult(&stdout, result); err != nil {
			return err
		}
		return exitStatus(result.ExitCode)
	}
	if f.talks() {
		f.sayWarnings(result.Warnings)
		fmt.Fprint(os.Stderr, result.Summary(result.Violations))
		f.summarizeSession(result)
		if f.spec.DryRun {
			summarizeDryRun(result)
		}
	}
	say(result.Error)
	return exitStatus(result.ExitCode)
}
