// Package report sums up record files, in memory that does not grow with them.
//
// Nothing in a record is trusted: the tool chose its paths and host names.
// Records are not signed, so whoever can write to a file can forge its report.
package report

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

// Report is what the files held. Its lists are bounded; its totals are not.
type Report struct {
	By          []string    `json:"by"`
	Totals      totals      `json:"totals"`
	Notes       []string    `json:"notes"`
	Groups      []*group    `json:"groups"`
	Programs    []*deed     `json:"programs"`
	Connections []*deed     `json:"connections"`
	Requests    []*deed     `json:"requests"`
	Changes     []*deed     `json:"changes"`
	Approvals   []*approval `json:"approvals"`
	Runs        []*run      `json:"runs"`
	Policies    []*policy   `json:"policies"`
	Skipped     []skipped   `json:"skipped"`
}

type totals struct {
	Records          int `json:"records"`
	Runs             int `json:"runs"`
	Violations       int `json:"violations"`  // records
	Occurrences      int `json:"occurrences"` // of violations, with their repeats
	Decisions        int `json:"decisions"`
	Approvals        int `json:"approval_outcomes"`
	Activities       int `json:"activities"` // records
	UnendedRuns      int `json:"unended_runs"`
	IncompleteRuns   int `json:"incomplete_runs"`
	IncompleteTrails int `json:"incomplete_trails"`
	EarlierRecords   int `json:"earlier_records"` // than --since
	SkippedLines     int `json:"skipped_lines"`
	UnknownRecords   int `json:"unknown_records"`

	// What the bounds cost.
	FoldedRecords     int `json:"folded_records"`
	AbandonedRuns     int `json:"abandoned_runs"`
	UntrackedRecords  int `json:"untracked_records"`
	UnlistedRuns      int `json:"unlisted_runs"`
	UnlistedApprovals int `json:"unlisted_approvals"`
	UnlistedPolicies  int `json:"unlisted_policies"` // uses, since telling them apart would take memory
}

// key holds the fields that --by names; the others are empty.
type key struct {
	Run       string `json:"run_id,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Tool      string `json:"tool,omitempty"`
	Binary    string `json:"binary,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Operation string `json:"operation,omitempty"`
	Target    string `json:"target,omitempty"`
	Decision  string `json:"decision,omitempty"`
	Folded    bool   `json:"folded,omitempty"`
}

func (k key) size() int {
	return len(k.Run) + len(k.Agent) + len(k.Tool) + len(k.Binary) + len(k.Kind) + len(k.Operation) + len(k.Target) + len(k.Decision)
}

type group struct {
	key
	Count   int `json:"count"`
	Records int `json:"records"`
	// These are the first record's, and only where targets are told apart.
	Reason   string   `json:"reason,omitempty"`
	Policies []string `json:"policies,omitempty"`
	Fix      string   `json:"fix,omitempty"`
}

type run struct {
	ID         string    `json:"run_id"`
	Session    string    `json:"session,omitempty"`
	Time       time.Time `json:"time"`
	User       string    `json:"user,omitempty"`
	Host       string    `json:"host,omitempty"`
	Agent      string    `json:"agent,omitempty"`
	Task       string    `json:"task,omitempty"`
	Tool       string    `json:"tool,omitempty"`
	Command    string    `json:"command"`
	Policies   []string  `json:"policy_sha256"`
	DryRun     bool      `json:"dry_run,omitempty"`
	ExitCode   *int      `json:"exit_code"`
	Reason     string    `json:"reason,omitempty"`
	Violations int       `json:"violations"`
	Notes      []string  `json:"notes,omitempty"`
	// BackgroundViolations are those of Violations that came after the run's end.
	BackgroundViolations int `json:"background_violations,omitempty"`

	order      int
	started    bool
	incomplete bool
	members    []member
	// earlierViolations came before --since, and run_end counts them too.
	earlierViolations int
}

// member lets run_end, which names a record by its seq, find the record's group.
type member struct {
	seq       int
	group     int32
	violation bool
}

type approval struct {
	Run      string    `json:"run_id"`
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Outcome  string    `json:"outcome"`
	By       string    `json:"by,omitempty"`
	Role     string    `json:"role,omitempty"`
	Shown    string    `json:"shown"`
	Policies []string  `json:"policies,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Expires  time.Time `json:"expires,omitzero"`
	// Action is a string if the object had to be cut.
	Action json.RawMessage `json:"action"`
}

type policy struct {
	SHA256   string          `json:"policy_sha256"`
	Starts   int             `json:"starts"`
	Reloads  int             `json:"reloads"`
	Warnings []string        `json:"warnings,omitempty"`
	Policy   json.RawMessage `json:"policy"`
}

type skipped struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

func (t totals) notes() []string {
	notes := []string{}
	for _, note := range []struct {
		count      int
		noun, text string
	}{
		{t.UnendedRuns, "run", "never ended (still running, or killed); repeats are missing"},
		{t.IncompleteRuns, "run", "with incomplete records; more may have been blocked"},
		{t.IncompleteTrails, "run", "with an incomplete trail; more may have been done than is listed"},
		{t.SkippedLines, "line", "skipped"},
		{t.UnknownRecords, "record", "of a type that this release does not know"},
		{t.FoldedRecords, "record", `folded into "(others)", as there are too many groups; give --by fewer keys`},
		{t.AbandonedRuns, "run", "taken as never ended, as too many were open at once; one that did end is counted twice"},
		{t.UntrackedRecords, "record", "counted without repeats, as too many were in open runs"},
		{t.UnlistedRuns, "run", "counted but not listed"},
		{t.UnlistedApprovals, "approval record", "counted but not listed"},
		{t.UnlistedPolicies, "use", "of a policy that is not shown, for lack of room"},
	} {
		if note.count > 0 {
			notes = append(notes, plural(note.count, note.noun)+" "+note.text)
		}
	}
	return notes
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// clip bounds text. The digest keeps apart two that differ only in what was cut.
func clip[T ~string](text T, maxBytes int) string {
	if len(text) <= maxBytes {
		return string(text)
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s… (cut from %d bytes, %x)", strings.ToValidUTF8(string(text[:maxBytes]), ""), len(text), digest[:8])
}

// clipList returns a bounded copy of list, and the memory that it takes.
func clipList(list []string) (clipped []string, bytes int) {
	const stringHeaderBytes = 16
	for i, item := range list {
		if i == maxListItems {
			return append(clipped, fmt.Sprintf("and %d more", len(list)-i)), bytes
		}
		clipped = append(clipped, clip(item, maxTextBytes))
		bytes += len(clipped[i]) + stringHeaderBytes
	}
	return clipped, bytes
}

// command quotes arguments where that is needed to see where each one ends.
func command(argv []string) string {
	var out strings.Builder
	for _, arg := range argv {
		if arg == "" || strings.ContainsAny(arg, " \"'\\") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		out.WriteString(" " + arg)
	}
	return clip(strings.TrimPrefix(out.String(), " "), maxNameBytes)
}

func toolOf(r *run, v *records.Violation) string {
	switch {
	case v.Kind == records.Tool:
		return clip(v.Target, maxTextBytes)
	case r.Tool != "":
		return r.Tool
	}
	return clip(v.Binary, maxTextBytes)
}
