// Package export turns records into what a security team's tools read: OCSF events, and
// OTLP logs and spans. Records are masked when they are written, and this adds no secret.
//
// Both formats are written as JSON by hand. Their own libraries work at initialisation,
// which every run would pay for, so those only read our output back in the tests.
package export

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/tracecontext"
	"github.com/sandboxd/sandboxd/records"
)

// maxRuns bounds the runs that are remembered. A session's command can write records after
// its end, so the oldest make room, and not those that have ended.
const maxRuns = 10_000

// run is what the first record says that every later event repeats.
type run struct {
	user, host, agent, workdir, policySHA256 string
	program                                  string
	began                                    time.Time
	traceID, spanID, parentSpanID            string
}

// Event is a record, with what is known of its run.
type Event struct {
	records.Record
	run run
}

// Runs follows a series of records. The zero value is ready.
type Runs struct {
	byID  map[string]*run
	order []string
}

// Place returns a record's event. A run whose start was not seen has no user, host or parent.
func (all *Runs) Place(r records.Record) Event {
	// A harness chooses a run's id, and may use it again in another session.
	id := r.Session + "\x00" + r.RunID
	known := all.byID[id]
	if known != nil && r.Start == nil {
		return Event{r, *known}
	}
	if all.byID == nil {
		all.byID = map[string]*run{}
	}
	if known == nil {
		all.order = append(all.order, id)
	}
	if len(all.order) > maxRuns {
		delete(all.byID, all.order[0])
		all.order = all.order[1:]
	}
	all.byID[id] = newRun(id, r)
	return Event{r, *all.byID[id]}
}

// newRun derives its ids from the record, so that exporting a file again gives the same ones.
func newRun(id string, first records.Record) *run {
	sum := sha256.Sum256([]byte(id + first.Time.UTC().Format(time.RFC3339Nano)))
	r := &run{began: first.Time, traceID: hex.EncodeToString(sum[:16]), spanID: hex.EncodeToString(sum[16:24])}
	start := first.Start
	if start == nil {
		return r
	}
	r.user, r.host, r.agent, r.workdir, r.policySHA256 = start.User, start.Host, start.Agent, start.Workdir, start.PolicySHA256
	if len(start.Argv) > 0 {
		r.program = fmt.Sprintf("%.256s", start.Argv[0])
	}
	if parent, isValid := tracecontext.Parse(start.TraceParent); isValid {
		r.traceID, r.parentSpanID = parent.TraceID, parent.SpanID
	}
	return r
}

// verdict returns the record if it is a violation or a decision.
func (e Event) verdict() *records.Violation {
	if e.Violation != nil {
		return e.Violation
	}
	return e.Decision
}

// whole returns the record with all its fields, but for the policy, whose hash names it.
func (e Event) whole() any {
	switch {
	case e.Start != nil:
		start := *e.Start
		start.Policy = nil
		return start
	case e.Reload != nil:
		reload := *e.Reload
		reload.Policy = nil
		return reload
	case e.verdict() != nil:
		return e.verdict()
	case e.Activity != nil:
		return e.Activity
	case e.Approval != nil:
		return e.Approval
	case e.End != nil:
		return e.End
	}
	return e.Header
}
