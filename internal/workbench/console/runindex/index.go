// Package runindex keeps a summary of every run in a user's history and in some files of
// records, and follows them as they grow. A run's own records are read again when it is
// asked for, so the index holds only where they are, and what they can be found by.
//
// What a record says is the tool's choice, and stays text.
package runindex

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxRecords bounds those that are indexed, and so the memory.
const maxRecords = 20_000_000

// Index is safe for concurrent use.
type Index struct {
	state string

	// following is held by Refresh, which alone uses these.
	following sync.Mutex
	stores    map[string]*followedStore
	files     []*source

	read atomic.Int64 // records so far

	// mu guards the fields below it, and every run.
	mu      sync.RWMutex
	runs    []*run // oldest first, once tidy has run
	byKey   map[string]*run
	words   words
	untidy  bool
	version int64
	notes   map[string]string // by file
}

// New returns an empty index of the history in a state directory, and of files of records.
func New(state string, files []string) *Index {
	x := &Index{state: state, stores: map[string]*followedStore{}, byKey: map[string]*run{}, notes: map[string]string{}}
	for _, file := range files {
		x.files = append(x.files, &source{path: file, open: map[string]*run{}})
	}
	return x
}

// Status is how far the index has got.
type Status struct {
	// Version changes whenever a run does.
	Version int64 `json:"version"`
	Records int64 `json:"records"`
	// Notes say what could not be read.
	Notes []string `json:"notes"`
}

// Status does not wait for a Refresh that is under way.
func (x *Index) Status() Status {
	x.mu.RLock()
	defer x.mu.RUnlock()
	s := Status{Version: x.version, Records: x.read.Load(), Notes: []string{}}
	for file, note := range x.notes {
		s.Notes = append(s.Notes, file+": "+note)
	}
	slices.Sort(s.Notes)
	return s
}

func (x *Index) change(work func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	work()
	x.version++
}

func (x *Index) note(file string, format string, args ...any) {
	const maxNotes = 20
	text := fmt.Sprintf(format, args...)
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.notes) < maxNotes || x.notes[file] != "" {
		x.notes[file] = text
	}
}

// keyOf tells a run from others, even if a harness repeats an id. It is the same in the
// history and in a file, and after a restart.
func keyOf(runID string, started time.Time) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", started.UnixNano(), runID))
	return hex.EncodeToString(sum[:8])
}

// publish lists a run whose start is known. The history's copy wins, as it can show and undo changes.
func (x *Index) publish(r *run) {
	r.Key = keyOf(r.RunID, r.Started)
	if other := x.byKey[r.Key]; other != nil {
		if !r.InHistory {
			other.twin = r
			return
		}
		r.twin = other
		other.unlisted = true
		x.untidy = true
	}
	x.list(r)
}

func (x *Index) list(r *run) {
	x.byKey[r.Key] = r
	x.untidy = x.untidy || len(x.runs) > 0 && r.Started.Before(x.runs[len(x.runs)-1].Started)
	x.runs = append(x.runs, r)
}

// forget is for the runs of a file that has gone.
func (x *Index) forget(gone func(*source) bool) {
	for _, r := range slices.Clone(x.runs) {
		if r.twin != nil && gone(r.twin.source) {
			r.twin = nil
		}
		if r.unlisted || !gone(r.source) {
			continue
		}
		r.unlisted = true
		delete(x.byKey, r.Key)
		x.untidy = true
		if r.twin != nil {
			survivor := *r.twin
			survivor.unlisted = false
			x.list(&survivor)
		}
	}
}

func (x *Index) tidy() {
	if !x.untidy {
		return
	}
	x.runs = slices.DeleteFunc(x.runs, func(r *run) bool { return r.unlisted })
	slices.SortStableFunc(x.runs, func(a, b *run) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Key, b.Key)) })
	x.untidy = false
}

// words keeps each text once. A search then looks at a path or a host once, however many runs name it.
type words struct {
	ids   map[string]word
	texts []string
}

type word int32

func (w *words) of(text string) word {
	const longest = 4096
	text = text[:min(len(text), longest)]
	id, known := w.ids[text]
	if known {
		return id
	}
	if w.ids == nil {
		w.ids = map[string]word{}
	}
	text = string([]byte(text)) // or it would keep its whole line alive
	id = word(len(w.texts))
	w.ids[text] = id
	w.texts = append(w.texts, text)
	return id
}

func (w *words) shared(text string) string { return w.texts[w.of(text)] }
