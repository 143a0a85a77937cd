package approvals

import (
	"fmt"

	"github.com/sandboxd/sandboxd/records"
)

// Record describes the request, and how far it has got, for a run's records.
func (e *Entry) Record() records.Approval {
	r := records.Approval{
		ID: e.ID, Outcome: records.Outcome(e.State), By: e.By, Role: e.Role, For: string(e.For), Comment: e.Comment,
		Action: e.Action, Shown: e.Show(), Policies: e.Policies, Reason: e.Reason, Expires: e.Expires,
	}
	if !e.Until.IsZero() {
		r.Expires = e.Until
	}
	return r
}

// FinalRecord is Record for a request that nobody waits on any more.
func (e *Entry) FinalRecord() records.Approval {
	r := e.Record()
	if e.State == Pending {
		r.Outcome = records.Withdrawn
	}
	return r
}

// WhyNot tells the agent why it has no approval. It is empty if it has one.
func (e *Entry) WhyNot() string {
	switch {
	case e.State == Denied && e.Comment != "":
		return fmt.Sprintf("%s denied it, and said: %s", e.By, e.Comment)
	case e.State == Denied:
		return fmt.Sprintf("%s denied it.", e.By)
	case e.State == Expired:
		return "Nobody approved it in time."
	case e.State == Pending:
		return GivenUp
	}
	return ""
}

// GivenUp is WhyNot for a request that was withdrawn.
const GivenUp = "It was given up before anyone answered."

// CouldNotAsk is WhyNot for a request that was never stored.
func CouldNotAsk(cause error) string {
	return fmt.Sprintf("Approval could not be asked for: %v.", cause)
}
