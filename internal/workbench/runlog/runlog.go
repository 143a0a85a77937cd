// Package runlog tells what the runs in a workdir did, from their history.
//
// The tool chose its paths, hosts and arguments, so none of them is trusted.
package runlog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

// Entry is one run, or one undo.
type Entry struct {
	RunID   string    `json:"run_id"`
	Session string    `json:"session,omitempty"`
	Started time.Time `json:"started"`
	Workdir string    `json:"workdir"`
	User    string    `json:"user,omitempty"`
	Host    string    `json:"host,omitempty"`
	Agent   string    `json:"agent,omitempty"`
	Task    string    `json:"task,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	Argv    []string  `json:"argv,omitempty"`
	Cwd     string    `json:"cwd,omitempty"`

	// Running says that some process of it lives, even if the command has returned.
	Running bool `json:"running"`
	// ExitCode is nil for an undo, and for a command that has not ended or whose supervisor was killed.
	ExitCode *int           `json:"exit_code"`
	Reason   records.Reason `json:"reason,omitempty"`
	Error    string         `json:"error,omitempty"`
	Usage    *records.Usage `json:"usage,omitempty"`

	Undoes   []string `json:"undoes,omitempty"`
	UndoneBy []string `json:"undone_by,omitempty"`
	// DryRun says that its changes were only kept. Applies names the dry run whose changes it made.
	DryRun  bool   `json:"dry_run,omitempty"`
	Applies string `json:"applies,omitempty"`

	Changes     []Change            `json:"changes"`
	Programs    []records.Activity  `json:"programs"`
	Connections []records.Activity  `json:"connections"`
	Requests    []records.Activity  `json:"requests"`
	Violations  []records.Violation `json:"violations"`
	Approvals   []records.Approval  `json:"approvals"`

	UndoComplete     bool `json:"undo_complete"`
	ActivityComplete bool `json:"activity_complete"`
	RecordsComplete  bool `json:"records_complete"`
}

// Change is a changed path.
type Change struct {
	records.Change
	// Unsaved says why it cannot be undone, if it cannot.
	Unsaved string `json:"unsaved,omitempty"`
	Undone  bool   `json:"undone,omitempty"`

	isDir bool
}

// Query chooses runs. The zero value takes them all.
type Query struct {
	// Run is an id, or the start of one.
	Run     string
	Session string
	// Most bounds how many are given, unless it is 0.
	Most int
}

// Each gives the runs that match to visit, newest first, until that fails.
func Each(store history.Store, q Query, visit func(*Entry) error) error {
	var only *history.Run
	if q.Run != "" {
		var err error
		only, err = store.Find(q.Run)
		if err != nil {
			return err
		}
		if q.Session != "" && only.Session != q.Session {
			return fmt.Errorf("%w as %.200q in the session %.200q", history.ErrNoRun, only.RunID, q.Session)
		}
	}
	later := undos{}
	count := 0
	var errVisit error
	err := store.Each(func(run *history.Run) bool {
		matches := (only == nil || run.RunID == only.RunID) && (q.Session == "" || run.Session == q.Session)
		if !matches && len(run.Undoes) == 0 {
			return true
		}
		entry := describe(run)
		later.mark(entry)
		later.add(entry)
		if !matches {
			return true
		}
		errVisit = visit(entry)
		count++
		return errVisit == nil && only == nil && count != q.Most
	})
	if err != nil {
		return err
	}
	return errVisit
}

func describe(run *history.Run) *Entry {
	e := &Entry{
		RunID: run.RunID, Session: run.Session, Started: run.Started, Workdir: string(run.Workdir),
		Running: run.Live, Undoes: run.Undoes, UndoComplete: run.Complete(),
		DryRun: run.DryRun, Applies: run.Applies,
		Changes: []Change{}, Violations: []records.Violation{}, Approvals: []records.Approval{},
	}
	for _, c := range run.Changes() {
		e.Changes = append(e.Changes, Change{Change: c.Change, Unsaved: c.Unsaved, isDir: isDir(c)})
	}
	if e.isUndo() || e.Applies != "" {
		e.ActivityComplete = true
		e.RecordsComplete = true
	}
	activities := map[records.Kind][]records.Activity{}
	for record, err := range records.Read(bytes.NewReader(bytes.Join(run.Records, nil))) {
		switch {
		case err != nil: // only a command line of many megabytes cannot be read back
		case record.Activity != nil:
			activities[record.Activity.Kind] = append(activities[record.Activity.Kind], *record.Activity)
		default:
			e.add(record)
		}
	}
	e.Programs = addUp(activities[records.Exec])
	e.Connections = addUp(activities[records.Network])
	e.Requests = addUp(activities[records.HTTP])
	return e
}

func isDir(c history.Change) bool {
	if c.After != nil {
		return c.After.Type() == unix.S_IFDIR
	}
	return c.Before.Type() == unix.S_IFDIR
}

func (e *Entry) isUndo() bool { return len(e.Undoes) > 0 }

func (e *Entry) add(record records.Record) {
	switch {
	case record.Start != nil:
		e.start(record.Start)
	case record.Violation != nil:
		record.Violation.Count = 1
		e.Violations = append(e.Violations, *record.Violation)
	case record.Approval != nil:
		isRequest := func(a records.Approval) bool { return a.ID == record.Approval.ID && a.Outcome == records.Pending }
		e.Approvals = append(slices.DeleteFunc(e.Approvals, isRequest), *record.Approval)
	case record.End != nil:
		e.end(record.End)
	}
}

func (e *Entry) start(start *records.RunStart) {
	e.User = start.User
	e.Host = start.Host
	e.Agent = start.Agent
	e.Task = start.Task
	e.Tool = start.Tool
	e.Argv = start.Argv
	e.Cwd = start.Cwd
}

func (e *Entry) end(end *records.RunEnd) {
	e.ExitCode = &end.ExitCode
	e.Reason = end.Reason
	e.Error = end.Error
	e.Usage = &end.Usage
	e.ActivityComplete = end.ActivityComplete
	e.RecordsComplete = end.RecordsComplete
	for i := range e.Violations {
		v := &e.Violations[i]
		v.Count = max(end.Repeats[v.Seq], 1)
	}
}

// addUp joins the records that repeat an earlier one.
func addUp(all []records.Activity) []records.Activity {
	type identity struct {
		operation, target, binary, argv string
		status                          int
	}
	joined := []records.Activity{}
	places := map[identity]int{}
	for _, a := range all {
		id := identity{a.Operation, a.Target, a.Binary, strings.Join(a.Argv, "\x00"), a.Status}
		place, isRepeat := places[id]
		if !isRepeat {
			places[id] = len(joined)
			joined = append(joined, a)
			continue
		}
		joined[place].Count += a.Count
		joined[place].BytesSent += a.BytesSent
		joined[place].BytesReceived += a.BytesReceived
	}
	return joined
}
