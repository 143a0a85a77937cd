package files

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
)

// maxGrowing bounds the files that are remembered between two checks.
const maxGrowing = 4096

// writtenFiles explains the file size limit. The kernel enforces it and tells
// only the writer, so we look for files that were opened to write and have
// grown to exactly the limit.
type writtenFiles map[string]writer

type writer struct {
	events.Process       // zero for a stream
	size           int64 // when it was opened
}

// fileSizeViolation describes a file that has reached limits.file_size.
func fileSizeViolation(path string, limit int64) events.Verdict {
	return events.Verdict{Attempt: events.Limit{Name: "file_size", Target: path}, Policies: []string{"limits.file_size"},
		Reason: fmt.Sprintf("A file reached the limit of %d bytes, and could not grow further.", limit)}
}

func (g *writtenFiles) add(cmd *Command, path string, stat *unix.Stat_t, writes bool, c *Call) {
	if cmd.sandbox.Policy.Limits.FileSize == 0 || !writes || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	g.check(cmd, path)
	if *g == nil {
		*g = writtenFiles{}
	}
	if len(*g) >= maxGrowing {
		g.checkClosed(cmd)
	}
	w := writer{size: stat.Size}
	if c != nil {
		w.Process = c.Caller().Process
	}
	(*g)[path] = w
}

func (g writtenFiles) emptied(path string) {
	if w, ok := g[path]; ok {
		w.size = 0
		g[path] = w
	}
}

// check is called before a file loses its name, and at the end.
func (g writtenFiles) check(cmd *Command, path string) {
	w, ok := g[path]
	if !ok {
		return
	}
	delete(g, path)
	var stat unix.Stat_t
	if limit := cmd.sandbox.Policy.Limits.FileSize; unix.Stat(path, &stat) == nil && stat.Size == limit && w.size < limit {
		if target, err := trap.ReadlinkAt(unix.AT_FDCWD, path); err == nil {
			path = target // stdout or stderr
		}
		v := fileSizeViolation(path, limit)
		v.By = w.Process
		cmd.Events(v)
	}
}

// checkClosed makes room, by checking the files that can grow no further.
func (g writtenFiles) checkClosed(cmd *Command) {
	open := map[string]bool{}
	cmd.sandbox.EachDescriptor(func(_ int, _, link string) { open[link] = true })
	for path, w := range g {
		if isStream := w.PID == 0; !isStream && !open[path] {
			g.check(cmd, path)
		}
	}
	if len(g) > maxGrowing/2 {
		cmd.NoteUnjudged() // these are still open, and we must forget them
		g.checkAll(cmd)
	}
}

func (g writtenFiles) checkAll(cmd *Command) {
	for path := range g {
		g.check(cmd, path)
	}
}

// checkGrowth is called before a file loses its name. Any command may have written it.
func (sb *Sandbox) checkGrowth(path string) {
	if sb.Policy.Limits.FileSize == 0 {
		return
	}
	sb.mu.Lock()
	commands := slices.Collect(maps.Keys(sb.commands))
	sb.mu.Unlock()
	for _, cmd := range commands {
		cmd.written.check(cmd, path)
	}
}
