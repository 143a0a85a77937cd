package history

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// An agent gets less of the history than the user does: its own runs, and an undo
// whose steps its policy is asked about first.

// ErrNotChanged means that an undo names a path which its runs left alone.
var ErrNotChanged = errors.New("was not changed")

// FindIn returns the newest run of a session that has exactly this id. Sessions
// may repeat each other's ids. An empty session means the runs that had none.
func (s Store) FindIn(session, runID string) (*Run, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	for i := len(names) - 1; i >= 0; i-- {
		if idPart(names[i]) != idInName(runID) {
			continue
		}
		run, err := s.read(names[i])
		if errors.Is(err, ErrNoRun) {
			continue
		}
		if err != nil || run.RunID == runID && run.Session == session {
			return run, err
		}
	}
	where := "in this session"
	if session == "" {
		where = "here, outside a session"
	}
	return nil, fmt.Errorf("%w as %.200q %s", ErrNoRun, runID, where)
}

// Restoration is what an undo is about to do to one path.
type Restoration struct {
	Path     string
	From, To *State
	// Source is where the regular file that Path is to get lies now. It may be Path
	// itself, and is empty if the file is made afresh.
	Source string

	saved string
}

// Content opens what a regular file is to hold.
func (r Restoration) Content() (file io.ReadCloser, err error) {
	switch {
	case r.To.Size == 0:
		return io.NopCloser(strings.NewReader("")), nil
	case r.saved != "":
		return openSaved(r.saved)
	}
	var files tree
	defer files.close()
	err = files.with(r.Source, func(fd int, now *State) (err error) {
		if !now.isRegular() {
			return ErrNoContent
		}
		file, err = reopen(fd, unix.O_RDONLY)
		return err
	})
	return file, err
}

func (r UndoRequest) refusals(steps []*step) []Conflict {
	if r.Allow == nil {
		return nil
	}
	var all []Restoration
	for _, s := range steps {
		if s.From == s.To {
			continue // a directory that is only opened up for a moment
		}
		one := Restoration{Path: s.path(), From: s.From, To: s.To, Source: string(s.LinkFrom), saved: string(s.Saved)}
		if s.To.isRegular() && s.Staged == "" {
			one.Source = one.Path
		}
		all = append(all, one)
	}
	return r.Allow(all)
}
