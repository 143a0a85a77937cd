package journal

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// maxStall is how long one record may take to write.
	maxStall = 5 * time.Second
	// maxOvertime is how long all records together may take once the run's time is up.
	maxOvertime = time.Second
)

var errOvertime = errors.New("the reader had not taken them by the run's time limit")

// patience is how long the journal waits for its reader. Writes do not overlap,
// so only overdue is shared.
type patience struct {
	next     time.Duration // for the next record
	overtime time.Duration // what is left of maxOvertime
	overdue  chan struct{}
	expire   func()
}

func newPatience() patience {
	overdue := make(chan struct{})
	return patience{next: maxStall, overtime: maxOvertime, overdue: overdue, expire: sync.OnceFunc(func() { close(overdue) })}
}

// StartWithin keeps the wait for the first record, which precedes the tool and
// its clock, within the run's time limit. Call it before any record.
func (j *Journal) StartWithin(limit time.Duration) {
	j.patience.next = min(maxStall, max(limit, maxOvertime))
}

// Overdue says that the run's time is up, so that a slow reader cannot prolong it.
func (j *Journal) Overdue() { j.patience.expire() }

// write makes one Write call a record, so that runs which append to the same
// file do not interleave.
func (j *Journal) write(data []byte) error {
	done, out := make(chan error, 1), j.out
	go func() {
		_, err := out.Write(data)
		done <- err
	}()
	if err := j.patience.await(done); err != nil {
		return fmt.Errorf("write records: %w", err)
	}
	return nil
}

func (p *patience) await(done <-chan error) error {
	limit := p.next
	p.next = maxStall
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return errors.New("the reader took nothing for " + limit.String())
	case <-p.overdue:
	}
	start := time.Now()
	select {
	case err := <-done:
		p.overtime -= time.Since(start)
		return err
	case <-time.After(p.overtime):
		return errOvertime
	}
}
