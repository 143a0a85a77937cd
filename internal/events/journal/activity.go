package journal

// Activity is held for a moment, so that repeats fold into one record. Each
// distinct activity is written within foldFor, and whatever repeats it after
// that is written once more, at the end. So a loop costs two records at most.

import (
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

const (
	foldFor = 2 * time.Second
	// These are for each kind, and apart from the bounds on violations.
	maxActivitiesPerKind    = 5000
	maxActivityBytesPerKind = 2 << 20
	// maxArgvBytes keeps a few long command lines from using up the allowance.
	maxArgvBytes = 2 << 10
)

type activityIdentity struct {
	kind                            records.Kind
	operation, target, binary, argv string
	status                          int
}

// foldedActivity is all that has happened under one identity and is not yet written.
type foldedActivity struct {
	records.Activity
	unwritten bool
}

// activities is a run's trail. The journal's lock guards it.
type activities struct {
	all        []*foldedActivity // in the order in which they first happened
	byIdentity map[activityIdentity]*foldedActivity
	used       map[records.Kind]tally
	written    int         // how many of all have had a record
	timer      *time.Timer // nil unless some are waiting for their first
	incomplete bool
}

// Did records something that was allowed, or folds it into an earlier record.
func (j *Journal) Did(a records.Activity) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended {
		return
	}
	j.redactActivity(&a)
	folded := j.activities.find(a)
	if folded == nil {
		j.activities.incomplete = true
		return
	}
	if !folded.unwritten {
		a.Time = time.Now().UTC()
		*folded = foldedActivity{Activity: a, unwritten: true}
		j.scheduleActivities()
		return
	}
	folded.Count += a.Count
	folded.BytesSent += a.BytesSent
	folded.BytesReceived += a.BytesReceived
}

// MarkActivityIncomplete notes that something may have been allowed without a record.
func (j *Journal) MarkActivityIncomplete() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.activities.incomplete = true
}

// find returns where to fold an activity, or nil if it is new and there is no room.
func (t *activities) find(a records.Activity) *foldedActivity {
	id := activityIdentity{a.Kind, a.Operation, a.Target, a.Binary, strings.Join(a.Argv, "\x00"), a.Status}
	if folded := t.byIdentity[id]; folded != nil {
		return folded
	}
	used := t.used[a.Kind]
	if used.records >= maxActivitiesPerKind || used.bytes >= maxActivityBytesPerKind {
		return nil
	}
	if t.used == nil {
		t.used = map[records.Kind]tally{}
		t.byIdentity = map[activityIdentity]*foldedActivity{}
	}
	const stringHeaderBytes = 16
	size := len(id.operation) + len(id.target) + len(a.From) + len(id.binary) + len(id.argv) + stringHeaderBytes*len(a.Argv)
	t.used[a.Kind] = tally{used.records + 1, used.bytes + size}
	folded := new(foldedActivity)
	t.byIdentity[id] = folded
	t.all = append(t.all, folded)
	return folded
}

func (j *Journal) scheduleActivities() {
	t := &j.activities
	if t.timer != nil || t.written == len(t.all) || !j.writing {
		return
	}
	t.timer = time.AfterFunc(foldFor, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		t.timer = nil
		if !j.ended {
			j.writeActivities(t.all[t.written:])
		}
	})
}

// finishActivities writes all that is left.
func (j *Journal) finishActivities() {
	t := &j.activities
	if t.timer != nil {
		t.timer.Stop()
	}
	if j.writing {
		j.writeActivities(t.all)
	}
}

// writeActivities takes one place in the queue, and only while most are free,
// so that no other record is ever lost to a flood of activity.
func (j *Journal) writeActivities(batch []*foldedActivity) {
	j.activities.written = len(j.activities.all)
	var lines []byte
	for _, folded := range batch {
		if !folded.unwritten {
			continue
		}
		folded.unwritten = false
		happened := folded.Time
		folded.Header = j.header("activity")
		folded.Time = happened
		lines = append(lines, line(folded.Activity)...)
	}
	if lines == nil {
		return
	}
	j.keep(lines)
	switch {
	case len(j.queue) >= queueLength/4:
		j.activities.incomplete = true
	case j.queue != nil:
		j.queue <- &lines
	}
}

// redactActivity cuts the arguments only once they are masked, as a secret that
// was cut in two could no longer be recognised.
func (j *Journal) redactActivity(a *records.Activity) {
	j.redact(&a.Operation, &a.Target, &a.From, &a.Binary)
	if a.Argv == nil {
		return
	}
	a.Argv = j.secrets.RedactArgv(a.Argv)
	room := maxArgvBytes
	for i, word := range a.Argv {
		if len(word) >= room {
			a.Argv = append(a.Argv[:i:i], cut(word, room))
			a.ArgvTruncated = true
			return
		}
		room -= len(word) + 1
	}
}

// cut returns a copy of text's start, so that the rest can be freed.
func cut(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:maxBytes], ""))
}
