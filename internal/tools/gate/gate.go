// Package gate is the one path by which an action is let through before the
// sandbox sees it: is the tool there, are its arguments valid, capabilities,
// Cedar, the classifier, and approval.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Gate judges one run's actions. It is safe for concurrent use.
type Gate struct {
	Recorder // needed only by Pass
	// Original, if set, puts the workdir in the place of a dry run's copy of it.
	Original func(text string) string

	policy  *policies.Policy
	rules   *toolrules.Rules
	places  toolargs.Places
	setting func() toolrules.Setting
	waiting atomic.Int32
	reviews reviews
	refused atomic.Pointer[refusedProgram]
	digest  *atomic.Pointer[string] // shared with the gates that For makes
}

// Recorder is how a gate reports.
type Recorder struct {
	State  string              // the directory that keeps approvals
	Hide   func(string) string // masks secrets
	Events events.Sink
	// Grants keeps the approvals that are given for the session.
	Grants         *asking.Grants
	Session, RunID string
}

// New compiles a policy's tool rules.
func New(p *policies.Policy, places toolargs.Places, task string) (*Gate, error) {
	rules, err := toolrules.Compile(&p.ToolPolicy)
	if err == nil {
		err = rules.CheckTools(p.Tools)
	}
	for i := range p.Tools {
		err = errors.Join(err, toolargs.CheckDefaults(&p.Tools[i]))
	}
	if err != nil {
		return nil, err
	}
	rules.FollowLinks(fsrules.Resolve)
	return &Gate{policy: p, rules: rules, places: places, digest: new(atomic.Pointer[string]), setting: sync.OnceValue(func() toolrules.Setting {
		s := toolrules.Setting{Agent: p.Agent(), UID: os.Getuid(), User: strconv.Itoa(os.Getuid()), Workdir: places.Workdir, Task: task}
		if account, err := user.LookupId(s.User); err == nil {
			s.User = account.Username
		}
		ids, _ := os.Getgroups()
		for _, id := range append(ids, os.Getgid()) {
			if group, err := user.LookupGroupId(strconv.Itoa(id)); err == nil {
				s.Groups = append(s.Groups, group.Name)
			}
		}
		return s
	})}, nil
}

// Bind names the policy in force, to which approvals are bound. Call it before
// Pass, and at each reload.
func (g *Gate) Bind(policySHA256 string) { g.digest.Store(&policySHA256) }

// Warnings lists what is likely a mistake in the rules.
func (g *Gate) Warnings() []policies.Problem { return g.rules.Warnings }

// Named returns the servers and the tools that the rules name.
func (g *Gate) Named() (servers, tools []string) { return g.rules.Named() }

// JudgesPrograms reports whether each program that starts must pass.
func (g *Gate) JudgesPrograms() bool { return g.rules.Judges(toolrules.Exec) }

// Attempt is an action, with who attempts it.
type Attempt struct {
	toolrules.Action
	// Nested marks a program that a command which has already passed starts.
	// Only rules judge it: a build would ask a person or a model thousands of times.
	Nested bool
	// Detail returns a body or a diff, for whoever decides.
	Detail func() string
	// Prompt says that the terminal is ours alone, so it can be asked.
	Prompt bool

	// Dir is where a nested program starts, which gives its arguments their meaning.
	Dir string

	Caller string
	PID    int
}

// Prepare finds a named tool and fills in its command. The verdict denies, or is to go on.
func (g *Gate) Prepare(name string, args []byte) (toolrules.Action, toolrules.Verdict) {
	a := toolrules.Action{Kind: toolrules.Call, Tool: name}
	t := g.policy.Tool(name)
	if t == nil {
		var names []string
		for _, known := range g.policy.Tools {
			names = append(names, known.Name)
		}
		return a, deny("tools", "There is no tool called %.200q; the tools are: %.500s.", name, cmp.Or(strings.Join(names, ", "), "none"))
	}
	call, err := toolargs.Fill(t, args, g.places)
	if err != nil {
		return a, deny(t.Source, "%s was not called: %v.", name, err)
	}
	a.Argv = call.Argv
	a.Args = call.Args
	a.Capabilities = t.Capabilities
	return a, toolrules.Verdict{Decision: records.Allow}
}

func deny(rule, format string, args ...any) toolrules.Verdict {
	return toolrules.Verdict{Decision: records.Deny, Policies: []string{rule}, Reason: fmt.Sprintf(format, args...)}
}

// Judge goes as far as the policy alone can: it runs and asks nothing.
func (g *Gate) Judge(a Attempt) toolrules.Verdict {
	a = g.inWorkdir(a)
	if a.Unlisted() {
		return g.judgeUnlisted(a.Action)
	}
	if a.Kind == toolrules.Call && a.Server != "" {
		if _, err := toolargs.Parse(a.Args); err != nil {
			return toolrules.Verdict{Decision: records.Deny, Policies: []string{}, Reason: fmt.Sprintf("The arguments are not valid: %v.", err)}
		}
	}
	declared := policies.Tool{Capabilities: a.Capabilities}
	if i := slices.IndexFunc(g.policy.ToolPolicy.DeniedCapabilities, declared.Can); i >= 0 {
		return deny("tool_policy.denied_capabilities", "%s needs %s, which the policy denies.", a.Tool, g.policy.ToolPolicy.DeniedCapabilities[i])
	}
	v := g.rules.Decide(a.Action, g.setting(), time.Now())
	if mode := g.policy.Approvals.Mode; !a.Nested && !a.Listing && (mode == policies.AskAll || mode == policies.AskWrites && writes(a.Action)) {
		v = ask(v, "approvals.mode", fmt.Sprintf("The policy's approvals.mode is %s.", mode))
	}
	return v
}

// ask makes an allowing verdict stricter, and leaves any other as it is.
func ask(v toolrules.Verdict, rule, reason string) toolrules.Verdict {
	if v.Decision != records.Allow {
		return v
	}
	return toolrules.Verdict{Decision: records.RequiresApproval, Policies: []string{rule}, Reason: reason, Roles: []string{""}}
}

// writes takes an action to write unless something enforces that it does not.
func writes(a toolrules.Action) bool {
	switch {
	case a.Kind == toolrules.HTTP:
		return !policies.ReadsOnly(a.Method)
	case a.Kind == toolrules.Call && a.Server == "":
		return slices.Contains(a.Capabilities, policies.FilesystemWrite) || slices.Contains(a.Capabilities, policies.NetworkWrite)
	}
	return true
}

// Pass takes an action down the whole path and records the outcome, which is
// Allow or Deny. It may wait for a person until ctx ends.
func (g *Gate) Pass(ctx context.Context, a Attempt) toolrules.Verdict {
	a = g.inWorkdir(a)
	v := g.Judge(a)
	if a.Detail == nil {
		a.Detail = func() string { return "" }
	}
	a.Detail = sync.OnceValue(a.Detail)
	if v.Reviewers != nil {
		v = g.putOff(a, v)
	}
	if v.Decision != records.Deny && !a.Nested && g.policy.Approvals.Classifier != nil {
		v = g.classify(ctx, a, v)
	}
	if v.Decision == records.RequiresApproval {
		g.Events(a.Event(v))
		v = g.approve(ctx, a, v)
	} else if v.Decision == records.Allow && (a.Nested || a.Kind == toolrules.Exec && len(v.Policies) == 0) {
		return v // nothing to tell
	}
	g.Events(a.Event(v))
	return v
}

// Event describes the verdict on an attempt.
func (a Attempt) Event(v toolrules.Verdict) events.Verdict {
	const longestTarget = 8 << 10
	kinds := map[toolrules.Kind]records.Kind{toolrules.Exec: records.Exec, toolrules.Call: records.Tool, toolrules.HTTP: records.HTTP}
	target := a.Target()
	return events.Verdict{
		Attempt:  events.Gated{Kind: kinds[a.Kind], Operation: a.Operation(), Target: target[:min(len(target), longestTarget)]},
		By:       events.Process{Binary: a.Caller, PID: a.PID},
		Decision: v.Decision, Policies: v.Policies, Reason: v.Reason,
	}
}
