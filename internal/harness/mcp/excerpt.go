package mcp

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
)

// excerpt keeps the start and the end of a stream. A compiler's first error is
// at the one, and a test runner's verdict at the other. It has a lock because a
// run that was stopped may return before its last write has.
type excerpt struct {
	limit int // on the bytes shown

	mu      sync.Mutex
	start   []byte
	end     []byte // up to twice what is shown of it, so that it is seldom moved
	written int64
}

func (e *excerpt) startBytes() int { return e.limit / 2 }
func (e *excerpt) endBytes() int   { return e.limit - e.startBytes() }

func (e *excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.written += int64(len(p))
	forStart := min(len(p), e.startBytes()-len(e.start))
	e.start = append(e.start, p[:forStart]...)
	e.end = append(e.end, p[forStart:]...)
	if len(e.end) > 2*e.endBytes() {
		e.end = append(e.end[:0], lastBytes(e.end, e.endBytes())...)
	}
	return len(p), nil
}

func (e *excerpt) size() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.written
}

func (e *excerpt) isCut() bool { return e.size() > int64(e.limit) }

// shown returns what was kept, and says in its place how much was not.
func (e *excerpt) shown() *capture.Buffer {
	e.mu.Lock()
	defer e.mu.Unlock()
	var text capture.Buffer
	if e.written <= int64(e.limit) {
		_, _ = text.Write(e.start)
		_, _ = text.Write(e.end)
		return &text
	}
	start := e.start[:capture.WholeCharacters(e.start)]
	end := fromWholeCharacter(lastBytes(e.end, e.endBytes()))
	leftOut := e.written - int64(len(start)+len(end))
	_, _ = text.Write(start)
	fmt.Fprintf(&text, "\n[%d of %d bytes are left out here.]\n", leftOut, e.written)
	_, _ = text.Write(end)
	return &text
}

// lastLine returns the end of the latest line that is not blank.
func (e *excerpt) lastLine() string {
	const longest = 200
	e.mu.Lock()
	defer e.mu.Unlock()
	latest := lastBytes(slices.Concat(lastBytes(e.start, longest), lastBytes(e.end, longest)), longest)
	latest = bytes.TrimSpace(latest)
	line := latest[bytes.LastIndexAny(latest, "\r\n")+1:]
	return string(bytes.ToValidUTF8(line, nil))
}

func lastBytes(data []byte, n int) []byte { return data[max(len(data)-n, 0):] }

// fromWholeCharacter drops the rest of a character whose start was cut off.
func fromWholeCharacter(data []byte) []byte {
	for i := range min(len(data), utf8.UTFMax) {
		if utf8.RuneStart(data[i]) {
			return data[i:]
		}
	}
	return data
}
