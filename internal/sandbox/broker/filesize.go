package broker

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/records"
)

// maxGrowing bounds the files that are remembered between two checks.
const maxGrowing = 4096

// growingFiles explains the file size limit. The kernel enforces it and tells
// only the writer, so we look for files that were opened to write and have
// grown to exactly the limit.
type growingFiles map[string]writer

type writer struct {
	binary string
	pid    int
	size   int64 // when it was opened
}

// fileSizeViolation describes a file that has reached limits.file_size.
func fileSizeViolation(path string, limit int64) records.Violation {
	return records.Violation{Kind: records.Limit, Operation: "file_size", Target: path, Policies: []string{"limits.file_size"},
		Reason: fmt.Sprintf("A file reached the limit of %d bytes, and could not grow further.", limit)}
}

func (g *growingFiles) add(a *Attached, path string, stat *unix.Stat_t, writes bool, c *call) {
	if a.b.Policy.Limits.FileSize == 0 || !writes || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	g.check(a, path)
	if *g == nil {
		*g = growingFiles{}
	}
	if len(*g) >= maxGrowing {
		g.checkClosed(a)
	}
	w := writer{size: stat.Size}
	if c != nil {
		w.binary, w.pid = c.binary(), c.pid()
	}
	(*g)[path] = w
}

func (g growingFiles) emptied(path string) {
	if w, ok := g[path]; ok {
		w.size = 0
		g[path] = w
	}
}

// check is called before a file loses its name, and at the end.
func (g growingFiles) check(a *Attached, path string) {
	w, ok := g[path]
	if !ok {
		return
	}
	delete(g, path)
	var stat unix.Stat_t
	if limit := a.b.Policy.Limits.FileSize; unix.Stat(path, &stat) == nil && stat.Size == limit && w.size < limit {
		if target, err := readlinkAt(unix.AT_FDCWD, path); err == nil {
			path = target // stdout or stderr
		}
		v := fileSizeViolation(path, limit)
		v.Binary, v.PID = w.binary, w.pid
		a.Report(v)
	}
}

// checkClosed makes room, by checking the files that can grow no further.
func (g growingFiles) checkClosed(a *Attached) {
	open := map[string]bool{}
	a.b.kept.eachDescriptor(func(_ int, _, link string) { open[link] = true })
	for path, w := range g {
		if isStream := w.pid == 0; !isStream && !open[path] {
			g.check(a, path)
		}
	}
	if len(g) > maxGrowing/2 {
		a.noteUnjudged() // these are still open, and we must forget them
		g.checkAll(a)
	}
}

func (g growingFiles) checkAll(a *Attached) {
	for path := range g {
		g.check(a, path)
	}
}

// checkGrowth is called before a file loses its name. Any command may have written it.
func (b *Broker) checkGrowth(path string) {
	for _, a := range b.commands.list() {
		a.growing.check(a, path)
	}
}
