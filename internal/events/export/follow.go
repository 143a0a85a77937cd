package export

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

const followInterval = 100 * time.Millisecond

// Follower reads a file as it grows, and goes on to the one that takes its name.
type Follower struct {
	ctx  context.Context
	name string
	file *os.File
	read int64
}

// Follow opens a file. Reading ends only with ctx.
func Follow(ctx context.Context, name string) (*Follower, error) {
	file, err := os.Open(name)
	return &Follower{ctx: ctx, name: name, file: file}, err
}

func (f *Follower) Read(p []byte) (int, error) {
	for f.ctx.Err() == nil {
		// Asked first: once the name has moved on, the end of the old file is its last.
		isReplaced := f.isReplaced()
		n, err := f.file.Read(p)
		f.read += int64(n)
		if n > 0 || !errors.Is(err, io.EOF) {
			return n, err
		}
		if isReplaced {
			next, err := os.Open(f.name)
			if err != nil {
				return 0, err
			}
			f.file.Close()
			f.file, f.read = next, 0
			continue
		}
		select {
		case <-time.After(followInterval):
		case <-f.ctx.Done():
		}
	}
	return 0, io.EOF
}

// isReplaced reports whether the name now stands for another file, or for ours cut short.
func (f *Follower) isReplaced() bool {
	named, errNamed := os.Stat(f.name)
	ours, errOurs := f.file.Stat()
	return errNamed == nil && errOurs == nil && named.Mode().IsRegular() && (!os.SameFile(named, ours) || named.Size() < f.read)
}

// Close closes the file.
func (f *Follower) Close() error { return f.file.Close() }
