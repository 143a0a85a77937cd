package sandbox

import "sync"

// callbacks calls a command's On functions one at a time, in order, on goroutines
// of their own. Events arise on the broker's threads, where a slow callback would
// hold up the tool. See TestSlowCallbackDoesNotHoldUpTheTool.
//
// The queue needs no bound of its own: the journal bounds violations and
// approvals, and maxLateWarnings the rest.
type callbacks struct {
	mu     sync.Mutex
	last   chan struct{} // closed once every call so far has returned
	closed bool
}

// queueCallback has callback, which may be nil, called with event.
func queueCallback[Event any](c *callbacks, callback func(Event), event Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if callback == nil || c.closed {
		return
	}
	previous := c.last
	done := make(chan struct{})
	c.last = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		callback(event)
	}()
}

// wait returns once every queued call has.
func (c *callbacks) wait() {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	if last != nil {
		<-last
	}
}

// close is wait, after which nothing more is called.
func (c *callbacks) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.wait()
}
