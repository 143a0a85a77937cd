package console

import (
	"cmp"
	"net/http"
	"os"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/approvals"
)

type listedApproval struct {
	*approvals.Entry
	Approver   string `json:"approver"`
	MayApprove bool   `json:"may_approve"`
}

func (c *Console) listApprovals(*http.Request) (any, error) {
	listed := []listedApproval{}
	for _, e := range approvals.List(c.state) {
		listed = append(listed, listedApproval{e, e.Approver(), e.CallerMayApprove()})
	}
	return map[string][]listedApproval{"approvals": listed}, nil
}

func (c *Console) decide(r *http.Request, record *change) (any, error) {
	decision, err := decode[approvals.Decision](r)
	if err != nil {
		return nil, err
	}
	entry, err := approvals.Find(c.state, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	// The answer bears our user and groups, which someone who was sent the link need not have.
	if decision.Decision == "approve" && (entry.Role != "" || entry.OtherApprover) && record.UID != os.Geteuid() {
		return nil, approvals.Refusal("only " + entry.Approver() + " can approve this, from a console of their own")
	}
	action := decision.Decision
	if action == "deny" && entry.State != approvals.Pending {
		action = "revoke"
	}
	if err := decision.Apply(entry); err != nil {
		return nil, err
	}
	// Not its summary, which is not masked as records are. The run's own record has that.
	terms := cmp.Or(decision.For, decision.Remember)
	if terms != "" {
		terms = "for " + terms
	}
	record.did(action, entry.ID, strings.TrimSpace(terms+" "+strings.TrimSpace(entry.Agent+" in "+entry.Workdir)))
	return entry, nil
}
