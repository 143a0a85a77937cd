package mcp

import (
	"context"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

const planName = "request_plan"

func planTool() policies.Tool {
	list := func(description string) *policies.Argument {
		return &policies.Argument{Type: "array", Items: &policies.Argument{Type: "string", MinLength: "1"}, Default: "[]", Description: description}
	}
	return policies.Tool{
		Name: planName, Source: builtIn, Argv: []string{planName},
		Description: "Ask a person, once, for all that a task will need beyond the working directory. It waits for the answer. " +
			"Without a plan, each host or path that the sandbox does not allow waits for a person on its own.",
		Args: map[string]*policies.Argument{
			"task":     {Type: "string", MinLength: "1", Description: "What you are about to do, and why it needs this"},
			"hosts":    list(`Each is "HOST" or "HOST:PORT". On the web's ports that only reads; for a request that writes, give "METHOD HOST/PATH"`),
			"read":     list("Files and directories to read"),
			"write":    list("Files and directories to change or make"),
			"commands": list("Whole command lines, exactly as you will run them"),
			"for":      {Type: "string", Default: `"1h"`, Description: "How long you need it, up to 24h"},
		},
	}
}

func (t *toolbox) callPlanTool(ctx context.Context, tool *policies.Tool, c toolCall) outcome {
	var needs launcher.Needs
	if err := t.parseArgs(tool, c.args, &needs); err != nil || t.isForbidden(c) {
		return t.callNamedTool(ctx, c) // which refuses it, with a record
	}
	// The plan is judged against the whole policy. Each tool's sandbox takes its own part of the grant.
	config := t.session.config
	config.Tool = ""
	config.Agent = t.agent()
	config.Reload = nil
	sandbox, err := launcher.Open(config)
	if err != nil {
		return notCalled(tool.Name, err)
	}
	defer sandbox.Close()

	granted, err := sandbox.Propose(ctx, needs, launcher.Command{RunID: t.nextRunID(), OnApproval: t.watchApprovals(func() *progress { return c.progress })})
	switch {
	case err != nil:
		return refuse("The plan was not put to anyone: %v", err)
	case !granted.Approved:
		return refuse("The plan is not approved. %s", granted.Reason)
	case granted.ID == "":
		return outcome{text: "The policy allows all of that already."}
	}
	return outcome{text: fmt.Sprintf("The plan is approved until %s.\n%s", granted.Until.Local().Format(time.DateTime), granted.Widens)}
}

// isForbidden reports whether the tool policy refuses the call. Its approval is not
// asked for, as a person is about to be asked about the plan itself.
func (t *toolbox) isForbidden(c toolCall) bool {
	whole, err := plan.New(t.spec.Policy, t.spec.Workdir) // for the guardrails
	if err != nil {
		return true
	}
	g, err := gate.New(whole.Policy, t.places, t.spec.Task)
	if err != nil {
		return true
	}
	action, _ := g.Prepare(c.name, c.args) // the arguments have been parsed once
	return g.Judge(gate.Attempt{Action: action}).Decision == records.Deny
}
