package launcher

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
)

// PassCall takes a call of a server's tool through a run's tool policy, and
// into its records. It allows or denies, and may wait for a person until ctx ends.
type PassCall func(ctx context.Context, server, tool string, args json.RawMessage) Answer

// mediate starts Spec.Mediate. Stop waits for it, so that the approvals it
// withdraws are recorded before the run's end.
func (r *run) mediate(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var mediator sync.WaitGroup
	mediator.Go(func() { r.spec.Mediate(ctx, r.passCall) })
	return func() {
		cancel()
		mediator.Wait()
	}
}

func (r *run) passCall(ctx context.Context, server, tool string, args json.RawMessage) Answer {
	a := gate.Attempt{Action: toolrules.Action{Kind: toolrules.Call, Server: server, Tool: tool, Args: args}}
	return answerOf(r.plan.gate.Pass(ctx, a), a.Target())
}
