package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const protocolHost = "api.protocols.test"

var buildRequester = sync.OnceValues(func() (string, error) { return build("SANDBOXD_REQUESTER", "./requester") })

// requester is built on first use, as few tests need it.
func requester(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath("go"); err != nil && os.Getenv("SANDBOXD_REQUESTER") == "" {
		t.Skip("missing: go")
	}
	path, err := buildRequester()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// arrivals is what has reached a server. As a handler, it notes each request.
type arrivals struct {
	mu  sync.Mutex
	all []string
}

func (a *arrivals) add(what string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all = append(a.all, what)
}

func (a *arrivals) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	a.add(strings.TrimSpace(r.Method + " " + r.URL.EscapedPath() + " " + string(body)))
}

// are asserts what has arrived since it was last called.
func (a *arrivals) are(b *box, want ...string) {
	b.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(a.all, want) {
		b.Errorf("the server got %.300q, want %.300q", a.all, want)
	}
	a.all = nil
}

// protocolServer serves HTTPS to binary, under an endpoint with the given keys.
func (b *box) protocolServer(handler http.Handler, binary, keys string) *mock {
	b.Helper()
	m := b.mockHTTPS(handler, protocolHost)
	b.pin(protocolHost)
	b.env = append(b.env, "SSL_CERT_FILE="+m.ca)
	b.use("filesystem_policy: {read_only: [%[1]q]}\nnetwork_policies: {api: {binaries: [{path: %[1]q}], endpoints: [{host: %s, port: %s, %s}]}}",
		binary, protocolHost, m.port, keys)
	return m
}

func TestAmbiguousAndOversizeBodiesAreRefusedEvenUnderAudit(t *testing.T) {
	t.Parallel()
	const limit = 200
	for _, p := range []struct{ name, keys, members, key string }{
		{"graphql", "protocol: graphql, access: full, graphql_max_body_bytes: %d", `"query":"{a}"`, "query"},
		{"json-rpc", "protocol: json-rpc, rules: [{allow: {method: a}}], json_rpc: {max_body_bytes: %d}", `"jsonrpc":"2.0","id":1,"method":"a"`, "method"},
		{"mcp", "protocol: mcp, mcp: {allow_all_known_mcp_methods: true, max_body_bytes: %d}", `"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}`, "params"},
	} {
		t.Run(p.name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				seen := new(arrivals)
				m := b.protocolServer(seen, b.need("curl"), "enforcement: audit, "+fmt.Sprintf(p.keys, limit))
				post := func(body, flags string) *result {
					b.write(b.work+"/body", body)
					return b.sh("curl -sS -o answer -w '%%{http_code}' -H Content-Type:application/json --data-binary @body %s https://%s/api", flags, m.at(protocolHost))
				}
				const chunked = "--http1.1 -H Transfer-Encoding:chunked"
				full := fmt.Sprintf("{%-*s}", limit-2, p.members)
				for _, flags := range []string{"--http2", "--http1.1", chunked} {
					post(full, flags).clean().prints("200")
					seen.are(b, "POST /api "+full)
				}
				for _, c := range []struct{ body, flags, reason string }{
					{fmt.Sprintf(`{%s,%q:null}`, p.members, p.key), "", "is repeated"},
					{fmt.Sprintf(`{%s,"\u%04x%s":null}`, p.members, p.key[0], p.key[1:]), "", "is repeated"},
					{fmt.Sprintf(`{%s,%q:null}`, p.members, strings.ToUpper(p.key)), "", "letter case"},
					{"{" + strings.Replace(p.members, p.key, strings.ToUpper(p.key), 1) + "}", "", "letter case"},
					{fmt.Sprintf(`{%s,"x":[{"k":1,"k":2}]}`, p.members), "", "is repeated"},
					{fmt.Sprintf(`{%s}{}`, p.members), "", "not valid JSON"},
					{"", "", "not valid JSON"},
					{full + " ", "--http2", "limit of 200 bytes"},
					{full + " ", chunked, "limit of 200 bytes"},
					{full + strings.Repeat(" ", 4<<20), "--http1.1", "limit of 200 bytes"},
					{full, "-H Content-Encoding:gzip", "compressed"},
				} {
					b.mentions(post(c.body, c.flags).prints("403").blocked("http", "POST", m.at(protocolHost)+"/api").Reason, c.reason)
					b.mentions(b.read(b.work+"/answer"), "policy_denied", c.reason)
					seen.are(b)
				}
			})
		})
	}
}

func toolServer(seen *arrivals, options *mcp.StreamableHTTPOptions) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "mock", Version: "1"}, nil)
	for _, name := range []string{"peek", "shred"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			seen.add(name)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " ran"}}}, nil
		})
	}
	// The server is on loopback under another name, which the SDK takes for DNS rebinding.
	options.DisableLocalhostProtection = true
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
}

func TestMCPClientCallsOnlyAllowedTools(t *testing.T) {
	t.Parallel()
	client := requester(t)
	for name, options := range map[string]mcp.StreamableHTTPOptions{"stateful": {}, "stateless": {Stateless: true, JSONResponse: true}} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				seen, options := new(arrivals), options
				m := b.protocolServer(toolServer(seen, &options), client,
					"protocol: mcp, path: /mcp, enforcement: enforce, mcp: {allow_all_known_mcp_methods: true}, rules: [{allow: {tool: peek}}]")
				target := m.at(protocolHost) + "/mcp"
				call := func(tools ...string) *result {
					r := b.run(append([]string{"--", client, "mcp", "https://" + target}, tools...)...).ends(0, "exited")
					// The format has no rule for the DELETE with which a stateful client leaves.
					if !options.Stateless {
						r.blocked("http", "DELETE", target)
						r.Violations = slices.DeleteFunc(r.Violations, func(v violation) bool { return v.Operation == "DELETE" })
					}
					return r
				}
				call("peek").clean().prints("2 tools\npeek ran\n")
				seen.are(b, "peek")

				r := call("peek", "shred", "peek")
				v := r.blocked("http", "POST", target)
				b.mentions(r.Stdout, "peek ran\nshred failed: ", "policy_denied: "+v.Reason)
				b.mentions(v.Reason, `the MCP tool "shred"`)
				seen.are(b, "peek", "peek")

				b.useFix(v)
				call("shred").clean().prints("2 tools\nshred ran\n")
				seen.are(b, "shred")
			})
		})
	}
}

func TestMCPClientMustUseAnAllowedRevision(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		seen := new(arrivals)
		m := b.protocolServer(toolServer(seen, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}), "/usr/bin/curl",
			"protocol: mcp, mcp: {allow_all_known_mcp_methods: true, versions: [2025-06-18]}")
		target := m.at(protocolHost) + "/mcp"
		call := func(version string) *result {
			return b.run("--", "curl", "-sS", "https://"+target, "-H", "Content-Type: application/json",
				"-H", "Accept: application/json, text/event-stream", "-H", "MCP-Protocol-Version: "+version,
				"-d", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"peek"}}`)
		}
		b.mentions(call("2025-06-18").clean().Stdout, "peek ran")
		b.mentions(call("2025-11-25").blocked("http", "POST", target).Reason, "mcp.versions")
		seen.are(b, "peek")
	})
}

// echoMessages notes each WebSocket message and sends it back.
func echoMessages(seen *arrivals) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, _, _, err := ws.UpgradeHTTP(r, w)
		if err != nil {
			return
		}
		defer conn.Close()
		for {
			message, kind, err := wsutil.ReadClientData(conn)
			if err != nil {
				return
			}
			seen.add(string(message))
			_ = wsutil.WriteServerMessage(conn, kind, message) // a failure shows at the next read
		}
	}
}

const socketRules = `protocol: websocket, rules: [{allow: {method: GET, path: "/open/*"}}, {allow: {method: WEBSOCKET_TEXT, path: "/*/chat"}}]`

func TestWebSocketTextNeedsARule(t *testing.T) {
	t.Parallel()
	client := requester(t)
	eachUser(t, func(b *box) {
		seen := new(arrivals)
		m := b.protocolServer(echoMessages(seen), client, "enforcement: enforce, "+socketRules)
		send := func(path string, steps ...string) *result {
			return b.run(append([]string{"--", client, "websocket", "wss://" + m.at(protocolHost) + path}, steps...)...)
		}
		agrees := func(path, decision, reason string) {
			b.Helper()
			a := b.policyCheck("--policy", b.flags[len(b.flags)-1], "--binary", client, "--host", protocolHost, "--port", m.port, "--method", "WEBSOCKET_TEXT", "--path", path, "--body", "hello")
			if b.mentions(a.Reason, reason); a.Decision != decision {
				b.Errorf("policy check says %+v", a)
			}
		}
		long := strings.Repeat("x", 70_000)
		send("/open/chat", "text:a", "text+:b", "ping:p", "more:c", "text:"+long).clean().prints("a\np\nbc\n" + long + "\n")
		seen.are(b, "a", "bc", long)
		agrees("/open/chat", "allow", "")

		r := send("/shut/chat", "text:a").ends(1, "exited")
		b.mentions(r.Stderr, "403")
		agrees("/shut/chat", "deny", r.blocked("http", "GET", m.at(protocolHost)+"/shut/chat").Reason)
		seen.are(b)

		// A server could take the second frame for a text message.
		r = send("/open/feed", "binary+:a", "text:b")
		b.mentions(r.Stdout, "closed 1008 ")
		b.mentions(r.blocked("http", "WEBSOCKET_TEXT", "").Reason, "malformed frame")
		seen.are(b)

		r = send("/open/feed", "binary:a", "text:b")
		b.mentions(r.Stdout, "a\nclosed 1008 No rule allows WEBSOCKET_TEXT /open/feed")
		v := r.blocked("http", "WEBSOCKET_TEXT", m.at(protocolHost)+"/open/feed")
		seen.are(b, "a")
		agrees("/open/feed", "deny", v.Reason)
		b.useFix(v)
		send("/open/feed", "text:b").clean().prints("b\n")
		seen.are(b, "b")
	})
}

func TestWebSocketTextUnderAuditIsRecordedAndSent(t *testing.T) {
	t.Parallel()
	client := requester(t)
	eachUser(t, func(b *box) {
		seen := new(arrivals)
		url := "wss://" + b.protocolServer(echoMessages(seen), client, "enforcement: audit, "+socketRules).at(protocolHost)
		b.run("--", client, "websocket", url+"/open/chat", "text:a").clean().prints("a\n")
		r := b.run("--", client, "websocket", url+"/open/feed", "text:b", "text:c").prints("b\nc\n")
		if v := r.Violations; len(v) != 1 || v[0].Decision != "warn" || v[0].Operation != "WEBSOCKET_TEXT" || v[0].Count != 2 {
			b.Errorf("want one warning, counted twice, got %+v", v)
		}
		seen.are(b, "a", "b", "c")
	})
}

func TestWebSocketTakesOnlyBareUpgrades(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		seen := new(arrivals)
		m := b.protocolServer(seen, b.need("curl"), "enforcement: enforce, "+socketRules)
		get := func(flags string) *result {
			return b.sh("curl -sS --http1.1 -o /dev/null -w '%%{http_code}' -X GET %s https://%s/open/feed", flags, m.at(protocolHost))
		}
		const upgrade = "-H Connection:upgrade -H Upgrade:websocket"
		get(upgrade).clean().prints("200")
		seen.are(b, "GET /open/feed")
		for flags, reason := range map[string]string{
			"": "only WebSocket upgrades", upgrade + " -d frames": "takes no body", upgrade + " -d frames -H Transfer-Encoding:chunked": "takes no body",
		} {
			b.mentions(get(flags).prints("403").blocked("http", "GET", m.at(protocolHost)+"/open/feed").Reason, reason)
			seen.are(b)
		}
	})
}
