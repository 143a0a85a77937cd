package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
)

// The job tools act on what the shell tool started. They start nothing, so they
// are offered with it and have no rules of their own.
const (
	outputName = "shell_output"
	inputName  = "shell_input"
	listName   = "shell_list"
	stopName   = "shell_stop"
)

// stopPatience is how long a command gets to clear up before it is killed.
const stopPatience = 2 * time.Second

func jobTools() []policies.Tool {
	runID := &policies.Argument{Type: "string", Description: "As shell or shell_list gave it"}
	wait := func(byDefault policies.Literal) *policies.Argument {
		return &policies.Argument{Type: "number", Minimum: "0", Maximum: "3600", Default: byDefault, Description: "The most seconds to wait for output"}
	}
	return []policies.Tool{{
		Name:        outputName,
		Description: "Read the output of a shell command, and learn whether it has ended.",
		Args: map[string]*policies.Argument{
			"run_id":     runID,
			"offset":     {Type: "integer", Minimum: "-1", Default: "-1", Description: "The first byte to read. -1 gives what is new since you last read"},
			"wait":       wait("0"),
			"until_exit": {Type: "boolean", Default: "false", Description: "Wait for the command to end, and not just for output"},
		},
	}, {
		Name:        inputName,
		Description: "Type into a shell command that runs in the background, and read what is new.",
		Args: map[string]*policies.Argument{
			"run_id": runID,
			"text":   {Type: "string", Default: `""`, Description: `End a line with \n. On a terminal, \u0003 is Ctrl-C`},
			"close":  {Type: "boolean", Default: "false", Description: "End its input after the text"},
			"wait":   wait("2"),
		},
	}, {
		Name:        listName,
		Description: "List the shell commands that are running, and the latest that ran in the background.",
	}, {
		Name:        stopName,
		Description: "End a shell command with all that it started, and read what is new.",
		Args:        map[string]*policies.Argument{"run_id": runID},
	}}
}

// checkRulesSpare refuses a rule about one of the job tools, which would never be asked.
func checkRulesSpare(policy *policies.Policy, tools []policies.Tool) error {
	rules, err := toolrules.Compile(&policy.ToolPolicy)
	if err != nil {
		return err
	}
	_, named := rules.Named()
	for _, tool := range tools {
		if slices.Contains(named, tool.Name) {
			return fmt.Errorf("a rule names the tool %q, which is governed as %q; write the rule for that tool", tool.Name, shellName)
		}
	}
	return nil
}

type jobArgs struct {
	RunID     string  `json:"run_id"`
	Offset    int64   `json:"offset"`
	Wait      float64 `json:"wait"`
	UntilExit bool    `json:"until_exit"`
	Text      string  `json:"text"`
	Close     bool    `json:"close"`
}

func (t *toolbox) callJobTool(ctx context.Context, tool *policies.Tool, c toolCall) outcome {
	var args jobArgs
	err := t.parseArgs(tool, c.args, &args)
	if err != nil {
		return notCalled(c.name, err)
	}
	all, err := t.session.open()
	if err != nil {
		return notCalled(c.name, err)
	}
	if c.name == listName {
		return outcome{text: cmp.Or(all.list(), "Nothing is running.")}
	}
	j, err := all.find(args.RunID)
	if err != nil {
		return notCalled(c.name, err)
	}
	switch c.name {
	case outputName:
		return t.readJob(ctx, j, args)
	case inputName:
		j.caller.Store(c.progress)
		return t.typeIntoJob(ctx, j, args)
	}
	return t.stopJob(ctx, j)
}

func (t *toolbox) readJob(ctx context.Context, j *job, args jobArgs) outcome {
	offset := args.Offset
	if offset < 0 {
		offset = j.unread.Load()
	}
	if args.UntilExit {
		j.awaitEnd(ctx, seconds(args.Wait))
	} else {
		j.awaitOutput(ctx, offset, seconds(args.Wait))
	}
	if args.Offset < 0 {
		return j.readNew(ctx, t.outputLimit())
	}
	return j.readPage(offset, t.outputLimit())
}

func (t *toolbox) typeIntoJob(ctx context.Context, j *job, args jobArgs) outcome {
	before := j.Info().OutputBytes
	err := giveInput(ctx, j, args)
	if err != nil {
		return refuse("Run %s did not take the input: %v.", j.RunID(), err)
	}
	j.awaitOutput(ctx, before, seconds(args.Wait))
	return j.readNew(ctx, t.outputLimit())
}

func giveInput(ctx context.Context, j *job, args jobArgs) error {
	switch {
	case !j.args.detached():
		return errors.New("it was started without background or tty")
	case j.hasEnded():
		return errors.New("it " + j.state())
	case args.Text == "" && !args.Close:
		return errors.New("there is none; give text, or close")
	}
	if args.Text != "" {
		err := j.typeText(ctx, args.Text)
		if err != nil {
			return err
		}
	}
	if args.Close {
		return j.CloseInput(ctx)
	}
	return nil
}

func (t *toolbox) stopJob(ctx context.Context, j *job) outcome {
	select {
	case <-j.Started():
		_ = j.Signal(syscall.SIGTERM) // it may have ended already
		j.awaitEnd(ctx, stopPatience)
	default: // it waits for approval
	}
	j.Kill()
	return j.readNew(ctx, t.outputLimit())
}
