package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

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

	log    func(string)
	warned sync.Map
	runs   atomic.Int64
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
	if policy.OffersShell() {
		added = append(added, shellTool(&policy))
	}
	// The policy's own tool keeps its name.
	policy.Tools = slices.Concat(policy.Tools, slices.DeleteFunc(added, func(t policies.Tool) bool { return policy.Tool(t.Name) != nil }))

	files := policy
	binary := []policies.Path{{Text: self, Source: builtIn}}
	files.Filesystem.ReadOnly = slices.Concat(policy.Filesystem.ReadOnly, binary)
	if policy.Exec.Restricted {
		files.Exec.Allow = slices.Concat(policy.Exec.Allow, []policies.Path{{Text: glob.Escape(self), Source: builtIn}})
	}
	files.Limits.Output = 0 // it bounds what the model sees, and the helper also sends us the whole file

	spec.Policy = &policy
	spec.Dedicated = false
	spec.Stdin = nil
	t := &toolbox{spec: spec, filePolicy: &files, log: log, places: toolargs.Places{Workdir: spec.Workdir}}
	_, err = t.list() // rules that do not compile should stop us now
	return t, err
}

// shellTool declares all that the policy does not deny, as one denied
// capability would otherwise refuse every command.
func shellTool(policy *policies.Policy) policies.Tool {
	t := policies.Tool{Name: "shell", Source: builtIn, Argv: []string{"/bin/sh", "-c", "--", "{command}"}, Capabilities: []policies.Capability{policies.Shell},
		Description: "Run a command with /bin/sh, in a new sandbox that starts in the working directory. The result says what the sandbox blocked.",
		Args:        map[string]*policies.Argument{"command": {Type: "string"}}}
	for _, c := range [...]policies.Capability{policies.FilesystemRead, policies.FilesystemWrite, policies.NetworkRead, policies.NetworkWrite} {
		if one := (policies.Tool{Capabilities: []policies.Capability{c}}); !slices.ContainsFunc(policy.ToolPolicy.DeniedCapabilities, one.Can) {
			t.Capabilities = append(t.Capabilities, c)
		}
	}
	return t
}

type listedTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema"`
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
		if answer.Decision != records.Deny {
			offered = append(offered, listedTool{tool.Name, tool.Description, toolargs.Schema(withText(tool))})
		}
	}
	return offered, nil
}

func (t *toolbox) call(ctx context.Context, name string, args json.RawMessage) outcome {
	if strictjson.HasLoneSurrogate(args) {
		return refuse("%s was not called: an argument holds half of a surrogate pair, which is no character.", name)
	}
	if tool := t.spec.Policy.Tool(name); tool != nil && isFileTool(tool) {
		return t.callFileTool(ctx, tool, args)
	}
	spec := t.spec
	spec.Call = &launcher.Call{Tool: name, Args: args}
	spec.DefaultOutputLimit = maxOutputBytes
	return t.run(ctx, spec).outcome()
}

// finished is a run with its output.
type finished struct {
	*launcher.Result
	stdout, stderr *capture.Buffer
}

func (t *toolbox) run(ctx context.Context, spec launcher.Spec) finished {
	var stdout, stderr capture.Buffer
	spec.Stdout = &stdout
	spec.Stderr = &stderr
	if spec.RunID != "" {
		spec.RunID = fmt.Sprintf("%s-%d", spec.RunID, t.runs.Add(1))
	}
	spec.OnWarning = nil
	result, _ := launcher.Run(ctx, spec) // the result holds the error
	for _, warning := range result.Warnings {
		if _, said := t.warned.LoadOrStore(warning, true); !said {
			t.log("warning: " + warning)
		}
	}
	return finished{result, &stdout, &stderr}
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
