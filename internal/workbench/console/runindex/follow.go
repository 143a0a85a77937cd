package runindex

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sandboxd/sandboxd/internal/history"
	"github.com/sandboxd/sandboxd/records"
)

const (
	// maxLineBytes is what records.Read takes.
	maxLineBytes = 8 << 20
	// chunkBytes is how much is indexed at a time, while no question can be answered.
	chunkBytes = 1 << 20
	// clockTick is more than a file's time can lag behind a change to it.
	clockTick = 2 * time.Second
)

// source is a file of records, or one run's file in the history.
type source struct {
	path      string
	inHistory bool

	// file is open for a file of records, so that its runs outlast a rotation.
	file     *os.File
	identity os.FileInfo
	isCopy   bool // file is JSON Lines that we made of it

	offset  int64
	open    map[string]*run // the latest with each id
	skipped int
}

type followedStore struct {
	listed  time.Time // the directory's, when its files were last listed
	sources map[string]*source
	live    []*source
}

// Refresh takes in what has been written since the last one.
func (x *Index) Refresh() {
	x.following.Lock()
	defer x.following.Unlock()
	for _, store := range history.All(x.state) {
		x.followStore(store)
	}
	for i, s := range x.files {
		x.files[i] = x.followFile(s)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.tidy()
}

func (x *Index) followStore(store history.Store) {
	followed := x.stores[store.Dir()]
	if followed == nil {
		followed = &followedStore{}
		x.stores[store.Dir()] = followed
	}
	if info, err := os.Stat(store.Dir()); err == nil && (!info.ModTime().Equal(followed.listed) || time.Since(followed.listed) < clockTick) {
		followed.listed = info.ModTime()
		x.listStore(store, followed)
	}
	var stillLive []*source
	for _, s := range followed.live {
		if x.followRun(s) {
			stillLive = append(stillLive, s)
		}
	}
	followed.live = stillLive
}

func (x *Index) listStore(store history.Store, followed *followedStore) {
	files, err := store.Files()
	if err != nil {
		x.note(store.Dir(), "%v", err)
		return
	}
	present := make(map[string]*source, len(files))
	kept := 0
	for _, file := range files {
		s := followed.sources[file]
		if s == nil {
			s = &source{path: file, inHistory: true, open: map[string]*run{}}
			followed.live = append(followed.live, s)
		} else {
			kept++
		}
		present[file] = s
	}
	if pruned := followed.sources; kept < len(pruned) {
		x.change(func() { x.forget(func(s *source) bool { return pruned[s.path] == s && present[s.path] == nil }) })
	}
	followed.sources = present
}

// followRun reports whether more may come.
func (x *Index) followRun(s *source) bool {
	// Asked first, so that nothing can be written between the last read and a no.
	isLive := history.IsLive(s.path)
	file, err := os.Open(s.path)
	if err != nil {
		return false
	}
	defer file.Close()
	x.readOn(s, file)
	wanted := Unfinished
	if isLive {
		wanted = Running
	}
	for _, r := range s.open {
		if r.State != Ended && r.State != wanted {
			x.change(func() { r.State = wanted })
		}
	}
	// A file that has only just been made has no lock yet.
	info, err := file.Stat()
	if isLive || err == nil && s.offset == 0 && time.Since(info.ModTime()) < clockTick {
		return true
	}
	s.open = nil
	return false
}

// followFile returns what to follow from now on.
func (x *Index) followFile(s *source) *source {
	if s.file != nil && !s.isCopy {
		x.readOn(s, s.file)
	}
	now, err := os.Stat(s.path)
	switch {
	case err != nil && s.file == nil:
		x.note(s.path, "%v", errors.Unwrap(err))
		return s
	case err != nil:
		return s // it is being rotated
	case s.file != nil && os.SameFile(now, s.identity) && (s.isCopy || now.Size() >= s.offset):
		return s
	case s.file != nil && os.SameFile(now, s.identity):
		// It was emptied in place, so what the index points at has gone.
		x.change(func() { x.forget(func(other *source) bool { return other == s }) })
		s.open = map[string]*run{}
	}
	next := &source{path: s.path, open: map[string]*run{}}
	if err := next.openAsLines(); err != nil {
		x.note(s.path, "%v", err)
		return s
	}
	x.change(func() { delete(x.notes, s.path) })
	x.readOn(next, next.file)
	return next
}

// openAsLines opens the file, or a copy with one record a line if it is compressed or indented.
func (s *source) openAsLines() (err error) {
	s.file, err = os.Open(s.path)
	if err != nil {
		return err
	}
	s.identity, err = s.file.Stat()
	if err != nil {
		return err
	}
	if !s.identity.Mode().IsRegular() {
		s.file.Close()
		return errors.New("it is not a regular file")
	}
	first, err := bufio.NewReader(io.NewSectionReader(s.file, 0, maxLineBytes)).ReadBytes('\n')
	if len(first) == 0 || bytes.HasPrefix(first, []byte(`{"`)) && (err != nil || gjson.ValidBytes(first)) {
		return nil
	}
	original := s.file
	defer original.Close()
	s.isCopy = true
	s.file, err = copyAsLines(original)
	return err
}

func copyAsLines(from io.Reader) (*os.File, error) {
	file, err := os.CreateTemp("", "sandboxd-records-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // at worst it stays, and only its owner can read it
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	count := 0
	for record, err := range records.Read(from) {
		count++
		switch {
		case count > maxRecords:
			return file, out.Flush()
		case err != nil:
			_, _ = out.WriteString("unreadable\n") // to be counted as skipped; Flush has any error
		default:
			_ = encoder.Encode(valueOf(record))
		}
	}
	return file, out.Flush()
}

func valueOf(r records.Record) any {
	switch {
	case r.Start != nil:
		return r.Start
	case r.Activity != nil:
		return r.Activity
	case r.Approval != nil:
		return r.Approval
	case r.Reload != nil:
		return r.Reload
	case r.End != nil:
		return r.End
	case r.Violation != nil || r.Decision != nil:
		return cmp.Or(r.Violation, r.Decision)
	}
	return r.Header
}

// readOn indexes the whole lines after the source's offset.
func (x *Index) readOn(s *source, file *os.File) {
	size := int64(chunkBytes)
	for x.read.Load() < maxRecords {
		info, err := file.Stat()
		if err != nil || info.Size() <= s.offset {
			return
		}
		chunk := make([]byte, min(size, info.Size()-s.offset))
		n, _ := file.ReadAt(chunk, s.offset)
		end := bytes.LastIndexByte(chunk[:n], '\n') + 1
		switch {
		case end > 0:
			x.change(func() { x.addLines(s, string(chunk[:end])) })
			size = chunkBytes
		case int64(n) < size:
			return // the line is still being written
		case size < maxLineBytes:
			size = maxLineBytes
		default:
			s.offset += size // and the rest of it is no record
		}
		if s.skipped > 0 {
			x.note(s.path, "%d lines are not records that this version reads", s.skipped)
		}
	}
	x.note(s.path, "only the first %d records are shown", maxRecords)
}

func (x *Index) addLines(s *source, text string) {
	for line := range strings.Lines(text) {
		at := span{s.offset, int64(len(line))}
		s.offset += at.length
		if s.inHistory && x.addJournalLine(s, line) {
			continue
		}
		f := fieldsOf(line)
		// A crash leaves a torn line, and the next run's first record on the end of it.
		if f.version != 1 || f.recordType == "" || f.runID == "" || !strings.HasSuffix(strings.TrimSpace(line), "}") {
			s.skipped += min(1, len(strings.TrimSpace(line)))
			continue
		}
		r := s.open[f.runID]
		if r == nil || f.recordType == "run_start" {
			r = x.begin(s, &f)
			s.open[r.RunID] = r
		}
		r.add(&x.words, &f, at)
		x.read.Add(1)
	}
	x.tidyIfSmall()
}

// tidyIfSmall puts the first runs in order at once, so that a page has something to show.
func (x *Index) tidyIfSmall() {
	const small = 1000
	if len(x.runs) < small {
		x.tidy()
	}
}

func (x *Index) addJournalLine(s *source, line string) bool {
	header, isJournal := history.HeaderIn([]byte(line))
	if header != nil && (len(header.Undoes) > 0 || header.Applies != "") {
		s.open[header.RunID] = x.beginWithoutRecords(s, header)
	}
	return isJournal
}
