package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/proc"
)

// blockBytes is the unit of st_blocks.
const blockBytes = 512

// CountFiles names the files and directories that are the run's own. Those on
// a tmpfs count towards a watched memory limit, as a cgroup would charge them.
// Call it before Attach; places is called from Watch.
func (g *Group) CountFiles(places func() []string) { g.places = places }

type fileID struct{ device, inode uint64 }

// fileSizes holds the bytes of files in memory.
type fileSizes map[fileID]int64

// fileMeter measures the memory that a tree holds as files, which no process
// need map: what is in its own places, and the nameless files that it has open.
type fileMeter struct {
	places    func() []string // may be nil
	inherited fileSizes       // the caller's, such as a captured stdout
	bytes     int64

	host        gauge // the host's shared memory
	nextMeasure time.Time
}

func newFileMeter(tool int, places func() []string) fileMeter {
	inherited := fileSizes{}
	inherited.addNameless(tool)
	return fileMeter{places: places, inherited: inherited}
}

// refresh measures only now and then, unless the host's shared memory has grown
// by enough to matter.
func (m *fileMeter) refresh(live map[int]proc.Stat, limit int64) {
	_, shared, _ := hostMemory()
	m.host.note(shared)
	if m.host.risen > limit/16 || time.Now().After(m.nextMeasure) {
		m.measure(live)
	}
}

func (m *fileMeter) measure(live map[int]proc.Stat) {
	began := time.Now()
	sizes := fileSizes{}
	for pid := range live {
		sizes.addNameless(pid)
	}
	if m.places != nil {
		for _, place := range m.places() {
			sizes.addTree(place)
		}
	}
	m.bytes = 0
	for id, size := range sizes {
		if _, theirs := m.inherited[id]; !theirs {
			m.bytes += size
		}
	}
	m.host.risen = 0
	m.nextMeasure = time.Now().Add(max(restPerSample*time.Since(began), maxInterval))
}

// addNameless adds the memfds and removed files that a process has open.
func (s fileSizes) addNameless(pid int) {
	for _, fd := range proc.Names(pid, "fd") {
		link := proc.Path(pid, "fd/"+fd)
		// The link first: unlike stat, reading it never waits for a file server.
		target, _ := os.Readlink(link)
		if !strings.HasSuffix(target, " (deleted)") || !onTmpfs(link) {
			continue
		}
		if info, err := os.Stat(link); err == nil {
			s.add(info)
		}
	}
}

// addTree follows no link, so a tool cannot have us walk the host.
func (s fileSizes) addTree(root string) {
	if !onTmpfs(filepath.Dir(root)) {
		return
	}
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // it has just gone, or is closed to us; the rest still counts
		}
		if info, err := entry.Info(); err == nil {
			s.add(info)
		}
		return nil
	})
}

func (s fileSizes) add(info fs.FileInfo) {
	stat := info.Sys().(*syscall.Stat_t)
	s[fileID{stat.Dev, stat.Ino}] = stat.Blocks * blockBytes
}

func onTmpfs(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}
