package patch

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"
)

const (
	// maxFileBytes bounds each side of a file, since both are held in memory.
	maxFileBytes = 32 << 20
	// maxLines is the most that are compared one by one. A file with more counts as binary.
	maxLines = 500_000
	// maxBytesRead bounds the work for a patch whose length is bounded.
	maxBytesRead = 256 << 20
)

func (p *plan) isExhausted() bool { return p.MaxBytes > 0 && p.bytesRead > maxBytesRead }

// needsFile reports whether a side's content is anywhere but in its state.
func (s side) needsFile() bool { return s.state.Type() == unix.S_IFREG && s.state.Size > 0 }

func (p *plan) open(s side, isAfter bool) (io.ReadCloser, error) {
	switch {
	case !s.exists():
		return io.NopCloser(strings.NewReader("")), nil
	case !s.needsFile():
		return io.NopCloser(strings.NewReader(string(s.state.Target))), nil
	case isAfter:
		return p.contents.After(s.path)
	}
	return p.contents.Before(s.state)
}

func (p *plan) hasContents(e *edit) bool {
	return p.canOpen(e.before, false) && p.canOpen(e.after, true)
}

func (p *plan) canOpen(s side, isAfter bool) bool {
	file, err := p.open(s, isAfter)
	if err == nil {
		file.Close()
	}
	return err == nil
}

func (p *plan) read(s side, isAfter bool) ([]byte, error) {
	file, err := p.open(s, isAfter)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if !s.needsFile() {
		return io.ReadAll(file)
	}
	// A file in the tree may be growing as we read.
	content := make([]byte, s.state.Size)
	p.bytesRead += s.state.Size
	_, err = io.ReadFull(file, content)
	return content, err
}

// comparison is how an edit's contents differ.
type comparison struct {
	before, after []byte
	isBinary      bool
	hunks         []byte
}

func (c comparison) differs() bool { return c.isBinary || len(c.hunks) > 0 }

func (p *plan) compare(e *edit) (c comparison, err error) {
	if e.sameContent {
		return c, nil
	}
	c.before, err = p.read(e.before, false)
	if err != nil {
		return c, err
	}
	c.after, err = p.read(e.after, true)
	if err != nil || bytes.Equal(c.before, c.after) {
		return c, err
	}
	c.isBinary = !p.isText(c.before) || !p.isText(c.after)
	if !c.isBinary {
		// This algorithm takes n log n on any input. The usual ones are quadratic on a hostile one.
		unified := diff.Diff("a", c.before, "b", c.after)
		c.hunks = unified[bytes.Index(unified, []byte("@@")):]
	}
	return c, nil
}

func (p *plan) isText(content []byte) bool {
	if p.UTF8 && !utf8.Valid(content) {
		return false
	}
	return bytes.IndexByte(content, 0) < 0 && bytes.Count(content, []byte("\n")) <= maxLines
}

func (p *plan) summarize(e *edit) File {
	file := File{Change: e.Change, Omitted: e.omitted}
	if e.omitted != "" {
		return file
	}
	if p.isExhausted() {
		file.Omitted = "too much to compare"
		return file
	}
	c, err := p.compare(e)
	if err != nil {
		file.Omitted = whyNotKept
		return file
	}
	file.Binary = c.isBinary
	file.Added = bytes.Count(c.hunks, []byte("\n+"))
	file.Removed = bytes.Count(c.hunks, []byte("\n-"))
	return file
}
