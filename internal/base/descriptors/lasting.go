package descriptors

// idleReserve is what a lasting sandbox holds while it has no command.
const idleReserve = 24

// Lasting is the room that is kept for a sandbox that outlives its commands. A
// command that is awaited is one of the planned runs, and needs none of it.
type Lasting struct {
	pool *pool

	// The pool's lock guards these.
	background int
	released   bool
}

// ReserveLasting keeps room for an idle sandbox. It returns nil if there is none.
func ReserveLasting() *Lasting { return processPool().reserveLasting() }

func (p *pool) reserveLasting() *Lasting {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.canSpare(idleReserve) {
		return nil
	}
	p.outside += idleReserve
	p.lasting++
	return &Lasting{pool: p}
}

// canSpare leaves some to borrow, or idle sandboxes would cost every run its connections.
func (p *pool) canSpare(count int) bool {
	p.reclaim()
	return p.unclaimed()-count >= p.limit()/8
}

// AddBackground keeps room for a command that nobody awaits, until
// RemoveBackground. It reports whether there was any.
func (l *Lasting) AddBackground() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if !l.pool.canSpare(l.size(l.background+1) - l.size(l.background)) {
		return false
	}
	l.resize(l.background + 1)
	return true
}

// RemoveBackground gives back the room of one command.
func (l *Lasting) RemoveBackground() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.resize(l.background - 1)
}

// Release gives back all the room. It must be called once, when the sandbox has closed.
func (l *Lasting) Release() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.outside -= l.size(l.background)
	l.pool.lasting--
	l.released = true
}

func (l *Lasting) resize(background int) {
	if !l.released {
		l.pool.outside += l.size(background) - l.size(l.background)
	}
	l.background = background
}

// size counts one share however many commands there are, as they have one account.
func (l *Lasting) size(background int) int {
	if background == 0 {
		return idleReserve
	}
	return idleReserve + l.pool.share + background*runReserve
}
