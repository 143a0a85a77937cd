package history

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// pruneInterval is how often a store is counted, unless it is known to be too large.
const pruneInterval = time.Hour

// usage is a store's running total, which spares most runs a look at all the others.
type usage struct {
	Bytes  int64         `json:"bytes"`
	Pruned time.Time     `json:"pruned"`
	Keep   time.Duration `json:"keep_ns"`
}

func (s Store) usagePath() string { return filepath.Join(s.dir, "usage") }

// account adds a run to the total, and prunes if that is due. Whatever fails here
// is tried again by the next run.
func (s Store) account(added int64, limits Limits) {
	file, err := lock(s.usagePath(), os.O_RDWR|os.O_CREATE, unix.LOCK_EX)
	if err != nil {
		return
	}
	defer unlock(file)
	u := readUsage(file)
	u.Bytes += added
	isDue := u.Bytes > limits.MaxBytes || time.Since(u.Pruned) > min(pruneInterval, limits.Keep)
	if !isDue && added == 0 {
		return
	}
	if isDue {
		u = s.prune(limits, u)
	}
	text, _ := json.Marshal(u) // this type always encodes
	// What a longer text leaves behind is never read.
	_, _ = file.WriteAt(text, 0)
}

func readUsage(from io.Reader) usage {
	var u usage
	_ = json.NewDecoder(from).Decode(&u) // none makes a count due
	return u
}

// prune removes the runs that are too old, and then the oldest until the rest fit.
// It spares those that are still running, the caller's among them.
func (s Store) prune(limits Limits, known usage) usage {
	// An undo needs the runs that it takes back, even after it has been killed.
	held, err := s.lockForUndo(unix.LOCK_NB)
	if err != nil {
		return known
	}
	defer unlock(held)
	if s.unfinishedUndo() != "" {
		return known
	}
	names, _ := s.names()
	sizes := make([]int64, len(names))
	var total int64
	for i, name := range names {
		sizes[i] = s.sizeOf(name)
		total += sizes[i]
	}
	// A tenth is left free, so that the next run need not count again.
	room := limits.MaxBytes
	if total > room {
		room -= room / 10
	}
	newest := s.newestWithContent(names)
	for i, name := range names {
		isOld := time.Since(s.endOf(name)) > limits.Keep
		isInTheWay := total > room && (name != newest || total > limits.MaxBytes)
		if (isOld || isInTheWay) && !isLocked(s.recordPath(name)) {
			s.remove(name)
			total -= sizes[i]
		}
	}
	s.removeStaleStores()
	// What cannot go yet does not count, or every run would count again.
	return usage{Bytes: min(total, limits.MaxBytes), Pruned: time.Now(), Keep: limits.Keep}
}

func (s Store) newestWithContent(names []string) string {
	for _, name := range slices.Backward(names) {
		if _, err := os.Stat(s.contentDir(name)); err == nil {
			return name
		}
	}
	return ""
}

func (s Store) endOf(name string) time.Time {
	info, err := os.Stat(s.recordPath(name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (s Store) sizeOf(name string) (total int64) {
	add := func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
		return nil
	}
	_ = filepath.WalkDir(s.recordPath(name), add)
	_ = filepath.WalkDir(s.contentDir(name), add)
	return total
}

// remove takes the contents first, since only the record leads to them.
func (s Store) remove(name string) {
	if os.RemoveAll(s.contentDir(name)) == nil {
		_ = os.Remove(s.recordPath(name))
	}
}

// removeStaleStores prunes the workdirs in which nothing runs any more.
func (s Store) removeStaleStores() {
	for _, other := range All(s.state()) {
		if other != s && other.isStale() {
			_ = os.RemoveAll(other.dir)
		}
	}
}

func (s Store) isStale() bool {
	file, err := os.Open(s.usagePath())
	if err != nil {
		return false
	}
	defer file.Close()
	u := readUsage(file)
	if u.Keep == 0 || time.Since(u.Pruned) < u.Keep || s.unfinishedUndo() != "" {
		return false
	}
	names, err := s.names()
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		return time.Since(s.endOf(name)) < u.Keep || isLocked(s.recordPath(name))
	})
}
