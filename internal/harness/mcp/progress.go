package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/records"
)

const progressInterval = time.Second

// progress is how a call is going.
type progress struct {
	mu       sync.Mutex
	approval string // the id of the question that it waits on, if any
	outputs  []*excerpt
}

func (p *progress) noteApproval(approval records.Approval) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.approval = ""
	if approval.Outcome == records.Pending {
		p.approval = approval.ID
	}
}

func (p *progress) follow(outputs ...*excerpt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outputs = outputs
}

func (p *progress) message() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.approval != "" {
		return "Waiting for approval: sandboxd approvals show " + p.approval
	}
	var line string
	for _, output := range p.outputs {
		line = cmp.Or(line, output.lastLine())
	}
	return cmp.Or(records.Printable(line), "Under way")
}

type progressNotification struct {
	Version string `json:"jsonrpc"`
	Method  string `json:"method"`
	Params  struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress int             `json:"progress"`
		Message  string          `json:"message"`
	} `json:"params"`
}

// sendProgress tells a client that asked how its call is going. It does so even
// when nothing is new, since a client may give up on a call that is silent.
// Call stop before answering: the protocol allows no notification after that.
func (c *client) sendProgress(r *request, p *progress) (stop func()) {
	token := r.meta()["progressToken"]
	if keyOf(token) == "" {
		return func() {}
	}
	notification := progressNotification{Version: "2.0", Method: "notifications/progress"}
	notification.Params.Token = token
	ctx, cancel := context.WithCancel(r.ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressInterval):
			}
			notification.Params.Progress++
			notification.Params.Message = p.message()
			c.send(encode(notification))
		}
	})
	return func() {
		cancel()
		sender.Wait()
	}
}

func (r *request) meta() strictjson.Object {
	params, _ := strictjson.ParseObject(r.Params)
	meta, _ := strictjson.ParseObject(params["_meta"])
	return meta
}
