package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	// blockBytes is the unit of st_blocks.
	blockBytes = 512
	// Only files this large are followed once closed, so the limit bounds their number.
	leastFollowedBytes = 1 << 20
)

// CountFiles names the files and directories that are the run's own. Those on
// a tmpfs count towards a watched memory limit, as a cgroup would charge them.
// Call it before Attach; places is called from Watch.
func (g *Group) CountFiles(places func() []string) { g.places = places }

type fileID struct{ device, inode uint64 }

// file is what we need to know of one.
type file struct {
	fileID
	bytes    int64
	regular  bool
	nameless bool      // a memfd, or removed
	born     time.Time // zero on a tmpfs before Linux 5.18
}

// statFile takes what the kernel has cached, so that a slow file server does not hold up the watch.
func statFile(path string, flags int) (file, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, flags|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	f := file{
		fileID:   fileID{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino},
		bytes:    int64(stat.Blocks) * blockBytes,
		regular:  stat.Mode&unix.S_IFMT == unix.S_IFREG,
		nameless: stat.Nlink == 0,
	}
	if stat.Mask&unix.STATX_BTIME != 0 {
		f.born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
	}
	return f, err
}

// fileMeter measures the memory that a tree holds as files, which no process
// need map: what is in its own places, the nameless files that it has open, and
// the new files that it has been seen writing elsewhere.
type fileMeter struct {
	places    func() []string // may be nil
	began     time.Time
	inherited map[fileID]bool   // the caller's, such as a captured stdout
	followed  map[fileID]string // the paths of those that it was seen writing
	isTmpfs   map[uint64]bool   // by device

	sizes map[fileID]int64
	bytes int64

	host        gauge // the host's shared memory
	nextMeasure time.Time
}

func newFileMeter(tool int, places func() []string) fileMeter {
	// Files get their times from the coarse clock, which lags the usual one.
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	m := fileMeter{
		places:    places,
		began:     time.Unix(now.Unix()),
		inherited: map[fileID]bool{},
		followed:  map[fileID]string{},
		isTmpfs:   map[uint64]bool{},
	}
	for _, fd := range proc.Names(tool, "fd") {
		if f, err := statFile(proc.Path(tool, "fd/"+fd), 0); err == nil {
			m.inherited[f.fileID] = true
		}
	}
	return m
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
	m.sizes = map[fileID]int64{}
	m.addFollowed()
	for pid := range live {
		for _, fd := range proc.Names(pid, "fd") {
			m.addOpen(proc.Path(pid, "fd/"+fd))
		}
	}
	if m.places != nil {
		for _, place := range m.places() {
			m.addTree(place)
		}
	}
	m.bytes = 0
	for _, size := range m.sizes {
		m.bytes += size
	}
	m.host.risen = 0
	m.nextMeasure = time.Now().Add(max(restPerSample*time.Since(began), maxInterval))
}

func (m *fileMeter) addFollowed() {
	for id, path := range m.followed {
		f, err := statFile(path, unix.AT_SYMLINK_NOFOLLOW)
		if err != nil || f.fileID != id || f.bytes < leastFollowedBytes {
			delete(m.followed, id)
			continue
		}
		m.sizes[id] = f.bytes
	}
}

// addOpen takes a descriptor's link in /proc.
func (m *fileMeter) addOpen(link string) {
	f, err := statFile(link, 0)
	if err != nil || !f.regular || m.inherited[f.fileID] || !m.inMemory(f, link) {
		return
	}
	if f.nameless {
		m.sizes[f.fileID] = f.bytes
		return
	}
	// Any other is somebody else's memory.
	if f.born.Before(m.began) || !openForWriting(link) {
		return
	}
	m.sizes[f.fileID] = f.bytes
	if path, err := os.Readlink(link); err == nil {
		m.followed[f.fileID] = path
	}
}

// openForWriting reads a descriptor's access mode from the mode of its link.
func openForWriting(link string) bool {
	info, err := os.Lstat(link)
	return err == nil && info.Mode()&0o200 != 0
}

// addTree follows no link, so a tool cannot have us walk the host.
func (m *fileMeter) addTree(root string) {
	f, err := statFile(root, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || !m.inMemory(f, filepath.Dir(root)) {
		return
	}
	// What has just gone, or is closed to us, is passed over; the rest still counts.
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if f, err := statFile(path, unix.AT_SYMLINK_NOFOLLOW); err == nil {
			m.sizes[f.fileID] = f.bytes
		}
		return nil
	})
}

// inMemory reports whether f is on a tmpfs. path leads to the same file system.
func (m *fileMeter) inMemory(f file, path string) bool {
	if answer, known := m.isTmpfs[f.device]; known {
		return answer
	}
	// Through one descriptor, since the tool can change where path leads.
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var system unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || stat.Dev != f.device || unix.Fstatfs(fd, &system) != nil {
		return false
	}
	m.isTmpfs[f.device] = system.Type == unix.TMPFS_MAGIC
	return m.isTmpfs[f.device]
}
