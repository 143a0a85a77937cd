package server

import (
	"errors"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/launcher"
)

func listApprovals(w http.ResponseWriter, _ *http.Request) error {
	state, err := scratch.State()
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, map[string][]*approvals.Entry{"approvals": approvals.List(state)})
}

func decideApproval(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[approvals.Decision](w, r)
	if err != nil {
		return err
	}
	state, err := scratch.State()
	if err != nil {
		return err
	}
	entry, err := approvals.Find(state, r.PathValue("id"))
	if err == nil {
		err = decide(request, entry)
	}
	switch {
	case errors.Is(err, approvals.ErrUnknown):
		return notFound.because("%v", err)
	case errors.As(err, new(approvals.Refusal)):
		return forbidden.because("%v", err)
	case errors.As(err, new(approvals.Invalid)):
		return badRequest.because("%v", err)
	case err != nil:
		return err
	}
	return answer(w, http.StatusOK, entry)
}

func decide(d approvals.Decision, entry *approvals.Entry) error {
	switch {
	case d.Decision != "approve":
	case d.ChangesPolicy():
		return forbidden.because("a client cannot change a policy; approve it for good in the console, or with sandboxd approvals approve")
	case entry.Role != "" || entry.OtherApprover:
		// The answer would bear our user and groups, which the client need not have.
		return forbidden.because("only %s can approve this, with sandboxd approvals approve", entry.Approver())
	}
	return d.Apply(entry)
}

// propose answers once a person has, or the wait is over.
func propose(w http.ResponseWriter, r *http.Request, joined *session) error {
	needs, err := decode[launcher.Needs](w, r)
	if err != nil {
		return err
	}
	// The request has been read, and its context would end at the deadline for that.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	granted, err := joined.sandbox.Propose(r.Context(), needs, launcher.Command{})
	switch {
	case errors.As(err, new(launcher.NeedsError)):
		return badRequest.because("%v", err)
	case err != nil:
		return err
	}
	return answer(w, http.StatusOK, granted)
}
