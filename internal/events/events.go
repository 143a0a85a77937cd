// Package events is what happens in a sandbox, as values. The broker, the
// gateway and the gate emit them, and each sink takes those that it needs.
package events

import (
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

// Event is a Verdict, an Activity, a Traffic, an Approval, a Warning or an Unrecorded.
type Event interface{ isEvent() }

// Sink takes the events of one command. It is called from many goroutines, and
// must not wait: the tool's calls wait for it.
type Sink func(Event)

// Verdict is a decision about something that a tool attempted.
type Verdict struct {
	Attempt  Attempt
	By       Process
	Decision records.Decision // empty means Deny
	Policies []string
	Reason   string
	// Lacks is what the policy would need to allow the attempt. The tool chooses
	// what it is refused, so this must pass advice before it is offered as a fix.
	Lacks grant.Grant
}

// Process is who made an attempt.
type Process struct {
	Binary string
	PID    int
}

// Approval says that a person is being asked, or what came of that.
type Approval struct {
	records.Approval
	// IsNew is set once for each question, however many commands wait for it.
	IsNew   bool
	Summary string // of a new question
}

// Warning is something that the user should know, and that blocked nothing.
type Warning struct{ Text string }

// Unrecorded says that something may have happened without a Verdict or an Activity.
type Unrecorded struct{}

func (Verdict) isEvent()    {}
func (Approval) isEvent()   {}
func (Warning) isEvent()    {}
func (Unrecorded) isEvent() {}
