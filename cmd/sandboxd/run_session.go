package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/harness/session"
	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const lostWarning = "the session's state was lost, as its supervisor was killed or the machine restarted; " +
	"this call started it afresh, with its own policy and workdir, and without the old one's processes, private files, directory or variables"

func (f *runFlags) runInSession(cmd *cobra.Command, argv []string) error {
	outcome, err := f.callSession(cmd, argv)
	var lost []string
	switch {
	case outcome.WasLost && f.json:
		lost = []string{lostWarning}
	case outcome.WasLost:
		say("warning: " + lostWarning) // even under --quiet, as nothing else tells of it
	}
	if background := outcome.Background; background != nil {
		background.Warnings = append(background.Warnings, lost...)
		return f.showBackground(background)
	}
	return f.showFromSession(outcome.Result, err, lost...)
}

func (f *runFlags) callSession(cmd *cobra.Command, argv []string) (session.Outcome, error) {
	settings, err := f.sessionSettings(cmd)
	if err != nil {
		return session.Outcome{}, err
	}
	command := session.Command{
		Streams:    f.sessionStreams(),
		Argv:       argv,
		Dir:        f.spec.Dir,
		Env:        f.spec.Env,
		Task:       f.spec.Task,
		Agent:      f.spec.Agent,
		RunID:      f.spec.RunID,
		Records:    f.records,
		Background: f.background,
		Terminal:   f.tty,
	}
	command.DefaultOutputLimit = f.spec.DefaultOutputLimit
	if len(argv) == 0 {
		command.Script = cmp.Or(f.script, ":")
	}
	if cmd.Flags().Changed("timeout") {
		command.Timeout, err = policies.ParseDuration(f.timeout)
		if err != nil {
			return session.Outcome{}, fmt.Errorf("--timeout: %w", err)
		}
	}
	return session.Run(f.session, settings, command)
}

func (f *runFlags) sessionSettings(cmd *cobra.Command) (settings session.Settings, err error) {
	settings = session.Settings{Workdir: f.spec.Workdir, CgroupParent: f.spec.CgroupParent, NoFallback: f.spec.NoFallback, Reload: f.reload}
	if err := refuseEmptyPaths(cmd); err != nil {
		return settings, err
	}
	if cmd.Flags().Changed("memory") {
		settings.Memory, err = policies.ParseSize(f.memory)
		if err != nil {
			return settings, fmt.Errorf("--memory: %w", err)
		}
	}
	settings.Hosts, err = parseHosts(f.hosts)
	if err != nil {
		return settings, err
	}
	settings.Ceilings, err = f.ceilings.absolute()
	if err != nil {
		return settings, err
	}
	settings.Policies, err = f.sessionSources()
	return settings, err
}

func (f *runFlags) sessionSources() ([]string, error) {
	given, err := f.given()
	if err != nil {
		return nil, err
	}
	usesProject := slices.Contains(given, project.Source) || len(given) == 0 && project.Find(f.spec.Workdir) != ""
	if !usesProject {
		return given, nil
	}
	// A call that names no policy joins under the session's own.
	if info, err := session.Show(f.session); len(given) == 0 && err == nil && info.State == session.Running {
		return nil, nil
	}
	if f.reload {
		return nil, errors.New("a session would reload the project's policy without asking you to trust it again; name the file with --policy")
	}
	return f.named()
}

func (f *runFlags) sessionStreams() session.Streams {
	f.connectStreams()
	return session.Streams{
		Stdin:      os.Stdin,
		Stdout:     f.spec.Stdout,
		Stderr:     f.spec.Stderr,
		OnWarning:  f.spec.OnWarning,
		OnApproval: f.spec.OnApproval,
	}
}

func (f *runFlags) showBackground(background *session.Background) error {
	if f.json {
		return printJSON(background)
	}
	if f.talks() {
		f.sayWarnings(background.Warnings)
	}
	printf("%s\n", background.RunID)
	return nil
}

// showFromSession shows a command's result, or why the call has none.
func (f *runFlags) showFromSession(result *launcher.Result, err error, warnings ...string) error {
	if detached, isDetached := errors.AsType[session.DetachedError](err); isDetached {
		return f.showDetached(detached)
	}
	if err != nil {
		result = launcher.NotStarted(f.spec, err)
	}
	result.Warnings = append(result.Warnings, warnings...)
	if result.Interrupted {
		defer dieOfInterrupt()
	}
	return f.show(result)
}

func (f *runFlags) showDetached(detached session.DetachedError) error {
	status := exitStatus(0)
	if detached.Signal != 0 {
		status = exitStatus(128 + detached.Signal)
	}
	switch {
	case f.json:
		return cmp.Or(printJSON(map[string]any{"run_id": detached.RunID, "session": f.session, "detached": true}), error(status))
	case detached.RunID != "":
		say(fmt.Sprintf("detached; to return: sandboxd session attach %s %s", f.session, detached.RunID))
	}
	return status
}

// summarizeSession tells of what goes on between a session's calls.
func (f *runFlags) summarizeSession(result *launcher.Result) {
	if len(result.BackgroundViolations) > 0 {
		say("meanwhile, in the background:")
		fmt.Fprint(os.Stderr, result.Summary(result.BackgroundViolations))
	}
	if result.LeftRunning {
		say(fmt.Sprintf("the command left processes running; to see their output: sandboxd session logs %s %s", f.session, result.RunID))
	}
}
