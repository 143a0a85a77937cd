package sandbox

import (
	"slices"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

// recordChanges gives each changed file an activity record, unless it has one.
func (p *Process) recordChanges(outcome history.Outcome, recorded []records.Change) {
	known := map[records.Change]bool{}
	for _, change := range recorded {
		known[change] = true
	}
	for _, c := range outcome.Changes[:min(len(outcome.Changes), maxListedChanges)] {
		if len(known) == 0 || !known[p.masked(c.Change)] {
			p.recordActivity(records.Activity{Kind: records.File, Operation: string(c.Kind), Target: c.Path, From: c.From, Binary: c.Binary, PID: c.PID, Count: 1})
		}
	}
	// Where no unsaved file explains it, changes are missing from the list.
	mayLackSome := !outcome.Complete && !slices.ContainsFunc(outcome.Changes, func(c history.Change) bool { return c.Unsaved != "" })
	if mayLackSome || len(outcome.Changes) > maxListedChanges {
		p.markActivityIncomplete()
	}
}

// masked is a change as a result may show it. A file's name can hold a secret.
func (p *Process) masked(c records.Change) records.Change {
	c.Path = p.sandbox.secrets.Redact(c.Path)
	c.From = p.sandbox.secrets.Redact(c.From)
	return c
}

// recordLateChanges is for what a command left running, once that has ended.
func (p *Process) recordLateChanges() { p.recordChanges(p.history.Ended(), p.result.Changes) }
