package events

import "github.com/sandboxd/sandboxd/records"

// Activity is something that a tool was allowed to do.
type Activity struct {
	Attempt Attempt
	By      Process

	Argv          []string // of a program
	ArgvTruncated bool
	Status        int // of a request, if the server answered
}

// Traffic is what a connection has carried since its Activity, or its last Traffic.
type Traffic struct {
	Target         string
	By             Process
	Sent, Received int64
}

func (Activity) isEvent() {}
func (Traffic) isEvent()  {}

// Record describes the activity for the journal.
func (a Activity) Record() records.Activity {
	kind, operation, target := describe(a.Attempt)
	return records.Activity{
		Kind: kind, Operation: operation, Target: target, Binary: a.By.Binary, PID: a.By.PID, Count: 1,
		Argv: a.Argv, ArgvTruncated: a.ArgvTruncated, Status: a.Status,
	}
}

// Record describes the traffic as a repeat of its connection that counts for none.
func (t Traffic) Record() records.Activity {
	record := Activity{Attempt: Connect{Target: t.Target}, By: t.By}.Record()
	record.Count = 0
	record.BytesSent = t.Sent
	record.BytesReceived = t.Received
	return record
}
