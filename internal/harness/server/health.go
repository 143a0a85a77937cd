package server

import (
	"fmt"
	"net/http"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
)

const (
	// spareClients may be connected beside those with a run, to ask for health or to cancel.
	spareClients = 32
	// exhausted is the status of a server that lacks the descriptors for another run.
	exhausted = "exhausted"
)

// fitToDescriptors lowers MaxRuns and MaxQueue until the descriptor limit has
// room for them all, and says so if it had to.
func (c *Config) fitToDescriptors() (warning string) {
	limit := descriptors.Limit()
	clients := min(min(c.MaxRuns, limit)+min(c.MaxQueue, limit), limit/4)
	runs := descriptors.Plan(c.MaxRuns, clients+spareClients)
	queue := min(c.MaxQueue, max(clients-runs, 0))
	if runs == c.MaxRuns && queue == c.MaxQueue {
		return ""
	}
	c.MaxRuns = runs
	c.MaxQueue = queue
	return fmt.Sprintf("a limit of %d file descriptors has room for only %d runs at once and %d queued; raise `ulimit -Hn` for more", limit, runs, queue)
}

// health succeeds only if a run that is asked for now would be taken.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) error {
	state := s.pool.state()
	state.Sessions = s.sessions.count()
	state.MaxSessions = s.config.MaxSessions
	if state.Status == healthy && state.Running < state.MaxRuns && !descriptors.RoomForRun() {
		state.Status = exhausted
	}
	if state.Status != healthy {
		return answer(w, http.StatusServiceUnavailable, state)
	}
	return answer(w, http.StatusOK, state)
}
