package gateway

import (
	"encoding/json"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/policies"
)

// codeDenied is outside the range that JSON-RPC and MCP reserve, so no client
// takes it for a reason to retry or renegotiate.
const codeDenied = 403

// callDenial is a denial wrapped in a JSON-RPC error. Given any other 403,
// the MCP Go SDK drops its connection and reports only "Forbidden".
// See TestMCPClientCallsOnlyAllowedTools.
type callDenial struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   callError       `json:"error"`
}

type callError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    denial `json:"data"`
}

// asCallDenial converts d if the request is one call from an MCP client, which
// the protocol requires to accept event streams.
func (x *exchange) asCallDenial(d denial) (callDenial, bool) {
	if d.Protocol != string(policies.MCP) || !strings.Contains(strings.Join(x.r.Header["Accept"], ","), "text/event-stream") {
		return callDenial{}, false
	}
	messages, _ := jsonrpc.Parse(x.body) // a malformed body has no id to answer
	if len(messages) != 1 || messages[0].Method == "" || messages[0].ID == nil {
		return callDenial{}, false
	}
	return callDenial{"2.0", messages[0].ID, callError{codeDenied, d.Error + ": " + d.Detail, d}}, true
}
