package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/records"
)

// ownerOf is runOf, for a record that may come after its run's end.
func (b *builder) ownerOf(h records.Header) *run {
	if r := b.ended.find(h); r != nil {
		return r
	}
	return b.runOf(h)
}

func (r *run) hasEnded() bool { return r.ExitCode != nil }

// runOf returns the open run that a record belongs to, opening one if need be.
func (b *builder) runOf(h records.Header) *run {
	if r := b.open[h.RunID]; r != nil {
		return r
	}
	if len(b.open) == maxOpenRuns {
		// Half at a time, so that a file of crashed runs is not sorted for each one.
		for _, r := range b.oldestOpen(maxOpenRuns / 2) {
			b.Totals.AbandonedRuns++
			b.unended(r, "no end seen before too many other runs were open")
		}
	}
	b.Totals.Runs++
	b.ended.forget(h.RunID)
	r := &run{ID: h.RunID, Session: h.Session, Time: h.Time, Policies: []string{}, order: b.Totals.Runs}
	b.open[r.ID] = r
	return r
}

func (b *builder) oldestOpen(count int) []*run {
	return slices.SortedFunc(maps.Values(b.open), func(x, y *run) int { return cmp.Compare(x.order, y.order) })[:count]
}

func (b *builder) start(h records.Header, start *records.RunStart) {
	// A harness that retries a call may give the same --run-id again.
	if earlier := b.open[h.RunID]; earlier != nil {
		b.unended(earlier, "had not ended when another run started with its id")
	}
	r := b.runOf(h)
	r.started = true
	r.describe(start)
	r.Command = command(start.Argv)
	r.DryRun = start.DryRun
	b.usePolicy(r, start.PolicySHA256, start.Policy, start.Warnings).Starts++
	var unenforced []string
	for name, mechanism := range start.Enforcement {
		if mechanism == records.None {
			unenforced = append(unenforced, name)
		}
	}
	slices.Sort(unenforced)
	if unenforced != nil {
		r.detail("not enforced: " + strings.Join(unenforced, ", "))
	}
}

// describe says whose the run is.
func (r *run) describe(start *records.RunStart) {
	r.User = clip(start.User, maxNameBytes)
	r.Host = clip(start.Host, maxNameBytes)
	r.Agent = clip(start.Agent, maxNameBytes)
	r.Task = clip(start.Task, maxNameBytes)
	r.Tool = clip(start.Tool, maxNameBytes)
}

func (b *builder) reload(r *run, reload *records.PolicyReload) {
	if reload.Error != "" {
		r.detail("a reload failed and left the policy as it was: " + reload.Error)
		return
	}
	b.usePolicy(r, reload.PolicySHA256, reload.Policy, reload.Warnings).Reloads++
}

func (b *builder) usePolicy(r *run, digest string, text json.RawMessage, warnings []string) *policy {
	const digestBytes = 64
	digest = clip(digest, digestBytes)
	if len(r.Policies) == maxRunDetails {
		// The last one stays, because the run ended under it.
		r.Policies = r.Policies[:maxRunDetails-1]
		r.detail("more reloads than are listed")
	}
	r.Policies = append(r.Policies, digest)
	p := b.policies[digest]
	if p != nil {
		return p
	}
	warnings, bytes := clipList(warnings)
	p = &policy{SHA256: digest, Policy: text, Warnings: warnings}
	if b.policyRoom.take(bytes + len(text)) {
		b.policies[digest] = p
		b.Policies = append(b.Policies, p)
	} else {
		b.Totals.UnlistedPolicies++
	}
	return p
}

// detail adds a note that a file could repeat without end.
func (r *run) detail(note string) {
	note = clip(note, maxNameBytes)
	if len(r.Notes) < maxRunDetails && !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

func (r *run) lacks(note string) {
	r.incomplete = true
	r.Notes = append(r.Notes, note)
}

func (b *builder) end(r *run, end *records.RunEnd) {
	for _, m := range r.members {
		more := min(max(end.Repeats[m.seq], 1), maxRepeats) - 1
		b.Groups[m.group].Count += more
		if m.violation {
			b.Totals.Occurrences += more
		}
	}
	r.ExitCode = new(end.ExitCode)
	r.Reason = clip(end.Reason, maxNameBytes)
	if end.Error != "" {
		r.detail(end.Error)
	}
	if !end.RecordsComplete {
		r.lacks("records are incomplete")
	}
	// A release that kept no trail names no user either.
	if !end.ActivityComplete && r.User != "" {
		b.Totals.IncompleteTrails++
		r.detail("its trail is incomplete")
	}
	if end.ViolationCount != r.earlierViolations+r.Violations {
		r.lacks(fmt.Sprintf("wrote %s, but %d found", plural(end.ViolationCount, "violation"), r.earlierViolations+r.Violations))
	}
	b.retire(r)
}

func (b *builder) unended(r *run, note string) {
	b.Totals.UnendedRuns++
	r.Notes = append(r.Notes, note)
	b.retire(r)
}

func (b *builder) retire(r *run) {
	delete(b.open, r.ID)
	b.members -= len(r.members)
	r.members = nil
	// A run that could not start has only an end, and lacks nothing.
	if !r.started && r.Reason != string(records.Error) {
		r.lacks("its start is missing")
	}
	if r.incomplete {
		b.Totals.IncompleteRuns++
	}
	// Runs with notes have room of their own, so that plain ones cannot crowd them out.
	room := &b.plainRunRoom
	if r.Notes != nil {
		room = &b.notedRunRoom
	}
	isListed := room.take(0)
	if r.Session != "" && r.hasEnded() {
		b.ended.keep(r, isListed)
	}
	if isListed {
		b.Runs = append(b.Runs, r)
	} else {
		b.Totals.UnlistedRuns++
	}
}
