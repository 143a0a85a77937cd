package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// maxOutputBytes is what a model gets of a stream, unless limits.output says otherwise.
	maxOutputBytes = 64 << 10
	// builtIn is the Source of the tools that we add, and of their grants.
	builtIn = "sandboxd mcp"
)

// toolbox is the policy's tools and our own.
type toolbox struct {
	spec   launcher.Spec
	places toolargs.Places
	// filePolicy also lets our own binary run, which no other tool may assume.
	filePolicy *policies.Policy
	known      knownFiles

	session  *session
	jobTools []policies.Tool // none without our own shell tool
	// plainShell says that commands get /bin/sh, which keeps no directory or variables.
	plainShell bool

	started time.Time
	// changing is held to read by each call that has a sandbox of its own and may
	// change files, and to write by an undo.
	changing sync.RWMutex

	log    func(string)
	warned sync.Map
	runs   atomic.Int64

	clientName atomic.Pointer[string]
}

func newToolbox(spec launcher.Spec, log func(string)) (*toolbox, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find sandboxd's own binary: %w", err)
	}
	spec.Workdir, err = filepath.Abs(spec.Workdir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(spec.Workdir); err != nil || !info.IsDir() || spec.Workdir == "/" {
		return nil, fmt.Errorf("the workdir %q must be a directory other than /; pass --workdir", spec.Workdir)
	}
	policy := *spec.Policy
	added := fileTools(self)
	t := &toolbox{log: log, started: time.Now(), places: toolargs.Places{Workdir: spec.Workdir}}
	if policy.OffersShell() && policy.Tool(shellName) == nil {
		t.plainShell = allowsOnlyPlainShell(spec)
		t.jobTools = notIn(&policy, jobTools())
		added = append(added, shellTool(&policy, t.plainShell))
	}
	added = append(added, historyTools()...)
	if policy.OnViolation == policies.Ask {
		added = append(added, planTool())
	}
	policy.Tools = slices.Concat(policy.Tools, notIn(&policy, added))

	spec.Policy = &policy
	spec.Dedicated = false
	spec.Stdin = nil
	spec.Session = "mcp-" + strings.ToLower(rand.Text()[:12])
	spec.Grants = launcher.NewGrants() // the client is one session, whichever sandbox a call has
	t.spec = spec
	t.filePolicy = forFileTools(policy, self)
	t.session = newSession(spec, log)
	_, err = t.list() // rules that do not compile should stop us now
	if err != nil {
		return nil, err
	}
	return t, checkRulesSpare(&policy, t.jobTools)
}

// notIn leaves each of the policy's own tools its name.
func notIn(policy *policies.Policy, ours []policies.Tool) []policies.Tool {
	return slices.DeleteFunc(ours, func(t policies.Tool) bool { return policy.Tool(t.Name) != nil })
}

func forFileTools(policy policies.Policy, self string) *policies.Policy {
	policy.Filesystem.ReadOnly = slices.Concat(policy.Filesystem.ReadOnly, []policies.Path{{Text: self, Source: builtIn}})
	if policy.Exec.Restricted {
		policy.Exec.Allow = slices.Concat(policy.Exec.Allow, []policies.Path{{Text: glob.Escape(self), Source: builtIn}})
	}
	policy.Limits.Output = 0 // it bounds what the model sees, and the helper also sends us the whole file
	return &policy
}

type listedTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema"`
}

func listingOf(tool policies.Tool) listedTool {
	return listedTool{tool.Name, tool.Description, toolargs.Schema(withText(tool))}
}

func (t *toolbox) list() ([]listedTool, error) {
	checker, err := check.New(t.spec)
	if err != nil {
		return nil, err
	}
	offered := []listedTool{}
	for _, tool := range t.spec.Policy.Tools {
		answer, err := checker.Check(policies.Question{Tool: tool.Name, Phase: "list"})
		if err != nil {
			return nil, err
		}
		if answer.Decision == records.Deny {
			continue
		}
		offered = append(offered, listingOf(tool))
		if tool.Name == shellName {
			for _, jobTool := range t.jobTools {
				offered = append(offered, listingOf(jobTool))
			}
		}
	}
	return offered, nil
}

// toolCall is what the client asked for.
type toolCall struct {
	name     string
	args     json.RawMessage
	progress *progress
}

func (t *toolbox) call(ctx context.Context, c toolCall) outcome {
	release := t.session.hold()
	defer release()
	o := t.dispatch(ctx, c)
	if ctx.Err() == nil { // a cancelled call's answer is not sent
		o.add(t.session.news())
	}
	return o
}

func (t *toolbox) dispatch(ctx context.Context, c toolCall) outcome {
	if strictjson.HasLoneSurrogate(c.args) {
		return refuse("%s was not called: an argument holds half of a surrogate pair, which is no character.", c.name)
	}
	if i := slices.IndexFunc(t.jobTools, func(tool policies.Tool) bool { return tool.Name == c.name }); i >= 0 {
		return t.callJobTool(ctx, &t.jobTools[i], c)
	}
	switch tool := t.spec.Policy.Tool(c.name); {
	case tool == nil || tool.Source != builtIn:
		return t.callNamedTool(ctx, c)
	case isFileTool(tool):
		return t.callFileTool(ctx, tool, c)
	case tool.Name == planName:
		return t.callPlanTool(ctx, tool, c)
	case tool.Name != shellName:
		return t.callHistoryTool(ctx, tool, c)
	}
	return t.callShell(ctx, c)
}

func (t *toolbox) callNamedTool(ctx context.Context, c toolCall) outcome {
	stdout, stderr := t.newExcerpts(c.progress)
	spec := t.spec
	spec.Call = &launcher.Call{Tool: c.name, Args: c.args}
	spec.Stdout = stdout
	spec.Stderr = stderr
	spec.ShortensOutput = true
	result := t.run(ctx, spec, c.progress)
	return finished{result, stdout.shown(), stderr.shown()}.outcome()
}

// outputLimit is how much of a stream the model is shown.
func (t *toolbox) outputLimit() int {
	return int(min(cmp.Or(t.spec.Policy.Limits.Output, maxOutputBytes), math.MaxInt32))
}

func (t *toolbox) newExcerpts(p *progress) (stdout, stderr *excerpt) {
	stdout = &excerpt{limit: t.outputLimit()}
	stderr = &excerpt{limit: t.outputLimit()}
	p.follow(stdout, stderr)
	return stdout, stderr
}

// run gives a call a sandbox of its own.
func (t *toolbox) run(ctx context.Context, spec launcher.Spec, p *progress) *launcher.Result {
	if !spec.Routine {
		t.changing.RLock()
		defer t.changing.RUnlock()
	}
	spec.RunID = t.nextRunID()
	spec.Agent = t.agent()
	spec.OnWarning = nil
	spec.OnApproval = t.watchApprovals(func() *progress { return p })
	result, _ := launcher.Run(ctx, spec) // the result holds the error
	t.logWarnings(result)
	return result
}

// watchApprovals tells the call that waits, as well as whoever the spec names.
func (t *toolbox) watchApprovals(waiting func() *progress) func(records.Approval) {
	return func(approval records.Approval) {
		waiting().noteApproval(approval)
		if t.spec.OnApproval != nil {
			t.spec.OnApproval(approval)
		}
	}
}

// nextRunID is empty, for a random one, unless the user gave a prefix.
func (t *toolbox) nextRunID() string {
	if t.spec.RunID == "" {
		return ""
	}
	return fmt.Sprintf("%s-%d", t.spec.RunID, t.runs.Add(1))
}

func (t *toolbox) logWarnings(result *launcher.Result) {
	for _, warning := range result.Warnings {
		_, said := t.warned.LoadOrStore(warning, true)
		if !said {
			t.log("warning: " + warning)
		}
	}
}

// finished is a run with its output.
type finished struct {
	*launcher.Result
	stdout, stderr *capture.Buffer
}

func (f finished) succeeded() bool { return f.ExitCode == 0 && f.Reason == records.Exited }

func (f finished) outcome() outcome {
	var ending string
	switch {
	case f.Error != "":
		ending = "sandboxd: " + f.Error
	case !f.succeeded():
		ending = fmt.Sprintf("sandboxd: exit status %d (%s)", f.ExitCode, f.Reason)
	}
	summary := f.Summary(f.Violations)
	if ending != "" && summary != "" {
		ending += "\n"
	}
	return outcome{output: []*capture.Buffer{f.stdout, f.stderr}, text: ending + summary, failed: !f.succeeded()}
}

// saying is outcome with text in place of what the run printed on stdout.
func (f finished) saying(text string) outcome {
	f.stdout = new(capture.Buffer)
	_, _ = f.stdout.Write([]byte(text))
	return f.outcome()
}
