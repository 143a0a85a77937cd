package gateway

import (
	"net"

	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/events"
)

// noAnswer is the status of a request that the server did not answer.
const noAnswer = 0

// reportOutcome records a request that was sent on, unless that has been done.
func (x *exchange) reportOutcome(status int) {
	if x.unreported.Swap(false) {
		x.link.Events(events.Activity{Attempt: x.attempt(x.r.Method, x.verdict), By: x.link.By, Status: status})
	}
}

// ReportUnanswered records the requests that are still waiting for the server,
// when the connection or the run ends. The server may have acted on them.
func (s *Session) ReportUnanswered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for x := range s.exchanges {
		x.reportOutcome(noAnswer)
	}
}

// counted is the tool's side of a connection, as it is on the wire.
type counted struct {
	net.Conn
	traffic *relay.Traffic
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.traffic.Sent.Add(int64(n))
	return n, err
}

func (c counted) CloseWrite() error { return c.Conn.(lingering).CloseWrite() }

// Write counts first, as the tool may have its answer and exit before it returns.
func (c counted) Write(p []byte) (int, error) {
	c.traffic.Received.Add(int64(len(p)))
	return c.Conn.Write(p)
}
