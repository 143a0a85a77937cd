// Package history keeps what each run did, and can take it back.
//
// A Recorder is told of every change to a file just before the broker makes it,
// and saves what would be lost. So the cost follows what changes, and not the
// size of the tree. A Run is such a record read back, and Store.Undo reverses it.
//
// The store is trusted: it is in sandboxd's state, which no tool can reach. The
// files that it describes are not, since a tool may have left links among them.
package history

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	recordSuffix  = ".jsonl"
	contentSuffix = ".files"
	// maxIDBytes is how much of a run's id goes into the name of its file.
	maxIDBytes = 120
	// minPrefixBytes is the shortest start of an id that finds a run.
	minPrefixBytes = 4
)

// ErrNoRun means that the store has no run of the kind that was asked for.
var ErrNoRun = errors.New("there is no such run")

// Store holds one user's runs in one workdir. Each is a file of JSON Lines, and
// a directory with the contents that it saved.
type Store struct{ dir string }

func rootIn(state string) string { return filepath.Join(state, "history") }

func (s Store) state() string { return filepath.Dir(filepath.Dir(s.dir)) }

// For returns the store of a resolved workdir. It is made by the first run.
func For(state, workdir string) Store {
	sum := sha256.Sum256([]byte(workdir))
	return Store{filepath.Join(rootIn(state), hex.EncodeToString(sum[:12]))}
}

// Around returns the store of a resolved directory or, if nothing has run there,
// that of the nearest one above it that has a store.
func Around(state, dir string) Store {
	for at := dir; at != "/"; at = filepath.Dir(at) {
		store := For(state, at)
		if _, err := os.Stat(store.dir); err == nil {
			return store
		}
	}
	return For(state, dir)
}

// All returns the store of every workdir.
func All(state string) []Store {
	entries, _ := os.ReadDir(rootIn(state)) // there is none before the first run
	var stores []Store
	for _, entry := range entries {
		if entry.IsDir() {
			stores = append(stores, Store{filepath.Join(rootIn(state), entry.Name())})
		}
	}
	return stores
}

// newName sorts by time, and is unique even if a harness repeats an id.
func newName(started time.Time, runID string) string {
	return fmt.Sprintf("%019d-%s-%s", started.UnixNano(), rand.Text()[:4], idInName(runID))
}

func idInName(runID string) string {
	escaped := url.PathEscape(runID)
	return escaped[:min(len(escaped), maxIDBytes)]
}

func idPart(name string) string {
	parts := strings.SplitN(name, "-", 3)
	return parts[len(parts)-1]
}

func (s Store) recordPath(name string) string { return filepath.Join(s.dir, name+recordSuffix) }
func (s Store) contentDir(name string) string { return filepath.Join(s.dir, name+contentSuffix) }

// names lists the runs, oldest first.
func (s Store) names() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, isRecord := strings.CutSuffix(entry.Name(), recordSuffix); isRecord {
			names = append(names, name)
		}
	}
	return names, nil
}

// Each gives the runs to visit, newest first, until it returns false.
func (s Store) Each(visit func(*Run) bool) error {
	names, err := s.names()
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(names) {
		run, err := s.read(name)
		if errors.Is(err, ErrNoRun) {
			continue
		}
		if err != nil {
			return err
		}
		if !visit(run) {
			break
		}
	}
	return nil
}

// LastChange returns the newest run that changed a file. If session is not
// empty, only its runs count.
func (s Store) LastChange(session string) (*Run, error) {
	return s.lastChange("run", func(run *Run) bool { return session == "" || run.Session == session })
}

func (s Store) lastChange(kind string, counts func(*Run) bool) (*Run, error) {
	var found *Run
	err := s.Each(func(run *Run) bool {
		if counts(run) && len(run.Changes()) > 0 {
			found = run
		}
		return found == nil
	})
	if err == nil && found == nil {
		err = fmt.Errorf("%w: no %s here has changed a file", ErrNoRun, kind)
	}
	return found, err
}

// Find returns the newest run with this id, or the only one whose id starts so.
func (s Store) Find(runID string) (*Run, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	wanted := idInName(runID)
	var starting []string
	for _, name := range slices.Backward(names) {
		if idPart(name) == wanted {
			run, err := s.read(name)
			if err != nil || run.RunID == runID {
				return run, err
			}
		} else if len(runID) >= minPrefixBytes && strings.HasPrefix(idPart(name), wanted) {
			starting = append(starting, name)
		}
	}
	switch len(starting) {
	case 0:
		return nil, fmt.Errorf("%w as %.200q here; it may have been pruned", ErrNoRun, runID)
	case 1:
		return s.read(starting[0])
	}
	return nil, fmt.Errorf("the ids of %d runs start with %q", len(starting), runID)
}

// activeSince returns the runs that were still being recorded at some time, oldest first.
// It leaves out dry runs, which changed nothing.
func (s Store) activeSince(since time.Time) ([]*Run, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	var runs []*Run
	for _, name := range names {
		// A file's time is that of the kernel's last tick, so it can be a little early.
		info, err := os.Stat(s.recordPath(name))
		if err != nil || info.ModTime().Before(since.Add(-time.Second)) && !isLocked(s.recordPath(name)) {
			continue
		}
		run, err := s.read(name)
		if errors.Is(err, ErrNoRun) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if !run.DryRun {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

// lock takes a file's lock, and returns the file that holds it.
func lock(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// unlock does not rely on close, as a concurrent fork may hold a copy.
func unlock(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	file.Close()
}

// isLocked reports whether a record's writer is alive.
func isLocked(path string) bool {
	file, err := lock(path, os.O_RDONLY, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		unlock(file)
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// Dir returns the directory of the store's files.
func (s Store) Dir() string { return s.dir }

// Files lists the runs' files, oldest first, for a reader that follows them as they grow.
func (s Store) Files() ([]string, error) {
	names, err := s.names()
	for i, name := range names {
		names[i] = s.recordPath(name)
	}
	return names, err
}

// Open returns the run in one of Files, and its store.
func Open(file string) (*Run, Store, error) {
	store := Store{filepath.Dir(file)}
	run, err := store.read(strings.TrimSuffix(filepath.Base(file), recordSuffix))
	return run, store, err
}

// IsLive reports whether the run in one of Files is still being written.
func IsLive(file string) bool { return isLocked(file) }
