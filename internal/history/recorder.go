package history

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxEntries bounds the paths that one run remembers, and maxRecordBytes its file.
	maxEntries     = 300_000
	maxRecordBytes = 512 << 20
)

// Config describes a run that is about to start.
type Config struct {
	Header Header
	// Hides reports whether the tool may not read a path. It may be nil.
	Hides func(path string) bool
	// IsClosed reports whether another owner's permissions keep the tool from reading
	// a path. It may be nil.
	IsClosed func(path string) bool
}

// Recorder writes one run to its store. It is safe for concurrent use. A fault in
// the store never stops the tool; the run then says that it cannot be undone.
type Recorder struct {
	hides, isClosed func(path string) bool

	mu   sync.Mutex
	run  *Run
	file *os.File // nil if it could not be made. Its lock says that we live.
	// unwritten are lines that the file has yet to take.
	unwritten   []byte
	recordBytes int64
	// lastWritten is when a writer that died last wrote to the file.
	lastWritten time.Time

	savedBytes int64
	hasContent bool // the directory for contents has been made
	copies     copyAllowance
	// byFile finds the entries that were last seen to hold a file, by its ID.
	byFile map[string][]*entry
	// madeHere has new files that lost a name, or never had one, and live on.
	madeHere map[string]bool
	// searched has the files whose other names have been looked for.
	searched map[string]bool
	settler  *time.Timer // nil while every entry is settled
	marked   bool        // see mark
}

// Begin starts a run's record.
func (s Store) Begin(config Config) *Recorder {
	header := config.Header
	header.V = formatVersion
	header.Started = time.Now().UTC()
	r := newRecorder(newRun(s, newName(header.Started, header.RunID)))
	if config.Hides != nil {
		r.hides = config.Hides
	}
	if config.IsClosed != nil {
		r.isClosed = config.IsClosed
	}
	r.file, _ = s.create(r.run.name) // without it, the outcome is not complete
	r.add(&line{Kind: lineHeader, Header: &header})
	r.flush()
	return r
}

func newRecorder(run *Run) *Recorder {
	never := func(string) bool { return false }
	return &Recorder{
		run: run, hides: never, isClosed: never,
		byFile: map[string][]*entry{}, madeHere: map[string]bool{}, searched: map[string]bool{},
	}
}

func (s Store) create(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_APPEND | os.O_CREATE | os.O_EXCL
	file, err := lock(s.recordPath(name), flags, unix.LOCK_EX)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	return lock(s.recordPath(name), flags, unix.LOCK_EX)
}

// resume goes on with the record of a writer that died. It waits for one that lives.
func (s Store) resume(name string) (*Recorder, error) {
	file, err := lock(s.recordPath(name), os.O_WRONLY|os.O_APPEND, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	info, errStat := file.Stat()
	run, length, err := s.parse(name)
	err = errors.Join(errStat, err)
	if err == nil && length < info.Size() {
		err = file.Truncate(length)
	}
	if err != nil {
		unlock(file)
		return nil, err
	}
	r := newRecorder(run)
	r.file = file
	r.recordBytes = length
	r.lastWritten = info.ModTime()
	r.marked = true
	r.savedBytes = run.savedBytes()
	return r, nil
}

// add takes in a line, which the next flush writes.
func (r *Recorder) add(l *line) {
	r.run.apply(l)
	text, _ := json.Marshal(l) // these types always encode
	r.queue(append(text, '\n'))
}

func (r *Recorder) queue(text []byte) {
	r.recordBytes += int64(len(text))
	if r.file != nil {
		r.unwritten = append(r.unwritten, text...)
	}
}

// flush keeps what a full disk refuses, and tries it again the next time.
func (r *Recorder) flush() {
	if len(r.unwritten) == 0 {
		return
	}
	n, err := r.file.Write(r.unwritten)
	if err != nil {
		r.unwritten = r.unwritten[n:]
		return
	}
	r.unwritten = r.unwritten[:0]
}

func (r *Recorder) isWritten() bool { return r.file != nil && len(r.unwritten) == 0 }

// hasRoom reports whether the record can take another change, and notes if not.
func (r *Recorder) hasRoom() bool {
	if len(r.run.entries) < maxEntries && r.recordBytes < maxRecordBytes {
		return true
	}
	r.noteMissing()
	return false
}

// noteMissing says that a change may be missing from the record.
func (r *Recorder) noteMissing() {
	if !r.run.full {
		r.add(&line{Kind: lineFull})
	}
}

// Trail keeps one of the run's records, which is a whole line of JSON.
func (r *Recorder) Trail(record []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recordBytes < maxRecordBytes {
		r.queue(record)
		r.flush()
	}
}

// Outcome is what a run has changed so far.
type Outcome struct {
	Changes []Change
	// Complete says that every change is listed, and can be undone.
	Complete bool
}

// Returned is called when the command returns, and some of its processes live on.
// No change may be under way.
func (r *Recorder) Returned() Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle(whileRunning, 0)
	return r.outcome()
}

// Ended is called once no process of the command is left. Only Trail and Close may follow.
func (r *Recorder) Ended() Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seal(justEnded)
	return r.outcome()
}

func (r *Recorder) outcome() Outcome {
	changes := r.run.Changes()
	isKept := r.isWritten() || len(changes) == 0
	return Outcome{Changes: changes, Complete: isKept && r.run.isComplete(changes)}
}

// Close ends the record, and prunes the store if that is due.
func (r *Recorder) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seal(justEnded)
	if r.file == nil {
		return
	}
	r.flush()
	r.unmark()
	// While the record is locked, it cannot be pruned itself.
	r.run.store.account(r.addedBytes(), r.run.Limits)
	r.release()
}

// Discard is Close for a run that changed nothing, and is not worth listing.
func (r *Recorder) Discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seal(justEnded)
	if r.file == nil {
		return
	}
	_ = os.Remove(r.run.store.recordPath(r.run.name)) // else it is pruned like any other
	r.unmark()
	r.release()
}

func (r *Recorder) release() {
	unlock(r.file)
	r.file = nil
	r.unwritten = nil
}

// addedBytes leaves out a record that changed nothing, which the hourly count finds.
func (r *Recorder) addedBytes() int64 {
	if len(r.run.entries) == 0 {
		return 0
	}
	return r.savedBytes + r.recordBytes
}
