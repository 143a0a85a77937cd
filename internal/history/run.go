package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Run is what one command, or one undo, did.
type Run struct {
	Header
	// Records are its records, each a line of JSON. Only a run that was read has them.
	Records [][]byte
	// Live says that some process of it is still running.
	Live bool

	store Store
	name  string

	entries map[string]*entry // by path
	// originals has the state in which the run first met each file, by its ID.
	originals map[string]*State
	contents  map[string]content // by the file's ID
	full      bool
	sealed    bool
	compared  bool
	held      bool
	restoring restoring
}

// entry is a path that the run has changed, or tried to.
type entry struct {
	path          string
	before, after *State
	binary        string
	pid           int
	hidden        bool

	// The times of the first and the last change, and of when after was seen.
	first, last, settled int64
	// unsettled means that after may be out of date.
	unsettled   bool
	wasOpen     bool // for writing, by someone else, before the run changed it
	disturbed   bool
	sameContent bool
	copyAfter   string
}

func newRun(store Store, name string) *Run {
	return &Run{store: store, name: name, entries: map[string]*entry{}, originals: map[string]*State{}, contents: map[string]content{}}
}

// apply takes in one line. The writer and the reader share it, so they cannot disagree.
func (r *Run) apply(l *line) {
	e := r.entries[string(l.Path)]
	switch {
	case l.Kind == lineHeader && l.Header != nil:
		r.Header = *l.Header
	case l.Kind == lineBefore:
		r.addEntry(l)
	case l.Kind == lineTouch && e != nil:
		e.last = l.Time
		e.unsettled = true
		e.disturbed = e.disturbed || l.Disturbed
		e.wasOpen = e.wasOpen || l.Open
	case l.Kind == lineAfter && e != nil:
		r.settleEntry(e, l)
	case l.Kind == lineContent && l.Content != nil:
		r.contents[l.Content.ID] = *l.Content
	case l.Kind == lineFull:
		r.full = true
	case l.Kind == lineHeld:
		r.held = true
	case l.Kind == lineCompared:
		r.compared = true
	case l.Kind == lineSealed:
		r.sealed = true
	default:
		r.restoring.apply(l)
	}
}

func (r *Run) addEntry(l *line) {
	before := l.State
	// Under a second name, a file may have been changed already.
	if original := r.originals[before.id()]; original != nil && original.Type() == before.Type() {
		before = original
	} else if before != nil {
		r.originals[before.ID] = before
	}
	r.entries[string(l.Path)] = &entry{
		path: string(l.Path), before: before, after: before, binary: string(l.Binary), pid: l.PID, hidden: l.Hidden,
		first: l.Time, last: l.Time, unsettled: true, wasOpen: l.Open,
	}
}

func (r *Run) settleEntry(e *entry, l *line) {
	e.after = l.State
	e.settled = l.Time
	e.unsettled = l.Open
	e.disturbed = e.disturbed || l.Disturbed
	e.sameContent = l.SameContent
	e.copyAfter = l.Copy
	// Builds make and remove files without end, and those need no remembering.
	if e.before == nil && e.after == nil && !e.unsettled {
		delete(r.entries, e.path)
	}
}

func (r *Run) savedPath(name string) string { return filepath.Join(r.store.contentDir(r.name), name) }

// read returns a run. If its writer died, it first finishes the record.
func (s Store) read(name string) (*Run, error) {
	live := isLocked(s.recordPath(name))
	run, _, err := s.parse(name)
	if err != nil || run.sealed {
		return run, err
	}
	run.Live = live
	if live || run.restoring.unfinished() {
		return run, nil
	}
	awaitGuardian(run)
	if err := s.sealAbandoned(name, longAgo); err != nil {
		return nil, err
	}
	run, _, err = s.parse(name)
	return run, err
}

// parse also returns the length of the whole lines. A kill may have cut the last one short.
func (s Store) parse(name string) (*Run, int64, error) {
	file, err := os.Open(s.recordPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, ErrNoRun
	}
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	run := newRun(s, name)
	var length int64
	for lines, number := bufio.NewReader(file), 1; ; number++ {
		text, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = run.parseLine(text)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%s:%d: %w", file.Name(), number, err)
		}
		length += int64(len(text))
	}
	if run.V == 0 {
		return nil, 0, ErrNoRun // it has only just been made
	}
	return run, length, nil
}

func (r *Run) parseLine(text []byte) error {
	if !bytes.HasPrefix(text, []byte(journalPrefix)) {
		r.Records = append(r.Records, text)
		return nil
	}
	var l line
	if err := json.Unmarshal(text, &l); err != nil {
		return err
	}
	r.apply(&l)
	if r.V > formatVersion {
		return fmt.Errorf("a later sandboxd wrote this run, in format %d", r.V)
	}
	return nil
}
