package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/sandboxd/sandboxd/launcher"
)

const (
	maxUndoPaths = 10_000
	// maxConflicts bounds those in an answer. Its message counts them all.
	maxConflicts = 1000
)

// pastRun is a run in the history, with the sandbox whose policy bounds what is done with it.
type pastRun struct {
	sandbox *launcher.Sandbox
	id      string
}

type runHandler func(http.ResponseWriter, *http.Request, pastRun) error

func (s *Server) onSessionRun(handle runHandler) handler {
	return s.inSession(func(w http.ResponseWriter, r *http.Request, entered *session) error {
		if r.URL.RawQuery != "" {
			return badRequest.because("this route takes no parameters")
		}
		return s.inTurn(r, func(context.Context) error {
			return entered.refusalFor(historyRefusal(handle(w, r, pastRun{entered.sandbox, r.PathValue("run")})))
		})
	})
}

// onPlainRun needs a policy, as a client could otherwise read and change more than any allows.
func (s *Server) onPlainRun(handle runHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		query, err := parseQuery(r, "policy", "workdir")
		if err != nil {
			return err
		}
		if query.Get("policy") == "" {
			return badRequest.because("give the run's policy as ?policy=")
		}
		return s.inTurn(r, func(context.Context) error {
			sandbox, err := s.openForHistory(target{Policy: query.Get("policy"), Workdir: query.Get("workdir")})
			if err != nil {
				return err
			}
			defer sandbox.Close()
			return historyRefusal(handle(w, r, pastRun{sandbox, r.PathValue("id")}))
		})
	}
}

func (s *Server) openForHistory(t target) (*launcher.Sandbox, error) {
	spec, err := s.locate(t)
	if err != nil {
		return nil, err
	}
	sandbox, err := launcher.Open(launcher.Config{
		Agent:        spec.Agent,
		Policy:       spec.Policy,
		Workdir:      spec.Workdir,
		FixedWorkdir: spec.FixedWorkdir,
		Records:      s.records(),
		CgroupParent: spec.CgroupParent,
	})
	if err != nil {
		return nil, invalidPolicy.because("no sandbox can be made under the policy: %v", err)
	}
	return sandbox, nil
}

func historyRefusal(err error) error {
	conflicts, isConflict := errors.AsType[launcher.ConflictError](err)
	switch {
	case isConflict:
		return refusal{Code: conflict, Message: err.Error(), Conflicts: conflicts[:min(len(conflicts), maxConflicts)]}
	case errors.Is(err, launcher.ErrNoRun):
		return notFound.because("%v", err)
	case errors.Is(err, launcher.ErrNotChanged):
		return badRequest.because("%v", err)
	}
	return err
}

func showChanges(w http.ResponseWriter, _ *http.Request, run pastRun) error {
	changes, err := run.sandbox.Changes(run.id)
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, changes)
}

func showDiff(w http.ResponseWriter, _ *http.Request, run pastRun) error {
	out := &download{w: w, contentType: "text/x-diff"}
	return out.finish(run.sandbox.Diff(run.id, out))
}

type undoRequest struct {
	Since bool     `json:"since"`
	Paths []string `json:"paths"`
}

func (u undoRequest) check() error {
	// A client whose selection came out empty does not mean the whole run.
	if u.Paths != nil && len(u.Paths) == 0 {
		return badRequest.because("paths is empty; leave it out to undo the whole run")
	}
	if len(u.Paths) > maxUndoPaths {
		return tooLarge.because("an undo can name at most %d paths", maxUndoPaths)
	}
	for _, path := range u.Paths {
		if path == "" {
			return badRequest.because("one of paths is empty")
		}
		if err := checkPath("paths", path); err != nil {
			return err
		}
	}
	return nil
}

func undo(w http.ResponseWriter, r *http.Request, run pastRun) (err error) {
	var request undoRequest
	if r.ContentLength != 0 {
		request, err = decode[undoRequest](w, r)
	}
	if err == nil {
		err = request.check()
	}
	if err != nil {
		return err
	}
	undone, err := run.sandbox.Undo(launcher.UndoRequest{RunID: run.id, Since: request.Since, Paths: request.Paths})
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, undone)
}
