package fsrules

import (
	"bytes"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/gitindex"
	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// maxWrongIDs is how many contents one file is compared with in vain. A tool can
// write any id to the index, and must not try passwords against a secret that way.
const maxWrongIDs = 32

// maxTrackedBytes is the size of the largest file that is compared with the index.
const maxTrackedBytes = 16 << 20

// trackedFiles remembers the last index that was read, and the comparisons that failed.
type trackedFiles struct {
	mu      sync.Mutex
	version loadedIndex
	byName  map[string][]gitindex.Entry // by the last name of their paths
	wrong   map[[2]uint64][]string      // ids, by device and inode
}

type loadedIndex struct {
	path    string
	inode   uint64
	changed unix.Timespec
}

// isTracked reports whether a file holds just what git's index names for it.
func (r *Rules) isTracked(p string, fd int, stat *unix.Stat_t) bool {
	c, found := checkoutAround(p)
	if !found || stat.Size > maxTrackedBytes {
		return false
	}
	// What is committed is harmless only because the tool can ask git for it.
	index := Resolve(c.gitDir) + "/index"
	if !r.grantsReading(index) || !r.grantsReading(Resolve(c.commonDir+"/objects")) {
		return false
	}
	t := &r.tracked
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load(index)
	file := [2]uint64{stat.Dev, stat.Ino}
	entries := t.candidates(strings.TrimPrefix(p, c.top+"/"), stat.Size, t.wrong[file])
	if len(entries) == 0 {
		return false
	}
	if holdsOneOf(fd, entries) {
		return true
	}
	for _, entry := range entries {
		if !slices.Contains(t.wrong[file], entry.ID) {
			t.wrong[file] = append(t.wrong[file], entry.ID)
		}
	}
	return false
}

// grantsReading leaves out what is readable only by looking upwards. That asks
// isTracked in turn, so a link in the repository could make the two loop.
func (r *Rules) grantsReading(p string) bool {
	return r.covering(p).level >= Readable && r.Decide(Read, p).Allowed
}

func checkoutAround(p string) (checkout, bool) {
	for dir := parent(p); dir != ""; dir = parent(dir) {
		c, found := checkoutAt(dir)
		if found {
			return c, true
		}
	}
	return checkout{}, false
}

// load takes an index that cannot be read for an empty one.
func (t *trackedFiles) load(index string) {
	if t.wrong == nil {
		t.wrong = map[[2]uint64][]string{}
	}
	var stat unix.Stat_t
	_ = unix.Lstat(index, &stat)
	version := loadedIndex{index, stat.Ino, stat.Ctim}
	if version == t.version {
		return
	}
	t.version = version
	t.byName = map[string][]gitindex.Entry{}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	for _, part := range []string{index, sharedIndex(parent(index))} {
		entries, _ := gitindex.Parse(readUpTo(part, unix.O_NOFOLLOW, gitindex.MaxBytes+1))
		for _, entry := range entries {
			name := path.Base(entry.Path)
			t.byName[name] = append(t.byName[name], entry)
		}
	}
}

// sharedIndex returns the file that holds most entries under core.splitIndex, or "".
// Git touches the one in use whenever it writes the index, and keeps older ones.
func sharedIndex(gitDir string) string {
	names, _ := filepath.Glob(glob.Escape(gitDir) + "/sharedindex.*")
	var newest string
	var newestTime time.Time
	for _, name := range names {
		info, err := os.Lstat(name)
		if err == nil && info.ModTime().After(newestTime) {
			newest = name
			newestTime = info.ModTime()
		}
	}
	return newest
}

// candidates lists the entries for a path, and then those that the file could
// have had before its directory was moved. A split index leaves out the path of
// an entry that replaces a shared one.
func (t *trackedFiles) candidates(relative string, size int64, wrong []string) []gitindex.Entry {
	var exact, moved []gitindex.Entry
	for _, entry := range slices.Concat(t.byName[path.Base(relative)], t.byName[path.Base("")]) {
		if entry.Path == relative {
			exact = append(exact, entry)
		} else if int64(entry.Size) == size {
			moved = append(moved, entry)
		}
	}
	all := append(exact, moved...)
	return all[:min(len(all), maxWrongIDs-len(wrong))]
}

func holdsOneOf(fd int, entries []gitindex.Entry) bool {
	content := readUpTo("/proc/self/fd/"+strconv.Itoa(fd), 0, maxTrackedBytes+1)
	if content == nil || len(content) > maxTrackedBytes {
		return false
	}
	// Git may have changed the ends of lines on the way out.
	asStored := bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	return slices.ContainsFunc(entries, func(entry gitindex.Entry) bool { return entry.Holds(content) || entry.Holds(asStored) })
}

// readUpTo returns nil if the file cannot be read.
func readUpTo(name string, flags int, limit int64) []byte {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return nil
	}
	return content
}
