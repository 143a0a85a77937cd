package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// The history tools reach the runs of this client alone. They start no program, but
// each call passes the tool policy like any other.
const (
	changesName = "list_changes"
	diffName    = "show_diff"
	undoName    = "undo"
)

const (
	maxListedRuns = 20
	// pathsOfEachRun is how many are named in a list of runs.
	pathsOfEachRun = 10
	// pathsOfOneRun is how many are named of one run, an undo or its conflicts.
	pathsOfOneRun = 500
	// commandRunes is how much of a run's command line is shown.
	commandRunes = 120
)

func historyTools() []policies.Tool {
	runID := func(byDefault string) *policies.Argument {
		return &policies.Argument{Type: "string", Default: `""`, Description: "As " + changesName + " gives it. By default, " + byDefault}
	}
	const latest = "your last call that changed a file"
	reads := []policies.Capability{policies.FilesystemRead}
	return []policies.Tool{{
		Name: changesName, Source: builtIn, Argv: []string{changesName}, Capabilities: reads,
		Description: "List the files that your calls have changed, with each call's run id, newest first.",
		Args:        map[string]*policies.Argument{"run_id": runID("the latest runs are listed in brief")},
	}, {
		Name: diffName, Source: builtIn, Argv: []string{diffName}, Capabilities: reads,
		Description: "Show what one of your calls changed, as a patch.",
		Args:        map[string]*policies.Argument{"run_id": runID(latest)},
	}, {
		Name: undoName, Source: builtIn, Argv: []string{undoName},
		Capabilities: []policies.Capability{policies.FilesystemRead, policies.FilesystemWrite},
		Description: "Take back what one of your calls did to files, whatever program did it. If a file has changed since, nothing is changed. " +
			"An undo is a run too, so a second one takes back the first: to go further back, give run_id.",
		Args: map[string]*policies.Argument{
			"run_id": runID(latest),
			"since":  {Type: "boolean", Default: "false", Description: "Take back all your later calls too"},
			"paths": {Type: "array", Items: &policies.Argument{Type: "string", MinLength: "1"}, Default: "[]",
				Description: "Restore only these, with all beneath them. Absolute, or relative to the working directory that the server started in"},
		},
	}}
}

// historyCall is one call of a history tool.
type historyCall struct {
	sandbox *launcher.Sandbox
	request launcher.UndoRequest
	// runs are the client's that changed a file, newest first.
	runs []*launcher.Changes
}

func (t *toolbox) callHistoryTool(ctx context.Context, tool *policies.Tool, c toolCall) outcome {
	var args struct {
		RunID string   `json:"run_id"`
		Since bool     `json:"since,omitempty"`
		Paths []string `json:"paths,omitempty"`
	}
	if err := t.parseArgs(tool, c.args, &args); err != nil {
		return t.callNamedTool(ctx, c) // which refuses it, with a record
	}
	config := t.session.config
	config.Tool = tool.Name
	config.Agent = t.agent()
	config.Reload = nil
	sandbox, err := launcher.Open(config)
	if err != nil {
		return notCalled(tool.Name, err)
	}
	defer sandbox.Close()
	runs, err := sandbox.ChangesSince(t.started)
	if err != nil {
		return notCalled(tool.Name, err)
	}
	// The default is settled first, so that the run which is approved is the one that is undone.
	if args.RunID == "" && tool.Name != changesName && len(runs) > 0 {
		args.RunID = runs[0].RunID
	}
	h := historyCall{sandbox: sandbox, request: launcher.UndoRequest(args), runs: runs}
	var preview string
	if tool.Name == undoName {
		preview = h.preview()
	}
	call := launcher.Command{Args: encode(args), Task: t.spec.Task, RunID: t.nextRunID(), OnApproval: t.watchApprovals(func() *progress { return c.progress })}
	result, err := sandbox.PassCall(ctx, call, preview)
	if err != nil {
		return finished{result, new(capture.Buffer), new(capture.Buffer)}.outcome()
	}
	return t.carryOut(tool.Name, h)
}

func (t *toolbox) carryOut(name string, h historyCall) outcome {
	if h.request.RunID == "" && len(h.runs) == 0 {
		return outcome{text: "None of your calls has changed a file.", failed: name == undoName}
	}
	if name == undoName {
		return t.undo(h)
	}
	show := h.list
	if name == diffName {
		show = h.diff
	}
	shown := &excerpt{limit: t.outputLimit()}
	if err := show(shown); err != nil {
		return refuse("%v.", err)
	}
	return outcome{output: []*capture.Buffer{shown.shown()}}
}

func (h historyCall) diff(out *excerpt) error { return h.sandbox.Diff(h.request.RunID, out) }

func (h historyCall) list(out *excerpt) error {
	if h.request.RunID == "" {
		fmt.Fprint(out, describeRuns(h.runs, pathsOfEachRun))
		return nil
	}
	run, err := h.sandbox.Changes(h.request.RunID)
	if err == nil {
		fmt.Fprint(out, describeRuns([]*launcher.Changes{run}, pathsOfOneRun))
	}
	return err
}

// preview tells an approver what an undo would take back.
func (h historyCall) preview() string {
	i := slices.IndexFunc(h.runs, func(run *launcher.Changes) bool { return run.RunID == h.request.RunID })
	if i < 0 {
		return ""
	}
	chosen := h.runs[i : i+1]
	if h.request.Since {
		chosen = h.runs[:i+1]
	}
	return "This takes back:\n" + describeRuns(chosen, pathsOfOneRun/len(chosen)+1)
}

func describeRuns(runs []*launcher.Changes, pathsOfEach int) string {
	var text strings.Builder
	for _, run := range runs[:min(len(runs), maxListedRuns)] {
		fmt.Fprintf(&text, "Run %s: %s\n", run.RunID, originOf(run))
		text.WriteString(describeChanges(run.Changes, run.ChangeCount, pathsOfEach))
		if !run.UndoComplete {
			text.WriteString("  [Not all of this can be undone.]\n")
		}
	}
	if len(runs) > maxListedRuns {
		fmt.Fprintf(&text, "[There are %d earlier runs.]\n", len(runs)-maxListedRuns)
	}
	return text.String()
}

func originOf(run *launcher.Changes) string {
	switch {
	case len(run.Undoes) > 0:
		return "the undo of " + strings.Join(run.Undoes, ", ")
	case run.Tool == shellName && len(run.Argv) > 0:
		return fmt.Sprintf("%s %.*q", shellName, commandRunes, run.Argv[len(run.Argv)-1])
	}
	return run.Tool
}

func describeChanges(changes []records.Change, count, most int) string {
	var text strings.Builder
	changes = changes[:min(len(changes), most)]
	for _, c := range changes {
		fmt.Fprintf(&text, "  %s %s", c.Kind, records.Printable(c.Path))
		if c.From != "" {
			text.WriteString(" from " + records.Printable(c.From))
		}
		text.WriteString("\n")
	}
	if count > len(changes) {
		fmt.Fprintf(&text, "  and %d more\n", count-len(changes))
	}
	return text.String()
}

// undo holds off the client's other calls, which could change what a step means
// once it has been judged. The shell's sandbox does that for its own processes.
func (t *toolbox) undo(h historyCall) outcome {
	if !t.changing.TryLock() {
		return refuse("Nothing was changed, as another call that may change files is under way. Wait for it, and try again.")
	}
	defer t.changing.Unlock()
	undone, err := t.session.undo(h.request, h.sandbox)
	if conflicts, isConflict := errors.AsType[launcher.ConflictError](err); isConflict {
		return refuse("%s", describeConflicts(conflicts))
	}
	if err != nil {
		return refuse("The undo failed: %v.", err)
	}
	runs := strings.Join(undone.Undoes, ", ")
	if undone.RunID == "" {
		return outcome{text: fmt.Sprintf("Nothing to undo: the files are as they were before %s.", runs)}
	}
	for _, c := range undone.Changes {
		t.known.forget(c.Path)
		t.known.forget(c.From)
	}
	return outcome{text: fmt.Sprintf("Undid %s:\n%sTo take this back, undo run %s.",
		runs, describeChanges(undone.Changes, undone.ChangeCount, pathsOfOneRun), undone.RunID)}
}

// undo uses the shell's sandbox if that is open, and else spare. None opens meanwhile.
func (s *session) undo(request launcher.UndoRequest, spare *launcher.Sandbox) (*launcher.Undone, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return spare.Undo(request)
	}
	return s.current.sandbox.Undo(request)
}

func describeConflicts(conflicts []launcher.Conflict) string {
	var text strings.Builder
	text.WriteString("Nothing was changed:\n")
	for _, c := range conflicts[:min(len(conflicts), pathsOfOneRun)] {
		fmt.Fprintf(&text, "  %s %s\n", records.Printable(c.Path), records.Printable(c.Why))
	}
	if len(conflicts) > pathsOfOneRun {
		fmt.Fprintf(&text, "  and %d more\n", len(conflicts)-pathsOfOneRun)
	}
	text.WriteString(`Give paths to restore only the others, or since if your own later calls changed these. The user can do more with "sandboxd undo".`)
	return text.String()
}
