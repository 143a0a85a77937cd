package approvals

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 50 * time.Millisecond

// Ticket is a request that this process waits on. Its lock ends with the
// process, after which the next run of the same action takes the request over.
type Ticket struct {
	*Entry
	lock *os.File
}

// Ask stores a request in the state directory, or finds the one that already
// stands for the same action. Close the ticket afterwards.
func Ask(state string, r Request, wait time.Duration) (*Ticket, error) {
	dir := state + "/" + dirName
	r.V = 1
	r.ID = cmp.Or(r.ID, NewID())
	r.Created = time.Now().UTC()
	r.Expires = r.Created.Add(wait)
	data, err := json.Marshal(r)
	// Compared as it will be read back.
	if err := errors.Join(err, json.Unmarshal(data, &r), makeDirs(dir)); err != nil {
		return nil, err
	}
	if len(data) > maxRequestBytes {
		return nil, errors.New("the action is too large to show")
	}
	kept := 0
	for _, e := range readEntries(dir) {
		lasts := e.State == Remembered || e.State == Granted && e.Holder == r.Holder && e.Grant == ""
		if lasts && e.sameAction(r) {
			return &Ticket{Entry: e}, nil
		}
		switch t := claim(e); {
		case t == nil:
			kept++
		case e.State == Denied || e.State == Expired:
			_ = t.Close() // the next look tries again
		case e.sameAction(r) && e.Session == r.Session && e.PolicyFile == r.PolicyFile:
			return t, nil
		default:
			kept++
			t.unlock()
		}
	}
	if kept >= maxRequests {
		return nil, fmt.Errorf("%d requests are already waiting or remembered", kept)
	}
	requests, err := os.OpenRoot(dir + "/" + requestsDir)
	if err != nil {
		return nil, err
	}
	defer requests.Close()
	t := &Ticket{}
	t.lock, err = writeDurably(requests, r.ID, data, func(f *os.File) error {
		return errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_EX), showTo(f, r.Role))
	})
	if err != nil {
		return nil, err
	}
	t.Entry, err = readEntry(dir, r.ID)
	if err != nil {
		t.unlock()
		return nil, err
	}
	return t, nil
}

// claim returns nil if another run holds the request, or has just used it up.
func claim(e *Entry) *Ticket {
	f, err := os.Open(e.path())
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Fstat(int(f.Fd()), &stat) != nil || stat.Nlink == 0 {
		f.Close()
		return nil
	}
	return &Ticket{e, f}
}

// showTo lets a role read a request. Unlike chgrp, an access control list can
// name a group that we are not in.
func showTo(f *os.File, role string) error {
	if role == "" {
		return nil
	}
	gid, err := groupID(role)
	if err != nil {
		return err
	}
	if f.Chown(-1, gid) == nil {
		return f.Chmod(0o640)
	}
	const version, owner, ownGroup, group, mask, others, anyone = 2, 0x01, 0x04, 0x08, 0x10, 0x20, math.MaxUint32
	type entry struct {
		Tag, Rights uint16
		ID          uint32
	}
	list, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian,
		[]entry{{owner, 6, anyone}, {ownGroup, 0, anyone}, {group, 4, uint32(gid)}, {mask, 4, anyone}, {others, 0, anyone}})
	if err := unix.Fsetxattr(int(f.Fd()), "system.posix_acl_access", list, 0); err != nil {
		return fmt.Errorf("the state directory needs access control lists to show a request to %s: %w", role, err)
	}
	return nil
}

// Wait returns once the request is no longer pending, or ctx has ended.
func (t *Ticket) Wait(ctx context.Context) {
	for ticks := time.Tick(pollInterval); t.State == Pending && ctx.Err() == nil; t.refresh() {
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// Owned reports whether the request is this ticket's own, and not an earlier one that covers it.
func (t *Ticket) Owned() bool { return t.lock != nil }

// Answers changes whenever an answer to any of the user's requests comes or goes.
func (t *Ticket) Answers() string { return "/" + strings.Join(t.allAnswers(), "/") }

// StillHolds reports whether a lasting approval has neither expired nor been revoked.
func (t *Ticket) StillHolds() bool {
	t.refresh()
	return t.State == Granted || t.State == Remembered
}

// Close uses the request up, unless it is remembered or another ticket's. Act on an approval only
// if this succeeds, or a crash could leave it to be used again.
func (t *Ticket) Close() error {
	defer t.unlock()
	if t.State == Remembered || !t.Owned() {
		return nil
	}
	if err := t.remove(); err != nil && (t.State == Approved || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	return nil
}

// unlock does not rely on close, as a concurrent fork may hold a copy.
func (t *Ticket) unlock() {
	if t.lock != nil {
		_ = unix.Flock(int(t.lock.Fd()), unix.LOCK_UN)
		t.lock.Close()
	}
}
