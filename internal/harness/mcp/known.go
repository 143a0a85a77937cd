package mcp

import (
	"context"
	"slices"
	"sync"
)

// Past either bound, the oldest file has to be read again before it is changed.
const (
	maxKnownBytes = 64 << 20
	maxKnownFiles = 4096
)

// knownFiles is each file as the agent last read or wrote it. Diffs start from
// here, so the supervisor never opens a file on the agent's behalf.
type knownFiles struct {
	mu    sync.Mutex
	files []knownFile // oldest first
	bytes int
	held  sync.Map // path to a channel that closes on release
}

type knownFile struct{ path, text string }

func (k *knownFiles) index(path string) int {
	return slices.IndexFunc(k.files, func(f knownFile) bool { return f.path == path })
}

func (k *knownFiles) remove(i int) {
	if i >= 0 {
		k.bytes -= len(k.files[i].text)
		k.files = slices.Delete(k.files, i, i+1)
	}
}

func (k *knownFiles) get(path string) (text string, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := k.index(path); i >= 0 {
		return k.files[i].text, true
	}
	return "", false
}

func (k *knownFiles) set(path, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(k.index(path))
	k.files = append(k.files, knownFile{path, text})
	k.bytes += len(text)
	for k.bytes > maxKnownBytes || len(k.files) > maxKnownFiles {
		k.remove(0)
	}
}

func (k *knownFiles) forget(path string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(k.index(path))
}

// hold waits until no other call holds the path.
func (k *knownFiles) hold(ctx context.Context, path string) (release func(), err error) {
	for mine := make(chan struct{}); ; {
		theirs, taken := k.held.LoadOrStore(path, mine)
		if !taken {
			return func() {
				k.held.Delete(path)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
