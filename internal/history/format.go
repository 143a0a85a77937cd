package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
)

// A run's file is only ever appended to, and a line that describes a change is
// written before that change is made. So a kill at any moment leaves it usable.
// Lines of the journal start with its key; all others are the run's records.

// formatVersion is that of the lines in this file. What a release has written
// must open in every later one.
const formatVersion = 1

const journalPrefix = `{"journal":`

// Header is a run's first line.
type Header struct {
	V       int       `json:"v"`
	RunID   string    `json:"run_id"`
	Session string    `json:"session,omitempty"`
	Workdir Text      `json:"workdir"`
	Started time.Time `json:"started"`
	// Undoes has the ids of the runs that this one takes back, if it is an undo.
	Undoes []string `json:"undoes,omitempty"`
	// DryRun says that its changes were made in a copy, and only kept.
	DryRun bool `json:"dry_run,omitempty"`
	// Applies is the id of the dry run whose changes this one makes, if it is an apply.
	Applies string `json:"applies,omitempty"`
	Limits  Limits `json:"limits"`
	// Private is the run's private directory, which stays until it is cleared up.
	Private Text `json:"private,omitempty"`
}

// Limits says what a store keeps.
type Limits struct {
	// NoContents keeps the list of changes, and no file's content.
	NoContents bool          `json:"no_contents,omitempty"`
	Keep       time.Duration `json:"keep_ns"`
	MaxBytes   int64         `json:"max_bytes"`
}

// The kinds of line.
const (
	lineHeader  = "header"
	lineBefore  = "before"  // a path's state before the first change to it
	lineTouch   = "touch"   // a later change to it
	lineContent = "content" // what became of a file's old content
	lineAfter   = "after"   // a path's state after the changes so far
	lineFull    = "full"    // changes from here on may be missing
	lineSealed  = "sealed"  // the run is over

	lineHeld     = "held"     // a dry run's changes need approval
	lineCompared = "compared" // a dry run's changes are all there

	// An undo writes all its steps, and then marks how far it has got.
	lineStep      = "step"
	linePlanned   = "planned"
	lineStaged    = "staged"
	lineCleared   = "cleared"
	lineRewriting = "rewriting"
	lineRestored  = "restored"
)

// line has the fields of every kind of line.
type line struct {
	Kind   string  `json:"journal"`
	Header *Header `json:"header,omitempty"`
	Path   Text    `json:"path,omitempty"`
	// Time is in nanoseconds since 1970.
	Time int64 `json:"time,omitempty"`
	// State is absent where the path held nothing.
	State  *State `json:"state,omitempty"`
	Binary Text   `json:"binary,omitempty"`
	PID    int    `json:"pid,omitempty"`

	Hidden bool `json:"hidden,omitempty"`
	// Open means that someone had the file open for writing.
	Open bool `json:"open,omitempty"`
	// Disturbed means that something else changed the path while the run was using it.
	Disturbed bool `json:"disturbed,omitempty"`
	// SameContent means that the path holds the bytes that it held before.
	SameContent bool `json:"same_content,omitempty"`
	// Copy names a saved copy of the content that the path holds after.
	Copy string `json:"copy,omitempty"`

	Content *content `json:"content,omitempty"`
	Step    *step    `json:"step,omitempty"`
}

// content says what became of the bytes that a file held before the run.
type content struct {
	ID string `json:"id"` // the file's
	// Written means that the file itself may no longer hold them.
	Written bool `json:"written,omitempty"`
	// Saved means that the store has them, under ID.
	Saved bool `json:"saved,omitempty"`
	// Linked means that the store has them as another name of the file itself.
	Linked bool `json:"linked,omitempty"`
	// Why says why they could not be saved.
	Why string `json:"why,omitempty"`
}

// Xattrs are a file's extended attributes, by name.
type Xattrs map[Text][]byte

// MarshalJSON escapes the names. For a map's keys, encoding/json would call
// UnmarshalText, but not MarshalText.
func (x Xattrs) MarshalJSON() ([]byte, error) {
	escaped := map[string][]byte{}
	for name, value := range x {
		text, _ := name.MarshalText() // it never fails
		escaped[string(text)] = value
	}
	return json.Marshal(escaped)
}

// Text is a path or a link's target. Those need not be UTF-8, as JSON must, so
// other bytes and "%" are stored as in a URL.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(t)) && !strings.Contains(string(t), "%") {
		return []byte(t), nil
	}
	var text []byte
	for _, b := range []byte(t) {
		if b == '%' || b >= utf8.RuneSelf {
			text = fmt.Appendf(text, "%%%02X", b)
		} else {
			text = append(text, b)
		}
	}
	return text, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*t = Text(plain)
	return err
}

// HeaderIn reports whether a line of a run's file is the journal's, and not a record.
// If it is the first, it also returns the header.
func HeaderIn(text []byte) (header *Header, isJournal bool) {
	if !bytes.HasPrefix(text, []byte(journalPrefix+`"`+lineHeader+`"`)) {
		return nil, bytes.HasPrefix(text, []byte(journalPrefix))
	}
	var l line
	_ = json.Unmarshal(text, &l) // a torn one has no header
	return l.Header, true
}
