package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxGrantedEntries bounds the entries that a run looks at when it starts. The
// broker serves any others.
const maxGrantedEntries = 256

// Tmp lists the entries of /tmp and /var/tmp that the runs in one workdir made.
// The list is a directory with a symlink for each entry, whose target is the
// entry's FileID. So runs share it without a lock, and a name that has passed to
// another program's file no longer counts.
type Tmp struct {
	Workspace
	// granted is nil until Prepare, and does not change after it.
	granted map[FileID]bool
	spares  map[string]*Spares // by temporary directory
}

// partFor names the workspace's directory for a temporary one.
func partFor(tmpDir string) string { return "entries" + strings.ReplaceAll(tmpDir, "/", "-") }

func (t *Tmp) recordOf(entry string) string {
	return filepath.Join(t.dir(), partFor(filepath.Dir(entry)), filepath.Base(entry))
}

// Look reports whether an entry was made by a run in this workdir, or is a free name.
func (t *Tmp) Look(entry string) (own, free bool) {
	id, err := IDOf(unix.AT_FDCWD, entry)
	if err != nil {
		return false, errors.Is(err, unix.ENOENT) && !isReserved(filepath.Base(entry))
	}
	return t.lists(entry, id), false
}

// isReserved names directories that other programs use if they find them there.
// Whoever made one first would be handed those programs' files.
func isReserved(name string) bool {
	uid, isOurs := strings.CutPrefix(name, statePrefix)
	if isOurs && strings.Trim(uid, "0123456789") == "" {
		return true
	}
	return strings.HasPrefix(name, "hsperfdata_") || name == ".X11-unix" || name == ".ICE-unix"
}

func (t *Tmp) lists(entry string, id FileID) bool {
	recorded, err := os.Readlink(t.recordOf(entry))
	return err == nil && recorded == id.String()
}

// Granted reports whether the run's ruleset has a rule for the file at path.
// Before there is a run, it answers for one that would start now.
func (t *Tmp) Granted(path string) bool {
	if t.granted == nil {
		return true
	}
	id, err := IDOf(unix.AT_FDCWD, path)
	return err == nil && t.granted[id]
}

// Note is called once the run has made or replaced an entry.
func (t *Tmp) Note(entry string) error {
	t.Forget(entry)
	id, err := IDOf(unix.AT_FDCWD, entry)
	if err != nil {
		return nil
	}
	return os.Symlink(id.String(), t.recordOf(entry))
}

// Forget is called once the run has removed an entry, or moved it away. It must
// not look at the name, which another program may have taken by now.
func (t *Tmp) Forget(entry string) {
	_ = os.Remove(t.recordOf(entry)) // most names are new
}

// Prepare returns descriptors of what the ruleset must grant in a temporary
// directory: the own entries that could hold a program and, if the tool may make
// more, spares for those. The caller closes them.
func (t *Tmp) Prepare(tmpDir string, writable bool) ([]int, error) {
	if t.granted == nil {
		t.granted = map[FileID]bool{}
		t.spares = map[string]*Spares{}
	}
	list, err := t.make(partFor(tmpDir))
	if err != nil {
		return nil, fmt.Errorf("make the list of entries in %s: %w", tmpDir, err)
	}
	fds := t.openEntries(tmpDir, list)
	if !writable {
		return fds, nil
	}
	// Without spares, everything but running a new program still works.
	if spares := t.openSpares(tmpDir); spares != nil {
		t.spares[tmpDir] = spares
		fds = append(fds, spares.stock(t.granted)...)
	}
	return fds, nil
}

func (t *Tmp) openEntries(tmpDir, list string) []int {
	dir, err := os.Open(list)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxGrantedEntries)
	var fds []int
	for _, name := range names {
		if fd, ok := t.openEntry(filepath.Join(tmpDir, name)); ok {
			fds = append(fds, fd)
		}
	}
	return fds
}

// openEntry also strikes an entry that has gone off the list.
func (t *Tmp) openEntry(entry string) (fd int, ok bool) {
	fd, err := unix.Open(entry, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		t.strikeOff(entry)
	}
	if err != nil {
		return -1, false
	}
	id, stat, err := describe(fd, "")
	kind := stat.Mode & unix.S_IFMT
	mayHoldProgram := kind == unix.S_IFDIR || kind == unix.S_IFREG && stat.Mode&0o111 != 0
	if err != nil || !mayHoldProgram || !t.lists(entry, id) {
		unix.Close(fd)
		return -1, false
	}
	t.granted[id] = true
	return fd, true
}

func (t *Tmp) strikeOff(entry string) {
	record := t.recordOf(entry)
	recorded, err := os.Readlink(record)
	if err != nil {
		return
	}
	_ = os.Remove(record)
	// Another run may have made the entry again just now.
	if id, err := IDOf(unix.AT_FDCWD, entry); err == nil && id.String() == recorded {
		_ = os.Symlink(recorded, record)
	}
}

// SparesFor returns the run's spares for a temporary directory, or nil.
func (t *Tmp) SparesFor(tmpDir string) *Spares { return t.spares[tmpDir] }

// Close leaves the spares to a later run. The run's processes must have ended.
func (t *Tmp) Close() {
	for _, spares := range t.spares {
		spares.close()
	}
	t.spares = nil
	t.granted = nil
}
