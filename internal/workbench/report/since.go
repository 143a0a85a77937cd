package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

// ParseSince reads a moment as a length of time before now, a date, or a date
// and time. Without a zone, it is in now's.
func ParseSince(text string, now time.Time) (time.Time, error) {
	spelled := strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		moment, err := time.ParseInLocation(layout, strings.ToUpper(spelled), now.Location())
		if err == nil {
			return moment, nil
		}
	}
	spelled = strings.ToLower(spelled)
	for unit, days := range map[string]int{"d": 1, "w": 7} {
		number, hasUnit := strings.CutSuffix(spelled, unit)
		count, err := strconv.ParseUint(number, 10, 16)
		if hasUnit && err == nil {
			return now.AddDate(0, 0, -days*int(count)), nil
		}
	}
	ago, err := time.ParseDuration(spelled)
	if err != nil || ago < 0 {
		return time.Time{}, fmt.Errorf("--since: %.80q is neither a length of time, such as 90m or 7d, nor a date, such as 2026-01-31 or 2026-01-31T09:00", text)
	}
	return now.Add(-ago), nil
}

// earlyRun began before --since. It joins the report if a record of it comes after.
type earlyRun struct {
	start      *records.RunStart
	violations int
}

func (e *earlyRun) size() int {
	size := len(e.start.Policy) + len(e.start.Task)
	for _, word := range e.start.Argv {
		size += len(word)
	}
	return size
}

// passOver takes a record from before --since.
func (b *builder) passOver(record records.Record) {
	b.Totals.EarlierRecords++
	early := b.early[record.RunID]
	switch {
	case record.Start != nil:
		b.takeEarly(record.RunID)
		early = &earlyRun{start: record.Start}
		if b.earlyRoom.take(early.size()) {
			b.early[record.RunID] = early
		}
	case early == nil:
	case record.Violation != nil:
		early.violations++
	case record.End != nil:
		b.takeEarly(record.RunID)
		if record.Session != "" {
			ended := &run{ID: record.RunID, Session: record.Session, ExitCode: new(record.End.ExitCode)}
			ended.describe(early.start)
			b.ended.keep(ended, false)
		}
	}
}

func (b *builder) takeEarly(id string) *earlyRun {
	early := b.early[id]
	if early != nil {
		delete(b.early, id)
		b.earlyRoom.items++
		b.earlyRoom.bytes += early.size()
	}
	return early
}

// resume opens the run of a record, if that began before --since.
func (b *builder) resume(record records.Record) {
	early := b.takeEarly(record.RunID)
	if early == nil || record.Start != nil {
		return
	}
	header := record.Header
	header.Time = early.start.Time
	b.start(header, early.start)
	b.open[record.RunID].earlierViolations = early.violations
}
