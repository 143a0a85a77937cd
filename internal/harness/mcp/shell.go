package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

const (
	shellName = "shell"
	// firstOutputWait lets the call that starts a command in the background show a prompt, or an early failure.
	firstOutputWait = time.Second

	bashDescription = "Run a command with bash, in a sandbox that lasts. The directory, exported variables, files in HOME and /tmp, " +
		"and background processes carry over to later calls. The result says what the sandbox blocked."
	shDescription = "Run a command with /bin/sh, in a sandbox that lasts. Each starts in the working directory. Files in HOME and /tmp, " +
		"and background processes, carry over to later calls. The result says what the sandbox blocked."
)

// shellTool declares all that the policy does not deny, as one denied
// capability would otherwise refuse every command.
func shellTool(policy *policies.Policy, plainShell bool) policies.Tool {
	t := policies.Tool{
		Name:         shellName,
		Source:       builtIn,
		Description:  bashDescription,
		Argv:         plainArgv("{command}"), // the session gives bash its place
		Capabilities: []policies.Capability{policies.Shell},
		Args: map[string]*policies.Argument{
			"command":    {Type: "string"},
			"timeout":    {Type: "number", Minimum: "0", Maximum: "31536000", Default: "0", Description: "Seconds after which it is killed. 0 leaves that to the policy, whose limit is also the most"},
			"background": {Type: "boolean", Default: "false", Description: "Return a run id at once, and leave it running with its input open"},
			"tty":        {Type: "boolean", Default: "false", Description: "Run it in the background with a terminal, as a REPL or a debugger needs"},
		},
	}
	if plainShell {
		t.Description = shDescription
	}
	for _, c := range [...]policies.Capability{policies.FilesystemRead, policies.FilesystemWrite, policies.NetworkRead, policies.NetworkWrite} {
		one := policies.Tool{Capabilities: []policies.Capability{c}}
		if !slices.ContainsFunc(policy.ToolPolicy.DeniedCapabilities, one.Can) {
			t.Capabilities = append(t.Capabilities, c)
		}
	}
	return t
}

func plainArgv(script string) []string { return []string{"/bin/sh", "-c", "--", script} }

// allowsOnlyPlainShell reports whether the policy lets /bin/sh run, but not bash.
func allowsOnlyPlainShell(spec launcher.Spec) bool {
	checker, err := check.New(spec)
	if err != nil {
		return false // the first call will say why
	}
	denies := func(program string) bool {
		answer, err := checker.Check(policies.Question{Exec: program})
		return err == nil && answer.Decision == records.Deny
	}
	return denies("/bin/bash") && !denies("/bin/sh")
}

type shellArgs struct {
	Command    string  `json:"command"`
	Timeout    float64 `json:"timeout"`
	Background bool    `json:"background"`
	TTY        bool    `json:"tty"`
}

func (a shellArgs) detached() bool { return a.Background || a.TTY }

func seconds(n float64) time.Duration { return time.Duration(math.Ceil(n * float64(time.Second))) }

// parseArgs checks arguments against a tool's schema, and adds the defaults.
func (t *toolbox) parseArgs(tool *policies.Tool, given json.RawMessage, into any) error {
	call, err := toolargs.Fill(tool, given, t.places)
	return cmp.Or(err, json.Unmarshal(call.Args, into))
}

func (t *toolbox) callShell(ctx context.Context, c toolCall) outcome {
	var args shellArgs
	err := t.parseArgs(t.spec.Policy.Tool(shellName), c.args, &args)
	if err != nil {
		return t.callNamedTool(ctx, c) // which refuses it, with a record
	}
	all, err := t.session.open()
	if err != nil {
		return notCalled(c.name, err)
	}
	j := &job{args: args, typing: make(chan struct{}, 1)}
	j.caller.Store(c.progress)
	run := t.runInForeground
	if args.detached() {
		run = t.runInBackground
	}
	o := run(ctx, all, j)
	if limit := t.spec.Policy.Limits.Timeout; limit > 0 && seconds(args.Timeout) > limit {
		o.add(fmt.Sprintf("[Its timeout is %s, the most that the policy allows.]", limit))
	}
	return o
}

func (t *toolbox) shellCommand(j *job) launcher.Command {
	command := launcher.Command{
		Args:       encode(j.args),
		Task:       t.spec.Task,
		Agent:      t.agent(),
		RunID:      t.nextRunID(),
		Timeout:    seconds(j.args.Timeout),
		OnApproval: t.watchApprovals(j.caller.Load),
	}
	if limit := t.spec.Policy.Limits.Timeout; limit > 0 {
		command.Timeout = min(command.Timeout, limit)
	}
	// An empty Script would be no command at all.
	if t.plainShell || j.args.Command == "" {
		command.Argv = plainArgv(j.args.Command)
	} else {
		command.Script = j.args.Command
	}
	return command
}

func (t *toolbox) runInForeground(ctx context.Context, all *jobs, j *job) outcome {
	stdout, stderr := t.newExcerpts(j.caller.Load())
	command := t.shellCommand(j)
	command.Stdout = stdout
	command.Stderr = stderr
	command.ShortensOutput = true
	var err error
	j.Process, err = all.sandbox.Start(ctx, command)
	if err != nil {
		return notCalled(shellName, err)
	}
	all.add(j)
	result, _ := j.Wait() // the result holds the error
	t.logWarnings(result)
	j.unread.Store(stdout.size() + stderr.size())

	o := finished{result, stdout.shown(), stderr.shown()}.outcome()
	if result.LeftRunning {
		o.add(fmt.Sprintf("[Run %s has left processes running. Use %s and %s on it.]", j.RunID(), outputName, stopName))
	}
	if (stdout.isCut() || stderr.isCut()) && t.spec.Policy.Limits.Output == 0 {
		o.add(fmt.Sprintf("[%s can read the last MiB of run %s, from an offset.]", outputName, j.RunID()))
	}
	return o
}

func (t *toolbox) runInBackground(ctx context.Context, all *jobs, j *job) outcome {
	command := t.shellCommand(j)
	command.KeepInput = true
	command.Unattended = true
	if j.args.TTY {
		command.Terminal = &launcher.TerminalSize{}
	}
	var err error
	j.Process, err = all.sandbox.Start(context.WithoutCancel(ctx), command)
	if err != nil {
		return notCalled(shellName, err)
	}
	all.add(j)
	// A cancelled call withdraws its question, and leaves nothing running that the model was not told of.
	keepRunning := context.AfterFunc(ctx, j.Kill)
	defer keepRunning()
	<-j.Started()
	j.awaitOutput(ctx, 0, firstOutputWait)

	result := j.result()
	o := j.readNew(ctx, t.outputLimit())
	if result != nil {
		t.logWarnings(result)
		o.failed = !finished{Result: result}.succeeded()
	}
	return o
}
