package sandbox

import (
	"slices"

	"github.com/sandboxd/sandboxd/internal/events"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// maxLateWarnings bounds those that a tool can provoke.
const maxLateWarnings = 100

// handle is the command's sink.
func (p *Process) handle(event events.Event) {
	switch e := event.(type) {
	case events.Verdict:
		p.report(e)
	case events.Activity:
		p.recordActivity(e.Record())
	case events.Traffic:
		p.recordActivity(e.Record())
	case events.Approval:
		p.recordApproval(e)
	case events.Warning:
		p.warn(e.Text)
	case events.Unrecorded:
		p.markIncomplete()
		p.markActivityIncomplete()
	}
}

// report records what was refused, or what the tool policy let through or held up.
func (p *Process) report(verdict events.Verdict) {
	v := p.sandbox.recordOf(verdict)
	if v.Decision == records.Allow || v.Decision == records.RequiresApproval {
		p.recordDecision(v)
		return
	}
	p.recordViolation(v)
	if p.sandbox.Plan.Policy.OnViolation == policies.Kill && v.Decision != records.Warn {
		p.stop(ending{reason: records.PolicyViolation, exitCode: ExitRefused})
	}
}

// explainFailure records the refused probes that a command may have given up at.
func (p *Process) explainFailure() {
	attached := p.attached.Load()
	if p.result.ExitCode == 0 || attached == nil {
		return
	}
	for _, probe := range attached.RefusedProbes() {
		p.recordViolation(p.sandbox.recordOf(probe))
	}
}

func (p *Process) recordActivity(a records.Activity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal.Did(p.sandbox.dry.originalActivity(a))
}

func (p *Process) markActivityIncomplete() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal.MarkActivityIncomplete()
}

func (p *Process) recordDecision(v records.Violation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal.Decided(v)
}

func (p *Process) recordViolation(v records.Violation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	record, fresh := p.journal.Add(v)
	if !fresh {
		return
	}
	if p.returned || p.command.Unattended {
		p.sandbox.keepForNextResult(record)
	}
	if !p.returned {
		queueCallback(&p.callbacks, p.command.OnViolation, record)
	}
}

func (p *Process) recordApproval(a events.Approval) {
	p.mu.Lock()
	record, fresh := p.journal.Approval(a.Approval)
	if fresh {
		queueCallback(&p.callbacks, p.command.OnApproval, record)
	}
	p.mu.Unlock()
	p.notify(a, record)
	// Before the tool starts, a prompt on the terminal may follow, and what the
	// callback prints must not land in the middle of it.
	if p.sandbox.config.Dedicated && p.attached.Load() == nil {
		p.callbacks.wait()
	}
}

func (p *Process) recordReload(reload records.PolicyReload) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal.Reloaded(reload)
}

// markIncomplete notes that something may have been blocked without a record.
func (p *Process) markIncomplete() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.journal.MarkIncomplete()
}

func (p *Process) hasViolations() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.journal.Any()
}

// warn passes on a warning that arises while the tool runs.
func (p *Process) warn(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text = p.journal.Redact(text)
	if len(p.warnings) < maxLateWarnings && !slices.Contains(p.warnings, text) {
		p.warnings = append(p.warnings, text)
		queueCallback(&p.callbacks, p.command.OnWarning, text)
	}
}

// note adds a warning to the result, without calling OnWarning.
func (p *Process) note(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes = append(p.notes, text)
}
