package descriptors

import (
	"slices"
	"syscall"
)

// Account is one run's use of descriptors.
type Account struct {
	pool  *pool
	alone bool

	// The pool's lock guards these.
	held   int
	closed bool
}

// Open starts a run's account. A run that is alone in the process may borrow all there is.
func Open(alone bool) *Account { return processPool().open(alone) }

func (p *pool) open(alone bool) *Account {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accounts++
	return &Account{pool: p, alone: alone}
}

// Close gives back all that the run still holds.
func (a *Account) Close() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.hold(0)
	a.closed = true
	a.pool.accounts--
}

// Lease is the right to hold some descriptors.
type Lease struct {
	account *Account
	count   int
}

// Take returns a lease on count descriptors, or nil if the run cannot have them.
func (a *Account) Take(count int) *Lease {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if !a.affords(count) {
		a.pool.reclaim()
		if !a.affords(count) {
			return nil
		}
	}
	a.hold(a.held + count)
	return &Lease{a, count}
}

func (a *Account) borrows(held int) int { return max(held-a.pool.share, 0) }

func (a *Account) affords(count int) bool {
	wanted := a.borrows(a.held + count)
	if a.closed || wanted == 0 {
		return !a.closed
	}
	left := a.pool.unclaimed() - (wanted - a.borrows(a.held))
	if a.alone {
		return left >= 0
	}
	// A run leaves as much as it borrows, so the more one has, the sooner it is refused.
	return left >= wanted
}

func (a *Account) hold(held int) {
	a.pool.borrowed += a.borrows(held) - a.borrows(a.held)
	a.held = held
}

// Release gives the descriptors back. It does nothing to a nil or released lease.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	l.account.pool.mu.Lock()
	defer l.account.pool.mu.Unlock()
	l.release()
}

func (l *Lease) release() {
	if !l.account.closed {
		l.account.hold(l.account.held - l.count)
	}
	l.count = 0
}

// tie is a lease that lasts as long as a connection.
type tie struct {
	lease *Lease
	conn  syscall.RawConn
}

// TieTo releases the lease once conn has closed, whoever closes it.
func (l *Lease) TieTo(conn syscall.Conn) {
	const firstCheck = 64
	raw, err := conn.SyscallConn()
	if err != nil {
		l.Release()
		return
	}
	p := l.account.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tied = append(p.tied, tie{l, raw})
	if len(p.tied) > p.checkAt {
		p.reclaim()
		p.checkAt = 2*len(p.tied) + firstCheck
	}
}

// reclaim releases the leases of connections that have closed. The pool must be locked.
func (p *pool) reclaim() {
	p.tied = slices.DeleteFunc(p.tied, func(t tie) bool {
		closed := t.conn.Control(func(uintptr) {}) != nil
		if closed {
			t.lease.release()
		}
		return closed
	})
}
