package sandbox

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/records"
)

// PassCall takes a call of a server's tool through a command's tool policy, and
// into its records. It allows or denies, and may wait for a person until ctx ends.
type PassCall func(ctx context.Context, server, tool string, args json.RawMessage) records.Answer

// mediate starts Command.Mediate, if the tool runs. stop waits for it, so that
// the approvals that it withdraws are recorded before the run's end.
func (p *Process) mediate(ctx context.Context) (stop func()) {
	if p.command.Mediate == nil || p.attached.Load() == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var mediator sync.WaitGroup
	mediator.Go(func() { p.command.Mediate(ctx, p.passCall) })
	return func() {
		cancel()
		mediator.Wait()
	}
}

func (p *Process) passCall(ctx context.Context, server, tool string, args json.RawMessage) records.Answer {
	attempt := gate.Attempt{Action: toolrules.Action{Kind: toolrules.Call, Server: server, Tool: tool, Args: args}}
	return answerTo(attempt, p.gate.Pass(ctx, attempt))
}
