package sandbox

import (
	"context"
	"sync"
)

// MaxLogBytes is how much of its latest output is kept for each command.
const MaxLogBytes = 1 << 20

// Output is a part of what a command has written, to either stream.
type Output struct {
	Data []byte
	// Offset is where Data starts in all that the command wrote. It is past the
	// offset that was asked for if what lay between has been dropped.
	Offset int64
	// Ended means that nothing follows Data, and nothing will.
	Ended bool
}

// outputLog keeps the end of a command's output, so that a later call can read it.
type outputLog struct {
	mu sync.Mutex
	// ring grows to MaxLogBytes. The byte at offset n is at n modulo that.
	ring    []byte
	written int64
	ended   bool
	// changed is closed at the next write, or at the end. It is nil if nobody waits.
	changed chan struct{}
}

func (l *outputLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for rest := p; len(rest) > 0; {
		n := l.writeSome(rest)
		l.written += int64(n)
		rest = rest[n:]
	}
	l.wake()
	return len(p), nil
}

func (l *outputLog) writeSome(p []byte) int {
	if room := MaxLogBytes - len(l.ring); room > 0 {
		n := min(room, len(p))
		l.ring = append(l.ring, p[:n]...)
		return n
	}
	return copy(l.ring[l.written%MaxLogBytes:], p)
}

func (l *outputLog) wake() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (l *outputLog) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.wake()
}

func (l *outputLog) size() (kept int, written int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ring), l.written
}

// read returns what there is from offset on. If that is nothing, it waits for
// more, until ctx is done.
func (l *outputLog) read(ctx context.Context, offset int64) Output {
	for {
		output, changed := l.readNow(offset)
		if changed == nil {
			return output
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return output
		}
	}
}

// readNow also returns a channel to wait on, if there is nothing yet.
func (l *outputLog) readNow(offset int64) (Output, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := l.written - int64(len(l.ring))
	output := Output{Offset: min(max(offset, oldest), l.written), Ended: l.ended}
	for at := output.Offset; at < l.written; {
		part := l.ring[at%MaxLogBytes:]
		part = part[:min(int64(len(part)), l.written-at)]
		output.Data = append(output.Data, part...)
		at += int64(len(part))
	}
	if len(output.Data) > 0 || l.ended {
		return output, nil
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return output, l.changed
}
