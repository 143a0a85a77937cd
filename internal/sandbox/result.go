package sandbox

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/tracecontext"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// writeFirstRecord returns once run_start is written.
func (p *Process) writeFirstRecord() error {
	s := p.sandbox
	policy, err := s.policyInForce()
	if err != nil {
		return err
	}
	p.result.PolicySHA256 = policy.sha256
	if s.Plan.Policy.Watch != policies.WatchAll && p.spawned != nil {
		p.markIncomplete()
	}
	return p.journal.Start(records.RunStart{
		TraceParent:  p.traceParent(),
		Agent:        cmp.Or(p.command.Agent, s.config.Agent),
		Task:         cmp.Or(p.command.Task, s.config.Task),
		Argv:         append([]string{}, p.command.Argv...),
		Tool:         p.call.Tool,
		Workdir:      s.Plan.Host.Workdir,
		Cwd:          p.otherDir(),
		Policy:       policy.json,
		PolicySHA256: policy.sha256,
		PolicyFile:   s.Plan.Policy.File(),
		Warnings:     p.standingWarnings(),
		Enforcement:  p.result.Enforcement,
		DryRun:       s.config.DryRun,
	})
}

// otherDir returns where the command starts, unless that is the workdir.
func (p *Process) otherDir() string {
	s := p.sandbox
	if p.dir == s.dry.inCopy(s.Plan.Host.Workdir) {
		return ""
	}
	return s.dry.original(p.dir)
}

// standingWarnings returns the plan's warnings, and those noted for the command.
func (p *Process) standingWarnings() []string {
	warnings := []string{}
	if plan := p.sandbox.Plan; plan != nil {
		warnings = append(warnings, plan.Warnings...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return append(warnings, p.notes...)
}

// enforcement says what enforces each protection that the policy asks for.
func (p *Process) enforcement() records.Enforcement {
	s := p.sandbox
	c := p.cell.Load()
	e := records.Enforcement{}
	set := func(key string, asked, inKernel bool) {
		switch {
		case asked && inKernel:
			e[key] = records.Kernel
		case asked:
			e[key] = records.Supervisor
		}
	}
	limits := s.Plan.Policy.Limits
	set("files", true, !s.files.Sealed())
	set("syscalls", true, true)
	set("network", true, false)
	set("signals", true, s.files.ScopesSignals())
	set("exec", s.files.LimitsExec(), s.Plan.Policy.Exec.Restricted)
	set("timeout", p.timeout > 0, false)
	set("output", limits.Output > 0, false)
	set("file_size", limits.FileSize > 0, true)
	set("memory", limits.Memory > 0, true)
	set("pids", limits.Pids > 0, true)
	set("cpus", limits.CPUs > 0, true)
	set("cpu_time", limits.CPUTime > 0, !s.lasting)
	for _, key := range c.group.Watched() {
		e[key] = records.Supervisor
	}
	return e
}

// conclude settles the result and writes the last record. startErr says why the
// command has no process, if it has none.
func (p *Process) conclude(startErr error) (*records.Result, error) {
	if startErr != nil {
		p.stop(failure(startErr))
	}
	result := &p.result
	var err error
	stopped := p.ending.Load()
	if stopped != nil {
		result.Reason = stopped.reason
		result.ExitCode = stopped.exitCode
		err = stopped.err
	}
	if err != nil {
		result.Error = err.Error()
	}
	result.StdoutTruncated = p.stdio.truncated[1].Load()
	result.StderrTruncated = p.stdio.truncated[2].Load()

	p.noteChanges()
	unwritten := p.writeLastRecord()
	if unwritten == nil || err != nil {
		return result, err
	}
	result.Error = unwritten.Error()
	if stopped == nil {
		result.Reason = records.Error
		result.ExitCode = ExitCannotStart
	}
	return result, unwritten
}

// writeLastRecord also puts what the journal has gathered in the result.
func (p *Process) writeLastRecord() (err error) {
	result := &p.result
	standing := p.sandbox.secrets.RedactAll(p.standingWarnings())

	p.mu.Lock()
	journal := p.journal
	p.journal = journal.Sequel()
	p.returned = true
	result.Warnings = slices.Concat(standing, p.warnings)
	p.mu.Unlock()

	if result.Warnings == nil {
		result.Warnings = []string{}
	}
	result.Approvals = journal.Approvals()
	if !p.deadline.IsZero() {
		overdue := time.AfterFunc(time.Until(p.deadline), journal.Overdue)
		defer overdue.Stop()
	}
	result.Violations, err = journal.End(&result.RunEnd)
	return err
}

// traceParent drops what is not valid, as W3C Trace Context asks. Only a sandbox that is
// this one command's takes it from the environment.
func (p *Process) traceParent() string {
	text := p.command.TraceParent
	if text == "" && !p.sandbox.lasting {
		text = os.Getenv("TRACEPARENT")
	}
	parent, isValid := tracecontext.Parse(text)
	if !isValid {
		return ""
	}
	return parent.String()
}
