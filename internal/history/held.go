package history

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// A harness carries out its own edit tools, and tells us before and after, in two
// processes. Meanwhile the run is held outside the store: the user may decline the
// call, and what becomes of the files then is not its doing.

// maxHeld is how long a held run waits to be claimed.
const maxHeld = 24 * time.Hour

func (s Store) held(key string) Store {
	sum := sha256.Sum256([]byte(s.dir + "\x00" + key))
	return Store{filepath.Join(s.state(), "held", hex.EncodeToString(sum[:12]))}
}

// Hold saves what is at some resolved paths, which someone else may be about to
// change. It replaces any run that is held under the same key.
func (s Store) Hold(key string, config Config, paths []string) {
	held := s.held(key)
	removeOlder(filepath.Dir(held.dir), maxHeld)
	_ = os.RemoveAll(held.dir) // else Claim takes the newest
	r := held.Begin(config)
	r.marked = true // no guardian must seal it
	var files tree
	defer files.close()
	for _, name := range paths {
		r.noteComing(&files, name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.sealed = true // so that it is not settled from here
	if r.file != nil {
		r.release()
	}
}

// noteComing also notes the directories that would be made above a path.
func (r *Recorder) noteComing(files *tree, name string) {
	err := files.with(name, func(fd int, now *State) error {
		t := Target{Path: name, FD: fd, By: func() (string, int) { return "", 0 }}
		if now.isRegular() {
			r.Writing(t)
		} else {
			r.Touching(t)
		}
		return nil
	})
	if err != nil {
		r.change(Target{FD: -1}, func(*State) { r.noteMissing() })
	}
	if _, err := os.Lstat(path.Dir(name)); errors.Is(err, fs.ErrNotExist) {
		r.noteComing(files, path.Dir(name))
	}
}

func removeOlder(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir) // there is none before the first call
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // the next call tries again
		}
	}
}

// Claim ends the run that is held under a key, and puts it in the store if it changed
// anything. describe is then called first, and may add records with trail.
func (s Store) Claim(key string, describe func(header Header, trail func([]byte))) error {
	held := s.held(key)
	names, err := held.names()
	if err != nil || len(names) == 0 {
		return err
	}
	defer os.RemoveAll(held.dir)
	name := names[len(names)-1]
	r, err := held.resume(name)
	if err != nil {
		return err
	}
	outcome := r.Ended()
	if len(outcome.Changes) == 0 {
		r.Discard()
		return nil
	}
	describe(r.run.Header, r.Trail)
	if err := held.move(name, s); err != nil {
		r.Discard()
		return err
	}
	r.run.store = s
	r.Close()
	return nil
}

// move takes the record last, so that no reader finds it without its contents.
func (s Store) move(name string, to Store) error {
	if err := os.MkdirAll(to.dir, 0o700); err != nil {
		return err
	}
	err := os.Rename(s.contentDir(name), to.contentDir(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(s.recordPath(name), to.recordPath(name))
}
