package netrules

import (
	"strings"
	"testing"
)

func TestMCPVersions(t *testing.T) {
	const (
		ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize"}`
		naming     = `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
	)
	for _, c := range []struct{ allowed, sent, body, refusal string }{
		{"2025-11-25", "2025-11-25", ping, ""},
		{"2025-11-25", "2025-06-18", ping, `revision is "2025-06-18"`},
		{"2025-11-25", "2025-11-25 2025-11-25", ping, "repeated"},
		{"2025-11-25", "", ping, "without an MCP-Protocol-Version"},
		{"2025-03-26", "", ping, ""},
		{"2025-11-25", "2025-11-25", "", ""},
		{"2025-11-25", "2025-06-18", "", "mcp.versions"},
		{"2025-11-25", "", initialize, ""},
		{"2025-11-25", "", "[" + initialize + "]", "mcp.versions"},
		{"2025-11-25", "", `{"jsonrpc":"2.0","method":"initialize"}`, "mcp.versions"},
		{"2026-07-28", "2026-07-28", initialize, "has initialize"},
		{"2025-03-26, 2025-11-25", "2025-03-26", "[" + ping + "]", ""},
		{"2025-03-26, 2025-11-25", "2025-11-25", " [" + ping + "]", "no batches"},
		{"2026-07-28", "2026-07-28", naming, ""},
		{"2025-11-25", "2025-11-25", naming, "differs from its body"},
	} {
		r := request("POST", "/", c.body)
		if c.body == "" {
			r.Method = "GET"
			r.Header.Set("Accept", "text/event-stream")
		}
		for version := range strings.FieldsSeq(c.sent) {
			r.Header.Add(versionHeader, version)
		}
		d := connected("protocol: mcp, enforcement: audit, mcp: {allow_all_known_mcp_methods: true, versions: [" + c.allowed + "]}")
		if v := d.DecideRequest(r); v.Passes() != (c.refusal == "") || !strings.Contains(v.Reason, c.refusal) {
			t.Errorf("%+v: %s %s", c, v.Decision, v.Reason)
		}
	}
}
