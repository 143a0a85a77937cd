package server

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/launcher"
)

// sessionState is a session as a client sees it.
type sessionState struct {
	ID       string    `json:"id"`
	Policy   string    `json:"policy"`
	Workdir  string    `json:"workdir"`
	Cwd      string    `json:"cwd"`
	Created  time.Time `json:"created"`
	LastCall time.Time `json:"last_call"`
	Running  int       `json:"running"`
}

func (s *session) state() sessionState {
	state := sessionState{ID: s.id, Policy: s.policyName, Workdir: s.spec.Workdir, Cwd: s.sandbox.Dir(), Created: s.created, LastCall: s.idle.LastCall()}
	for _, process := range s.sandbox.Processes() {
		if !isClosed(process.Done()) {
			state.Running++
		}
	}
	return state
}

func (s *Server) openSession(w http.ResponseWriter, r *http.Request) error {
	var opened *session
	err := s.inTurn(r, func(context.Context) error {
		request, err := decode[sessionRequest](w, r)
		if err != nil {
			return err
		}
		spec, err := s.locate(request.target)
		if err != nil {
			return err
		}
		spec.Agent = cmp.Or(request.Agent, spec.Agent)
		spec.Records = s.records()
		opened, err = s.sessions.open(request.Policy, spec)
		return err
	})
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, opened.state())
}

// listSessions and showSession are no activity, or a monitor would keep every session alive.
func (s *Server) listSessions(w http.ResponseWriter, _ *http.Request) error {
	states := []sessionState{}
	for _, open := range s.sessions.list() {
		states = append(states, open.state())
	}
	return answer(w, http.StatusOK, map[string][]sessionState{"sessions": states})
}

func (s *Server) showSession(w http.ResponseWriter, r *http.Request) error {
	found, err := s.sessions.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, found.state())
}

func (s *Server) stopSession(w http.ResponseWriter, r *http.Request) error {
	found, err := s.sessions.find(r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := found.stop(); err != nil {
		return internal.because("the session has stopped, but could not be cleared up: %v", err)
	}
	return answer(w, http.StatusOK, found.state())
}

// inSession gives a handler the session that its path names.
func (s *Server) inSession(handle func(http.ResponseWriter, *http.Request, *session) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		entered, err := s.sessions.enter(r.PathValue("id"))
		if err != nil {
			return err
		}
		defer entered.leave()
		return handle(w, r, entered)
	}
}

// locateIn is locate for a command of a session. A policy or workdir that the
// request gives must be the session's, as the client may be relying on it.
func (s *Server) locateIn(joined *session, t target) (launcher.Spec, error) {
	spec := joined.spec
	if err := t.checkSizes(); err != nil {
		return spec, err
	}
	if err := s.checkSamePolicy(joined, t.Policy); err != nil {
		return spec, err
	}
	if err := s.checkSameWorkdir(joined, t.Workdir); err != nil {
		return spec, err
	}
	spec.Task = cmp.Or(t.Task, spec.Task)
	// A copy, so that this command's timeout is not the session's.
	spec.Policy = new(*spec.Policy)
	return spec, nil
}

func (s *Server) checkSamePolicy(joined *session, name string) error {
	if name == "" {
		return nil
	}
	policy, err := s.policies.get(name)
	if err != nil {
		return err
	}
	given, err := sectionsOf(policy)
	if err != nil {
		return err
	}
	keys := joined.sections.differences(given)
	switch {
	case keys == "", name == joined.policyName && joined.sandbox.AmendedItsPolicy():
		return nil
	case name == joined.policyName:
		return conflict.because("the policy %q has changed since the session started, in %s; leave policy out, or start a new session", name, keys)
	}
	return conflict.because("the session has the policy %q, and %q differs in %s; leave policy out, or start a new session", joined.policyName, name, keys)
}

func (s *Server) checkSameWorkdir(joined *session, given string) error {
	if given == "" {
		return nil
	}
	workdir, err := s.workdir(given)
	if err != nil {
		return err
	}
	if workdir != joined.spec.Workdir {
		return conflict.because("the session has the workdir %q, not %q; cwd says where a command starts", joined.spec.Workdir, workdir)
	}
	return nil
}
