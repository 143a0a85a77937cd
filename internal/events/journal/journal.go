// Package journal masks, numbers, counts and writes the records of one run.
package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// The bounds are for each kind, so that a flood of one kind cannot hide a
	// violation of another.
	maxRecordsPerKind = 1000
	maxBytesPerKind   = 2 << 20
	// queueLength holds every record that a run can make, so Add never blocks.
	queueLength = 2 * 8 * maxRecordsPerKind
	// These bound what one run records of the tool policy.
	maxDecisions     = 100_000
	maxApprovalBytes = 64 << 20
)

type identity struct {
	kind                      records.Kind
	operation, target, binary string
	reason                    string // for requests, calls and commands, which differ in ways that a target does not show
}

type tally struct{ records, bytes int }

// Journal is safe for concurrent use. Adding a violation never waits for the
// output, so a stalled reader cannot hold up enforcement.
type Journal struct {
	runID    string
	session  string
	out      io.Writer
	onError  func(error)
	queue    chan *[]byte
	drained  chan error
	patience patience

	mu                       sync.Mutex
	secrets                  *secrets.Keeper
	seq                      int
	violations               []records.Violation
	seen                     map[identity]int
	used                     map[records.Kind]tally
	approvals                []records.Approval
	approvalBytes, decisions int
	activities               activities
	trail                    func(lines []byte)
	writing                  bool // run_start is out, or for a sequel run_end
	incomplete               bool
	ended                    bool
}

// New returns a journal that writes JSON Lines to out, if it is not nil.
// onError is called once if a violation cannot be written.
func New(runID string, out io.Writer, onError func(error)) *Journal {
	return &Journal{runID: runID, out: out, onError: onError, patience: newPatience(), seen: map[identity]int{}, used: map[records.Kind]tally{}}
}

// SetSession names the session in every record. Call it before any.
func (j *Journal) SetSession(name string) { j.session = name }

// SetTrail has every record passed to trail as well, in whole lines, whether or
// not there is an output. trail must not wait. Call it before Start.
func (j *Journal) SetTrail(trail func(lines []byte)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.trail = trail
}

// keep passes records to the trail.
func (j *Journal) keep(lines []byte) {
	if j.trail != nil && j.writing {
		j.trail(lines)
	}
}

// emit passes a record to the trail, and queues it for the output if there is room.
func (j *Journal) emit(data []byte) {
	j.keep(data)
	// Half of the queue is more than violations can fill.
	switch {
	case len(j.queue) >= queueLength/2:
		j.incomplete = true
	case j.queue != nil:
		j.queue <- &data
	}
}

func (j *Journal) header(recordType string) records.Header {
	j.seq++
	return records.Header{V: 1, Type: recordType, Time: time.Now().UTC(), RunID: j.runID, Session: j.session, Seq: j.seq}
}

// Start writes the first record, and returns once it is written.
func (j *Journal) Start(start records.RunStart) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	start.Header = j.header("run_start")
	j.writing = j.out != nil || j.trail != nil
	if !j.writing {
		return nil
	}
	start.User = callerName()
	start.Host = hostName()
	j.redactStart(&start)
	// The policy would be most of each run's history. Its digest stays.
	brief := start
	brief.Policy = nil
	j.keep(line(brief))
	if j.out == nil {
		return nil
	}
	start.Policy = j.secrets.RedactJSON(start.Policy)
	if err := j.write(line(start)); err != nil {
		j.out, j.incomplete = nil, true
		return err
	}
	j.queue, j.drained = make(chan *[]byte, queueLength), make(chan error, 1)
	go func() { j.drained <- j.drain() }()
	return nil
}

// Add records a violation and returns the record, or counts it if it is a repeat.
func (j *Journal) Add(v records.Violation) (record records.Violation, fresh bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.redactViolation(&v)
	id := identity{v.Kind, v.Operation, v.Target, v.Binary, string(v.Decision)}
	if v.Kind == records.HTTP || v.Kind == records.Tool || v.Kind == records.Exec {
		id.reason += v.Reason
	}
	if i, ok := j.seen[id]; ok {
		j.violations[i].Count++
		return v, false
	}
	used := j.used[v.Kind]
	if j.ended || used.records >= maxRecordsPerKind || used.bytes >= maxBytesPerKind {
		j.incomplete = true
		return v, false
	}
	v.Header, v.Decision = j.header("violation"), cmp.Or(v.Decision, records.Deny)
	if v.Policies == nil {
		v.Policies = []string{}
	}
	data := line(v)
	j.used[v.Kind] = tally{used.records + 1, used.bytes + len(data)}
	j.keep(data)
	if j.queue != nil {
		j.queue <- &data
	}
	v.Count = 1
	j.seen[id] = len(j.violations)
	j.violations = append(j.violations, v)
	return v, true
}

// takes reports whether a record that is no violation has anywhere to go.
func (j *Journal) takes() bool { return j.writing && !j.ended }

// Reloaded records a change of policy.
func (j *Journal) Reloaded(reload records.PolicyReload) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.takes() {
		j.redactReload(&reload)
		reload.Header = j.header("policy_reload")
		j.emit(line(reload))
	}
}

// Decided records an action that the tool policy let through or held up.
func (j *Journal) Decided(v records.Violation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.decisions++; j.decisions > maxDecisions {
		j.incomplete = true
	} else if j.takes() {
		j.redactViolation(&v)
		v.Header = j.header("decision")
		j.emit(line(v))
	}
}

// Approval records a step of an approval, and returns the record.
func (j *Journal) Approval(a records.Approval) (record records.Approval, fresh bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.redactApproval(&a)
	if j.approvalBytes += len(a.Shown) + len(a.Action); j.ended || j.approvalBytes > maxApprovalBytes {
		j.incomplete = true
		return a, false
	}
	if a.Header = j.header("approval"); a.Outcome != records.Pending {
		j.approvals = append(j.approvals, a)
	}
	if j.takes() {
		j.emit(line(a))
	}
	return a, true
}

// Approvals returns those that came to an outcome.
func (j *Journal) Approvals() []records.Approval {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.approvals
}

// Any reports whether a violation has been recorded.
func (j *Journal) Any() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.violations) > 0
}

// MarkIncomplete notes that something may have been blocked without a record.
func (j *Journal) MarkIncomplete() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.incomplete = true
}

// End completes and writes the last record, and returns the violations.
func (j *Journal) End(end *records.RunEnd) ([]records.Violation, error) {
	j.mu.Lock()
	j.ended = true
	j.finishActivities()
	end.ActivityComplete = !j.activities.incomplete
	j.redactEnd(end)
	end.Header, end.ViolationCount, end.RecordsComplete = j.header("run_end"), len(j.violations), !j.incomplete
	end.Repeats = map[int]int{}
	violations := append([]records.Violation{}, j.violations...)
	j.mu.Unlock()
	for _, v := range violations {
		if v.Count > 1 {
			end.Repeats[v.Seq] = v.Count
		}
	}
	j.keep(line(*end))
	var err error
	if j.queue != nil {
		close(j.queue)
		err = <-j.drained
	}
	if err == nil && j.out != nil {
		err = j.write(line(*end))
	}
	end.RecordsComplete = end.RecordsComplete && err == nil
	end.ActivityComplete = end.ActivityComplete && err == nil
	return violations, err
}

func (j *Journal) drain() error {
	for lines := range j.queue {
		for data := range bytes.Lines(*lines) {
			if err := j.write(data); err != nil {
				j.onError(err)
				return err
			}
		}
	}
	return nil
}

func line[R records.RunStart | records.Violation | records.Activity | records.PolicyReload | records.Approval | records.RunEnd](record R) []byte {
	data, _ := json.Marshal(record) // these types always encode
	return append(data, '\n')
}
