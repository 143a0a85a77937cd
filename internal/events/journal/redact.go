package journal

import (
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/records"
)

// Hide adds the run's credentials to what is masked in every record.
func (j *Journal) Hide(keeper *secrets.Keeper) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.secrets = keeper
}

// Redact masks a text as it would be in a record.
func (j *Journal) Redact(text string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.secrets.Redact(text)
}

func (j *Journal) redact(texts ...*string) {
	for _, text := range texts {
		*text = j.secrets.Redact(*text)
	}
}

// redactStart leaves the policy, which only the output gets.
func (j *Journal) redactStart(start *records.RunStart) {
	const maxAgentBytes, maxTaskBytes = 256, 4 << 10
	j.redact(&start.Tool, &start.Workdir, &start.Cwd, &start.Agent, &start.Task)
	start.Agent = cut(start.Agent, maxAgentBytes)
	start.Task = cut(start.Task, maxTaskBytes)
	start.Argv = j.secrets.RedactArgv(start.Argv)
	start.Warnings = j.secrets.RedactAll(start.Warnings)
}

func (j *Journal) redactViolation(v *records.Violation) {
	j.redact(&v.Operation, &v.Target, &v.Binary, &v.Reason)
	v.Policies = j.secrets.RedactAll(v.Policies)
	// With part of it masked, a fix would grant something else.
	if j.secrets.Redact(v.Fix) != v.Fix {
		v.Fix = ""
		v.Reason += " No fix is offered, as it would spell out a secret."
	}
}

// redactApproval masks the record alone. The request, which the approver reads
// and the answer is bound to, stays whole. See TestApproverSeesWhatRecordsMask.
func (j *Journal) redactApproval(a *records.Approval) {
	whole := a.Shown
	j.redact(&a.Shown, &a.Reason, &a.Comment)
	a.Action = j.secrets.RedactJSON(a.Action)
	a.Policies = j.secrets.RedactAll(a.Policies)
	if a.Shown != whole {
		a.Shown += "Parts of this copy are masked. Decide from: sandboxd approvals show " + a.ID + "\n"
	}
}

func (j *Journal) redactReload(reload *records.PolicyReload) {
	j.redact(&reload.Error)
	reload.Policy = j.secrets.RedactJSON(reload.Policy)
	reload.Warnings = j.secrets.RedactAll(reload.Warnings)
}

func (j *Journal) redactEnd(end *records.RunEnd) {
	j.redact(&end.Error)
	for i := range end.Killed {
		j.redact(&end.Killed[i].Binary)
	}
}
