package netrules

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/records"
)

func connected(keys string) Decision {
	return compile(policy(curl, "host: a.test, port: 1, "+keys)).Decide(dial(curl, "a.test", 1))
}

func enforcing(keys string) Decision { return connected("enforcement: enforce, " + keys) }

func TestRequestsThatServersCouldReadOtherwise(t *testing.T) {
	const (
		rest = "protocol: rest, access: read-write"
		mcp  = "protocol: mcp, path: /mcp/*, rules: [{allow: {method: tools/call, tool: 'a*'}}]"
		call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}`
		ask  = `{"query":"{a}"}`
	)
	for _, c := range []struct{ keys, method, target, header, body, refusal string }{
		{rest + ", path: /a/**/b", "GET", "/a/b", "", "", ""},
		{rest + ", path: /a/**/b", "GET", "/a/c", "", "", "outside the path"},
		{rest, "POST", "/", "X-Http-Method-Override: PUT", "", ""},
		{rest, "POST", "/", "X-Http-Method-Override: delete", "", "No rule allows DELETE"},
		{mcp, "GET", "/mcp/a", "Accept: text/event-stream", "", ""},
		{mcp, "GET", "/mcp/a/b", "Accept: text/event-stream", "", ""},
		{mcp, "GET", "/mcpa", "Accept: text/event-stream", "", "outside the path"},
		{rest + ", path: /v1/**", "GET", "/v1", "", "", ""},
		{rest + ", path: /v1/**", "GET", "/v10", "", "", "outside the path"},
		{rest + ", path: /v1/**, deny_rules: [{method: PUT, path: /v1}]", "PUT", "/v1", "", "", "deny rule"},
		{rest + ", path: /v1/*/x", "GET", "/v1/a/b/x", "", "", ""},
		{rest + ", path: /v1/*/x", "GET", "/v1/a/b/y", "", "", "outside the path"},
		{"path: /v1/*, rules: [{allow: {method: GET, path: /v1/*}}]", "GET", "/v1/a/b", "", "", "No rule allows GET"},
		{mcp, "GET", "/mcp/a", "", "", "No rule allows GET"},
		{mcp, "POST", "/mcp/a", "Mcp-Name: =?base64?YQ==?=", call, ""},
		{mcp, "POST", "/mcp/a", "Mcp-Name: b", call, "differs from its body"},
		{mcp, "POST", "/mcp/a", "Mcp-Method: ping", call, "differs from its body"},
		{mcp, "POST", "/mcp/a", "", strings.Replace(call, `"a"`, `"a b"`, 1), "the tool name"},
		{graphQLEndpoint, "POST", "/?x=1", "Content-Type: application/json; charset=UTF-8", ask, ""},
		{graphQLEndpoint, "POST", "/?query={c}", "", ask, "in the URL of a POST"},
		{graphQLEndpoint, "POST", "/", "Content-Type: application/json; charset=utf-7", ask, "charset"},
		{graphQLEndpoint, "POST", "/", "Content-Type: application/x-www-form-urlencoded", ask, "must be application/json"},
		{graphQLEndpoint, "POST", "/", "", `{"query":"{a}","documentId":"d"}`, "persisted query"},
		{graphQLEndpoint, "GET", "/?query={a}&query={c}", "", "", "repeated"},
		{graphQLEndpoint, "GET", "/?query={a}", "", ask, "without a body"},
	} {
		r := request(c.method, c.target, c.body)
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			r.Header.Set(name, value)
		}
		if v := enforcing(c.keys).DecideRequest(r); v.Passes() != (c.refusal == "") || !strings.Contains(v.Reason, c.refusal) {
			t.Errorf("%+v: %s %s", c, v.Decision, v.Reason)
		}
	}
}

func TestAuditForwardsOnlyWhatItCouldJudge(t *testing.T) {
	d := connected("protocol: mcp, enforcement: audit, rules: [{allow: {method: ping}}]")
	for method, want := range map[string]records.Decision{"DELETE": records.Warn, "POST": records.Deny} {
		if v := d.DecideRequest(request(method, "/", "")); v.Decision != want {
			t.Errorf("an empty %s: %s %s", method, v.Decision, v.Reason)
		}
	}
}
