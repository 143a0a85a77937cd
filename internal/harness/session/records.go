package session

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/events/recordfile"
)

// A command's records go on after its call has returned, while it has a process.
// A file is kept open for those. A caller's pipe is not, or its reader would wait
// for as long: they go to the next call that takes records.

// maxLateBytes bounds the records that wait for that call.
const maxLateBytes = 16 << 20

// recordKeeper finds where each command's records go.
type recordKeeper struct {
	// file is the one that the first call named, which no tool may change. It
	// also takes the records of calls that name none.
	file    *recordfile.File
	exposes func(path string) bool
	// pipeTurns keep one command's record out of the middle of another's. A
	// file lock parts only processes.
	pipeTurns [64]sync.Mutex

	mu        sync.Mutex
	late      [][]byte
	lateBytes int
}

// openSessionFile takes the first call's file, if it has one, for the session.
func (k *recordKeeper) openSessionFile(req *request) (_ io.Writer, err error) {
	switch {
	case req.Command.RecordsPath != "":
		k.file, err = recordfile.Open(string(req.Command.RecordsPath))
		req.Command.RecordsPath = ""
	case req.records != nil && typeOf(req.records) == unix.S_IFREG:
		k.file, err = recordfile.Adopt(req.takeRecords())
	default:
		return nil, nil
	}
	return k.file, err
}

func (r *request) takeRecords() *os.File {
	file := r.records
	r.records = nil
	r.HasRecords = false
	return file
}

// sinkFor returns nil for a call whose records go to the session's file, if any.
func (k *recordKeeper) sinkFor(req *request) (*sink, error) {
	s, err := k.open(req)
	if s == nil || err != nil {
		return nil, err
	}
	if err := k.deliverLate(s); err != nil {
		s.close()
		return nil, fmt.Errorf("--records: %w", err)
	}
	return s, nil
}

func (k *recordKeeper) open(req *request) (*sink, error) {
	if req.Command.RecordsPath != "" {
		return k.openNamed(string(req.Command.RecordsPath))
	}
	if req.records == nil {
		return nil, nil
	}
	if names := paths.ToGuard(req.records); len(names) > 0 && linksOf(req.records) > 0 && !k.isGuarded(names[0]) {
		if err := k.checkSafe(names[0]); err != nil {
			return nil, err
		}
	}
	passed := req.takeRecords()
	file, err := recordfile.Adopt(passed)
	s := &sink{keeper: k, file: file}
	if typeOf(passed) != unix.S_IFREG {
		s.pipe = passed
		s.turn = &k.pipeTurns[statOf(passed).Ino%uint64(len(k.pipeTurns))]
	}
	return s, err
}

func (k *recordKeeper) openNamed(path string) (*sink, error) {
	dir, base := filepath.Split(path)
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, fmt.Errorf("--records %q: %w", path, err)
	}
	if k.isGuarded(filepath.Join(dir, base)) {
		return &sink{keeper: k, file: k.file}, nil
	}
	if err := k.checkSafe(path); err != nil {
		return nil, err
	}
	file, err := recordfile.Open(path)
	return &sink{keeper: k, file: file}, err
}

func (k *recordKeeper) isGuarded(path string) bool {
	return k.file != nil && slices.Contains(k.file.Guarded(), path)
}

// checkSafe is needed because a sandbox's file rules are fixed when it starts.
func (k *recordKeeper) checkSafe(path string) error {
	var stat unix.Stat_t
	hasOtherName := unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1
	if hasOtherName || k.exposes(path) {
		return fmt.Errorf("--records %q: the session's tools could change this file, as only the one named by its first call is guarded; "+
			"use that one, a pipe, or a file with one name outside the workdir and all that the policy lets them write", path)
	}
	return nil
}

func (k *recordKeeper) keepLate(record []byte) (int, error) {
	if k.file != nil {
		return k.file.Write(record)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lateBytes+len(record) > maxLateBytes {
		return 0, fmt.Errorf("%d MiB of records wait for a call with --records", maxLateBytes>>20)
	}
	k.late = append(k.late, slices.Clone(record))
	k.lateBytes += len(record)
	return len(record), nil
}

func (k *recordKeeper) deliverLate(to *sink) error {
	k.mu.Lock()
	late := k.late
	k.late = nil
	k.lateBytes = 0
	k.mu.Unlock()
	for i, record := range late {
		if _, err := to.Write(record); err != nil {
			for _, undelivered := range late[i:] {
				_, _ = k.keepLate(undelivered)
			}
			return err
		}
	}
	return nil
}

// sink takes one command's records. A nil one leaves them to the session.
type sink struct {
	keeper *recordKeeper
	file   *recordfile.File

	// These are set where file is the caller's pipe, socket or terminal.
	pipe     *os.File
	turn     *sync.Mutex
	released atomic.Bool
}

func (s *sink) writer() io.Writer {
	if s == nil {
		return nil
	}
	return s
}

func (s *sink) Write(record []byte) (int, error) {
	if s.pipe == nil {
		return s.file.Write(record)
	}
	s.turn.Lock()
	n, err := s.file.Write(record)
	s.turn.Unlock()
	if err != nil && s.released.Load() {
		return s.keeper.keepLate(record)
	}
	return n, err
}

// releaseCaller comes as the call returns.
func (s *sink) releaseCaller() {
	if s != nil && s.pipe != nil {
		s.released.Store(true)
		s.pipe.Close()
	}
}

// close comes once the command has no process.
func (s *sink) close() {
	switch {
	case s == nil || s.file == s.keeper.file:
	case s.pipe != nil:
		s.releaseCaller()
	default:
		s.file.Descriptor().Close()
	}
}
