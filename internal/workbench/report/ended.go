package report

import "github.com/sandboxd/sandboxd/records"

// endedRuns are the commands of sessions that have returned. What such a command
// left running still writes records under its id.
type endedRuns struct {
	// listed are in the report, and so take no further memory.
	listed map[string]*run
	// Of the others, only what groups a record is kept. When recent is full, it takes older's place.
	recent, older map[string]*run
}

func newEndedRuns() endedRuns {
	return endedRuns{listed: map[string]*run{}, recent: map[string]*run{}}
}

func (e *endedRuns) keep(r *run, isListed bool) {
	if isListed {
		e.listed[r.ID] = r
		return
	}
	if len(e.recent) == maxEndedRuns {
		e.older = e.recent
		e.recent = map[string]*run{}
	}
	e.recent[r.ID] = &run{ID: r.ID, Session: r.Session, Agent: r.Agent, Tool: r.Tool, ExitCode: r.ExitCode}
}

// find returns nil unless the record is of a command that has returned.
func (e *endedRuns) find(h records.Header) *run {
	for _, runs := range [...]map[string]*run{e.listed, e.recent, e.older} {
		r := runs[h.RunID]
		if r != nil && r.Session == h.Session {
			return r
		}
	}
	return nil
}

// forget is for an id that another run has taken.
func (e *endedRuns) forget(id string) {
	delete(e.listed, id)
	delete(e.recent, id)
	delete(e.older, id)
}
