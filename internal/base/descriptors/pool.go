// Package descriptors shares the process's file descriptors among its runs.
//
// A tool can make us hold descriptors: for its sockets, connections, terminals
// and waiting calls. Left uncounted, one tool could use them all up, and then no
// call of any run could be judged. So each run has a reserve that its tool cannot
// touch, a share that is always there for it, and may borrow from what is left.
package descriptors

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// processReserve is for what belongs to no run, such as the relay's pipes.
	processReserve = 32
	// runReserve is for a run's stdio, cgroup and records, and for judging one call.
	runReserve = 48
	// The bounds of the share that a run can count on.
	minShare, maxShare = 16, 64
)

// pool is the accounting for one process.
type pool struct {
	limit func() int

	mu       sync.Mutex
	outside  int // descriptors that are not for runs
	planned  int // runs that have room kept for them; 0 if nobody has said
	share    int
	accounts int
	lasting  int // accounts that have room of their own, counted in outside
	borrowed int // by all accounts, beyond their shares
	tied     []tie
	checkAt  int
}

var shared struct {
	once sync.Once
	pool *pool
}

func processPool() *pool {
	shared.once.Do(func() {
		open, _ := countOpen()
		shared.pool = &pool{limit: Limit, outside: open + processReserve, share: minShare}
	})
	return shared.pool
}

// Limit returns how many descriptors the process may have open.
func Limit() int {
	const plenty = 1 << 30
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // failing that, nothing can be borrowed
	return int(min(limit.Cur, plenty))
}

func countOpen() (int, error) {
	// Since Linux 6.2 the directory's size is the count.
	var stat unix.Stat_t
	if unix.Stat("/proc/self/fd", &stat) == nil && stat.Size > 0 {
		return int(stat.Size), nil
	}
	open, err := os.ReadDir("/proc/self/fd")
	return len(open), err
}

// RoomForRun reports whether enough descriptors are in fact unused to start a run.
func RoomForRun() bool {
	open, err := countOpen()
	return err == nil && Limit()-open >= runReserve+minShare
}

// Plan keeps room for runs that go at once, and for others descriptors of the
// caller's own. It returns how many of those runs the limit has room for. It
// must come before the first run.
func Plan(runs, others int) int { return processPool().plan(runs, others) }

func (p *pool) plan(runs, others int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outside += others
	// The other half is left to borrow, or no run could have many connections.
	kept := (p.limit() - p.outside) / 2
	p.planned = max(min(runs, kept/(runReserve+minShare)), 1)
	p.share = min(max(kept/p.planned-runReserve, minShare), maxShare)
	return p.planned
}

// unclaimed returns what is left to borrow. The pool must be locked.
func (p *pool) unclaimed() int {
	return p.limit() - p.outside - max(p.planned, p.accounts-p.lasting)*(runReserve+p.share) - p.borrowed
}
