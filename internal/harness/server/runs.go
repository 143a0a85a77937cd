package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

func (s *Server) run(w http.ResponseWriter, r *http.Request) error {
	return start[runRequest](s, w, r)
}

func (s *Server) call(w http.ResponseWriter, r *http.Request) error {
	return start[callRequest](s, w, r)
}

func start[T order](s *Server, w http.ResponseWriter, r *http.Request) error {
	// Before the body is read, so that the queue also bounds what we hold.
	if err := s.pool.admit(); err != nil {
		return err
	}
	leave := sync.OnceFunc(s.pool.leave)
	defer leave()
	request, err := decode[T](w, r)
	if err != nil {
		return err
	}
	reply, err := s.execute(w, r, request)
	// A client that has its answer can count on its place, and its id, being free.
	leave()
	if err == nil {
		reply()
	}
	return err
}

func randomID() string { return strings.ToLower(rand.Text()[:16]) }

// inTurn does work that is no run, but counts as one: it queues, and a drain waits for it.
func (s *Server) inTurn(r *http.Request, work func(context.Context) error) error {
	if err := s.pool.admit(); err != nil {
		return err
	}
	defer s.pool.leave()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	id := randomID()
	if err := s.pool.name(id, cancel); err != nil {
		return err
	}
	defer s.pool.forget(id)
	if err := s.pool.acquire(ctx); err != nil {
		return err
	}
	defer s.pool.release()
	return work(ctx)
}

// execute waits for a turn and runs. It returns how to finish the answer.
func (s *Server) execute(w http.ResponseWriter, r *http.Request, request order) (reply func(), err error) {
	id := cmp.Or(request.common().RunID, randomID())
	if !validID(id) {
		return nil, badRequest.because(`run_id can have up to %d letters, digits and ".", "_", ":" or "-"`, maxIDBytes)
	}
	// A call of a named tool leaves this empty, and so has no session.
	run, _ := request.(runRequest)
	var joined *session
	if run.Session != "" {
		joined, err = s.sessions.enter(run.Session)
		if err != nil {
			return nil, err
		}
		defer joined.leave()
	}
	// The request's context ends when the connection drops.
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	if err := s.pool.name(id, cancel); err != nil {
		return nil, err
	}
	defer s.pool.forget(id)
	unstarted := s.pool.acquire(ctx)
	if unstarted == nil {
		defer s.pool.release()
	} else if ctx.Err() == nil {
		return nil, unstarted
	}
	admitted := time.Now()
	// Only now, or a run that had queued would miss a change to its policy.
	spec, err := s.specOf(request, joined)
	if err != nil {
		return nil, err
	}
	spec.RunID = id
	spec.Records = &observer{Server: s, admitted: admitted}
	spec.TraceParent = cmp.Or(r.Header.Get("Traceparent"), os.Getenv("TRACEPARENT"))
	w.Header().Set("Sandboxd-Run-Id", id)

	if run.Background && ctx.Err() == nil {
		process, err := s.startInBackground(joined, run, spec)
		return func() { _ = answer(w, http.StatusAccepted, stateOf(process)) }, err
	}
	launch := func(spec launcher.Spec) *launcher.Result {
		switch {
		case ctx.Err() != nil:
			return launcher.NotStarted(spec, context.Cause(ctx))
		case joined != nil:
			return s.runIn(ctx, joined, run, spec)
		}
		result, _ := launcher.Run(ctx, spec) // the result holds the error
		return result
	}
	if request.common().Stream {
		return streamed(openStream(w, id, cancel), spec, launch), nil
	}
	return captured(w, spec, launch), nil
}

// captured launches a run whose output goes in its result.
func captured(w http.ResponseWriter, spec launcher.Spec, launch func(launcher.Spec) *launcher.Result) (reply func()) {
	var output capture.Output
	output.Attach(&spec)
	result := launch(spec)
	return func() {
		if result.RetryAfter > 0 && len(result.Violations) > 0 {
			violation := result.Violations[0]
			w.Header().Set("Retry-After", strconv.Itoa(result.RetryAfter))
			_ = answer(w, http.StatusTooManyRequests, refusal{Code: busy, Message: violation.Reason, Violation: &violation})
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = output.WriteResult(patientWriter{w}, result) // if it fails, there is nobody to tell
	}
}

// streamed launches a run whose output and records go out as they come.
func streamed(lines *stream, spec launcher.Spec, launch func(launcher.Spec) *launcher.Result) (reply func()) {
	spec.Stdout = &lines.stdout
	spec.Stderr = &lines.stderr
	spec.Records = io.MultiWriter(spec.Records, lines)
	result := launch(spec)
	return func() { lines.finish(result) }
}

func (s *Server) cancel(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	if !s.pool.cancel(id) {
		return notFound.because("no run with the id %.128q is in progress", id)
	}
	return answer(w, http.StatusAccepted, map[string]string{"run_id": id})
}

type checkRequest struct {
	target
	policies.Question
}

func (s *Server) check(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[checkRequest](w, r)
	if err != nil {
		return err
	}
	spec, err := s.locate(request.target)
	if err != nil {
		return err
	}
	checker, err := check.New(spec)
	if err != nil {
		return err
	}
	verdict, err := checker.Check(request.Question)
	if err != nil {
		return badRequest.because("%v", err)
	}
	return answer(w, http.StatusOK, verdict)
}
