package mcp

import (
	"github.com/sandboxd/sandboxd/internal/base/strictjson"
)

// noteClient keeps the name that the client gives itself: in its handshake, or
// in each request under a revision that has none.
func (t *toolbox) noteClient(r *request) {
	params, _ := strictjson.ParseObject(r.Params)
	described := params["clientInfo"]
	if r.Method != "initialize" {
		meta, _ := strictjson.ParseObject(params["_meta"])
		described = meta["io.modelcontextprotocol/clientInfo"]
	}
	info, _ := strictjson.ParseObject(described)
	if name, _ := info.Text("name"); name != "" {
		t.clientName.Store(&name)
	}
}

// agent names the runs in their records. The operator's word comes before the client's.
func (t *toolbox) agent() string {
	name := t.clientName.Load()
	if t.spec.Agent != "" || name == nil {
		return t.spec.Agent
	}
	return *name
}
