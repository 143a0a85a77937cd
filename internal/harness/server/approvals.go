package server

import (
	"errors"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/policies"
)

func listApprovals(w http.ResponseWriter, _ *http.Request) error {
	state, err := scratch.State()
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, map[string][]*approvals.Entry{"approvals": approvals.List(state)})
}

type decisionRequest struct {
	Decision string `json:"decision"`
	Remember string `json:"remember"`
}

func decideApproval(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[decisionRequest](w, r)
	if err != nil {
		return err
	}
	state, err := scratch.State()
	if err != nil {
		return err
	}
	entry, err := approvals.Find(state, r.PathValue("id"))
	if err == nil {
		err = request.apply(entry)
	}
	switch {
	case errors.Is(err, approvals.ErrUnknown):
		return notFound.because("%v", err)
	case errors.As(err, new(approvals.Refusal)):
		return forbidden.because("%v", err)
	case err != nil:
		return err
	}
	return answer(w, http.StatusOK, entry)
}

func (d decisionRequest) apply(entry *approvals.Entry) (err error) {
	switch {
	case d.Decision == "deny" && d.Remember == "":
		return entry.Deny()
	case d.Decision != "approve":
		return badRequest.because(`decision must be "approve" or "deny", and only an approval can be remembered`)
	case entry.Role != "":
		// The answer would bear our groups, which the client need not have.
		return forbidden.because("only %s can approve this, with sandboxd approvals approve", entry.Approver())
	}
	var period time.Duration
	if d.Remember != "" {
		period, err = policies.ParseDuration(d.Remember)
		if err != nil {
			return badRequest.because("remember: %.200v", err)
		}
	}
	return entry.Approve(period)
}
