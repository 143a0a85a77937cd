package asking

import (
	"context"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
)

// Desk holds the questions of one sandbox. It is safe for concurrent use.
type Desk struct {
	State    string // the directory that keeps approvals
	Grants   *Grants
	Patience time.Duration
	Hide     func(string) string // masks secrets

	// Advise says what may be asked for.
	Advise func(events.Verdict) advice.Advice
	// Prepare works out a grant against the policy in force. Its rules are cited by name.
	Prepare func(name string, g grant.Grant) (*Grant, error)
	// Keep adds a grant to the policy's file.
	Keep func(grant.Grant) error

	// mu guards open, and the fields of every question and Asker.
	mu   sync.Mutex
	open []*question
}

// Put stores a request, and waits for its answer until ctx ends. A grant that is
// approved for more than one use is in force when it returns. pending hears of the
// request if it has to wait, and may answer it.
func (d *Desk) Put(ctx context.Context, request approvals.Request, g *Grant, pending func(*approvals.Entry)) (*approvals.Entry, error) {
	request.Holder = d.Grants.ID
	ticket, err := approvals.Ask(d.State, request, d.Patience)
	if err != nil {
		return nil, err
	}
	if ticket.State == approvals.Pending {
		pending(new(*ticket.Entry))
		ticket.Wait(ctx)
	}
	outcome := *ticket.Entry // a copy, as Grants goes on reading the ticket
	if ticket.State == approvals.Granted || ticket.State == approvals.Remembered {
		return &outcome, d.Grants.Hold(ticket, g)
	}
	return &outcome, ticket.Close()
}
