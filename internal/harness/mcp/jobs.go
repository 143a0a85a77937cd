package mcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/records"
)

// maxRunsReported bounds how many commands' violations one result spells out.
const maxRunsReported = 5

// jobs are the commands of one sandbox.
type jobs struct {
	sandbox *launcher.Sandbox

	mu   sync.Mutex
	byID map[string]*job
	// unharvested are those whose result, which may hold others' violations, is still to be looked at.
	unharvested []*job
}

func newJobs(sandbox *launcher.Sandbox) *jobs {
	return &jobs{sandbox: sandbox, byID: map[string]*job{}}
}

// add also forgets the commands that the sandbox has forgotten.
func (all *jobs) add(j *job) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byID[j.RunID()] = j
	all.unharvested = append(all.unharvested, j)
	remembered := map[string]bool{}
	for _, process := range all.sandbox.Processes() {
		remembered[process.RunID()] = true
	}
	maps.DeleteFunc(all.byID, func(id string, _ *job) bool { return !remembered[id] })
}

func (all *jobs) find(runID string) (*job, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	j := all.byID[runID]
	if j == nil {
		return nil, fmt.Errorf("there is no run %.80q; %s shows those that there are", runID, listName)
	}
	return j, nil
}

// list has a line for each command that runs, or was left to itself.
func (all *jobs) list() string {
	var lines strings.Builder
	for _, process := range all.sandbox.Processes() {
		j, err := all.find(process.RunID())
		if err != nil || !j.isWorthListing() {
			continue
		}
		info := j.Info()
		script := info.Argv[len(info.Argv)-1]
		fmt.Fprintf(&lines, "%s %s, %d bytes of output: %.200q\n", info.RunID, j.state(), info.OutputBytes, script)
	}
	return lines.String()
}

// takeViolations describes those that no result has yet mentioned.
func (all *jobs) takeViolations() string {
	all.mu.Lock()
	defer all.mu.Unlock()
	return describeByRun(slices.DeleteFunc(all.harvest(), all.wasTold))
}

func (all *jobs) wasTold(v records.Violation) bool {
	j := all.byID[v.RunID]
	return j != nil && j.refusedInput(v)
}

// harvest gathers the violations of processes that no call was waiting for.
func (all *jobs) harvest() []records.Violation {
	var violations []records.Violation
	var running []*job
	for _, j := range all.unharvested {
		result := j.result()
		if result == nil {
			running = append(running, j)
			continue
		}
		violations = append(violations, result.BackgroundViolations...)
	}
	all.unharvested = running
	return append(violations, all.sandbox.TakeViolations()...)
}

func describeByRun(violations []records.Violation) string {
	byRun := map[string][]records.Violation{}
	for _, v := range violations {
		byRun[v.RunID] = append(byRun[v.RunID], v)
	}
	var text strings.Builder
	for i, runID := range slices.Sorted(maps.Keys(byRun)) {
		if i == maxRunsReported {
			fmt.Fprintf(&text, "sandboxd: %d more runs in the background had violations\n", len(byRun)-i)
			break
		}
		var stillOpen *records.RunEnd
		fmt.Fprintf(&text, "sandboxd: in the background, in run %s:\n%s", runID, stillOpen.Summary(byRun[runID]))
	}
	return text.String()
}
