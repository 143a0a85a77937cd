package launcher

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/policies"
)

type (
	// Needs is an agent's plan: its task, and the hosts, paths and commands that it will need.
	Needs = plan.Needs
	// NeedsError says why a plan was not put to anyone.
	NeedsError = plan.NeedsError
	// Granted is what came of Grant or Propose.
	Granted = sandbox.Granted
)

// Grants is what people have granted to a session. A run or a Sandbox has its own,
// unless it is given one to share.
type Grants struct{ inner *asking.Grants }

// NewGrants returns an empty set.
func NewGrants() *Grants { return &Grants{asking.NewGrants()} }

// Close ends every grant. Call it once all that shared them have ended.
func (g *Grants) Close() { g.inner.Close() }

func (g *Grants) unwrap() *asking.Grants {
	if g == nil {
		return nil
	}
	return g.inner
}

// Grant adds a source's paths and hosts to the sandbox, for the commands that are
// running too. That lasts for the period, or until Close if that is 0, unless it is revoked.
func (s *Sandbox) Grant(source policies.Source, period time.Duration) (*Granted, error) {
	return s.inner.Grant(source, period, s.commandOf(Command{}))
}

// Propose puts a plan to a person, and waits for the answer until ctx ends. The policy
// must have on_violation: ask. Of the command, only what describes the run counts.
func (s *Sandbox) Propose(ctx context.Context, needs Needs, command Command) (*Granted, error) {
	return s.inner.Propose(ctx, needs, s.commandOf(command))
}

// AmendedItsPolicy reports whether the policy's files have changed since Open, and only
// because someone approved one of this sandbox's questions for good.
func (s *Sandbox) AmendedItsPolicy() bool { return s.inner.AmendedItsPolicy() }
