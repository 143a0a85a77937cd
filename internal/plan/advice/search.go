package advice

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// Bounds on looking for secrets, since the tool waits for its refusal meanwhile.
// docs/workbench.md states them.
const (
	maxSearchedEntries = 50_000
	maxAboveWorkdir    = 1000        // tools such as bun open these directories in every run, and carry on
	maxSearchTime      = time.Second // for slow disks; checked once a batch of entries has been seen
	entriesPerBatch    = 1000
	maxRemembered      = 10_000
	headBytes          = 4096
)

const tooLarge = "it is too large to search for keys and credentials"

type search struct {
	dir   string
	write bool
}

// inspect looks at what a path holds now, and says why that must not be granted.
func (p *places) inspect(path string, write bool) string {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return ""
	case info.IsDir():
		return p.searchOnce(search{path, write})
	}
	if what := p.byContent(path, info, write); what != "" {
		return "it is " + what
	}
	return ""
}

func (p *places) searchOnce(s search) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	why, done := p.searched[s]
	if done {
		return why
	}
	if len(p.searched) >= maxRemembered {
		clear(p.searched)
	}
	p.searched[s] = p.search(s)
	return p.searched[s]
}

// search goes breadth first, as secrets lie near the top. It does not name what
// it found: the tool may read the reason, and could not list the directory.
func (p *places) search(s search) string {
	deadline := time.Now().Add(maxSearchTime)
	limit := maxSearchedEntries
	if paths.Within(p.workdir, s.dir) {
		limit = maxAboveWorkdir
	}
	seen := 0
	for queue := []string{s.dir}; len(queue) > 0; queue = queue[1:] {
		for entry := range entriesOf(queue[0]) {
			path := filepath.Join(queue[0], entry.Name())
			if what := p.byEntry(path, entry, s.write); what != "" {
				return "it takes in " + what
			}
			if entry.IsDir() {
				queue = append(queue, path)
			}
			seen++
			if seen > limit || seen > entriesPerBatch && time.Now().After(deadline) {
				return tooLarge
			}
		}
	}
	return ""
}

// entriesOf yields nothing for a directory that we cannot list, as a tool with
// our identity cannot either.
func entriesOf(path string) func(yield func(fs.DirEntry) bool) {
	return func(yield func(fs.DirEntry) bool) {
		// The flags keep us from waiting on a FIFO that took the directory's place.
		dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			return
		}
		defer dir.Close()
		for err == nil {
			var batch []fs.DirEntry
			batch, err = dir.ReadDir(entriesPerBatch)
			for _, entry := range batch {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// byEntry judges one entry of a search. It opens only files that are closed to
// other users, as ssh demands of a key, or that have a key's extension.
func (p *places) byEntry(path string, entry fs.DirEntry, write bool) string {
	if what := p.knownName(entry.Name(), write); what != "" {
		return what
	}
	if !entry.Type().IsRegular() {
		return ""
	}
	info, err := entry.Info()
	if err != nil {
		return ""
	}
	if isPrivate(info) || filepath.Ext(path) == ".pem" || write && isExecutable(info) {
		return p.byContent(path, info, write)
	}
	return ""
}

// byContent says what a file is by its mode and first bytes, whatever its name.
func (p *places) byContent(path string, info fs.FileInfo, write bool) string {
	if !info.Mode().IsRegular() || paths.Within(path, "/proc") || paths.Within(path, "/sys") {
		return ""
	}
	if isPrivate(info) && (p.inSettings(path) || paths.Within(path, "/etc")) {
		return private
	}
	head := headOf(path)
	isProgram := bytes.HasPrefix(head, []byte("#!")) || bytes.HasPrefix(head, []byte("\x7fELF"))
	switch {
	case bytes.Contains(head, []byte("PRIVATE KEY-----")), bytes.Contains(head, []byte("PRIVATE KEY BLOCK-----")),
		bytes.Contains(head, []byte("AGE-SECRET-KEY-")):
		return secret
	case write && isProgram && isExecutable(info):
		return trusted
	}
	return ""
}

func isPrivate(info fs.FileInfo) bool    { return info.Mode()&unix.S_IROTH == 0 }
func isExecutable(info fs.FileInfo) bool { return info.Mode()&0o111 != 0 }

// headOf returns the start of a regular file. It makes sure of the type before
// it opens the file to read, since opening a device can have effects.
func headOf(path string) []byte {
	handle, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, headBytes)
	n, _ := file.Read(head)
	return head[:n]
}
