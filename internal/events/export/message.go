package export

import (
	"fmt"

	"github.com/sandboxd/sandboxd/records"
)

// message is an event in one line, for a person.
func (e Event) message() string {
	text := e.Type
	switch v := e.verdict(); {
	case v != nil:
		text = fmt.Sprintf("%s %s %s: %s", v.Decision, v.Operation, v.Target, v.Reason)
	case e.Start != nil:
		text = "started " + e.run.program
	case e.End != nil:
		text = fmt.Sprintf("ended with status %d (%s)", e.End.ExitCode, e.End.Reason)
	case e.Activity != nil:
		text = e.Activity.Operation + " " + e.Activity.Target
	case e.Approval != nil:
		text = fmt.Sprintf("approval %s is %s", e.Approval.ID, e.Approval.Outcome)
	case e.Reload != nil && e.Reload.Error != "":
		text = "the policy was not reloaded: " + e.Reload.Error
	case e.Reload != nil:
		text = "the policy has changed"
	}
	return records.Printable(text)
}
