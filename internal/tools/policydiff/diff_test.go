package policydiff

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

func parse(t testing.TB, name, text string) named {
	t.Helper()
	p, err := policies.Parse(name, []byte("version: 1\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return named{Policy: p, name: name}
}

func entry(binary, endpoints string) string {
	return fmt.Sprintf("{binaries: [{path: %q}], endpoints: [%s]}", binary, endpoints)
}

func api(keys string) string {
	return "network_policies: {a: " + entry("/x/curl", "{host: api.x.test, port: 443, "+keys+"}") + "}\n"
}

const (
	enforced = "protocol: rest, enforcement: enforce, "
	graphQL  = "protocol: graphql, enforcement: enforce, "
	mcp      = "protocol: mcp, enforcement: enforce, "
	readOnly = enforced + "access: read-only, "
	token    = "credentials: {T: {from_env: T, provider: p}}\n"
)

// widening is a pair of policies that differ in the fields named.
type widening struct{ fields, narrow, wide, says string }

func widenings() []widening {
	files := func(keys string) string { return "filesystem_policy: {" + keys + "}" }
	rule := func(protocol, keys string) string { return api(protocol + "rules: [{allow: {" + keys + "}}]") }
	bound := func(keys string) string { return api("") + "credentials: {T: {" + keys + "}}" }
	filtered := func(hosts, keys string) string {
		return "network_middlewares: {m: {middleware: openshell/regex, endpoints: {" + hosts + "}, " + keys + "}}"
	}
	persisted := graphQL + "access: read-only, graphql_persisted_queries: {q: {operation_type: query, fields: [a]}}, "
	return []widening{
		{"Policy.Filesystem Filesystem.ReadOnly Path.Text", files("read_only: [/w/a]"), files("read_only: [/w]"), "read /w"},
		{"Endpoint.Rate", api(readOnly + "rate: 60/m"), api(readOnly + "rate: 120/m"), "at 120/m in place of 60/m"},
		{"Filesystem.ReadWrite", files("read_write: [/w], read_only: [/w/a]"), files("read_write: [/w]"), "write /w/a"},
		{"Filesystem.ReadPublic", files("read_public: [/w]"), files("read_only: [/w]"), "not world-readable"},
		{"Filesystem.IncludeWorkdir", files("read_only: [/usr]"), files("read_only: [/usr], include_workdir: true"), "${workdir}"},
		{"Policy.Protect Protect.Hidden", `protect: {hidden: ["**/.env"]}`, "protect: {hidden: [.env]}", "read and write **/.env"},
		{"Protect.ReadOnly", "protect: {read_only: [a]}", "protect: {read_only: [a/b]}", "write a"},
		{"Protect.Except", "protect: {except: [.git/hooks/a]}", "protect: {except: [.git/hooks]}", "protects it, .git/hooks"},
		{"Protect.Except", "presets: [read-only]\nprotect: {except: [a], read_only: [a]}", "presets: [read-only]\nprotect: {except: [a]}", "write a"},
		{"Filesystem.SharedTmp", files("read_write: [/tmp]"), files("read_write: [/tmp], shared_tmp: true"), "other programs' entries in /tmp"},
		{"Filesystem.SharedTmp", files("read_write: [/var/tmp]"), files("read_write: [/var/tmp, /var/tmp/x]"), "read and write /var/tmp/x"},
		{"Filesystem.SharedTmp", files("read_write: [/tmp, /tmp/x]"), files("read_write: [/tmp], shared_tmp: true"), "other programs' entries"},
		{"Policy.Exec Exec.Allow", `exec: {allow: ["/x/a*"]}`, `exec: {allow: ["/x/*"]}`, "run /x/*"},
		{"Exec.Restricted", "exec: {allow: []}", "", "any readable"},
		{"Exec.NoShell", "exec: {shell: false}", "", "shell"},
		{"Policy.Process Process.RunAsUser", "process: {run_as_user: sandbox}", "", "user"},
		{"Process.RunAsGroup", "process: {run_as_group: sandbox}", "", "group"},
		{"Policy.Landlock Landlock.HardRequirement", "landlock: {compatibility: hard_requirement}", "", "best_effort"},
		{"Policy.Syscalls Syscalls.Allow", "", "syscalls: {allow: [ptrace]}", "ptrace"},
		{"Policy.Sockets Sockets.Listen", "", "sockets: {listen: [3000]}", "3000"},
		{"Sockets.SSHAgent", "", "sockets: {ssh_agent: true}", "SSH agent"},
		{"Sockets.Unix", "", "sockets: {unix: [/x/s]}", "/x/s"},
		{"Policy.Environment Environment.Pass", `environment: {pass: [A_B, "A_C*"]}`, `environment: {pass: ["A_*"]}`, "A_*"},
		{"Policy.Limits Limits.Timeout", "limits: {timeout: 1s}", "limits: {timeout: 2s}", "timeout of 2s"},
		{"Limits.CPUTime", "limits: {cpu_time: 1s}", "", "unlimited cpu_time"},
		{"Limits.Idle", "", "limits: {idle: 2h}", "idle of 2h"},
		{"Limits.CPUs", "limits: {cpus: 1}", "limits: {cpus: 1.5}", "1.5"},
		{"Limits.Memory", "limits: {memory: 1G}", "limits: {memory: 2G}", "2GiB"},
		{"Limits.Pids", "limits: {pids: 9}", "", "pids"},
		{"Limits.Output", "limits: {output: 1M}", "", "output"},
		{"Limits.FileSize", "limits: {file_size: 1M}", "", "file_size"},
		{"Policy.MCPShell", "", "mcp: {shell: true}", "shell tool"},
		{"Policy.Undo Undo.Off", "", "undo: false", "undo is false"},
		{"Undo.Keep", "", "undo: {keep: 1d}", "undo for only 24h0m0s"},
		{"Undo.MaxSize", "", "undo: {max_size: 1MiB}", "undo of only 1MiB"},
		{"Policy.Watch", "", "watch: writes", "watch writes"},
		{"Policy.OnViolation", "on_violation: kill", "", "continue"},
		{"Policy.OnViolation", "", "on_violation: ask", "ask a person"},
		{"Approvals.Notify", "", "approvals: {notify: [/x/n]}", "run unconfined"},
		{"Policy.Network Entry.Endpoints Endpoint.Host", "", api(""), "/x/curl: connect to api.x.test:443"},
		{"Entry.Binaries", api(""), strings.Replace(api(""), "curl", "*", 1), "/x/*: connect"},
		{"Endpoint.AnyHost", "", "network_policies: {a: " + entry("/x/curl", "{any_host: true, port: 443}") + "}", "any public host"},
		{"Policy.DeniedHosts DeniedHost.Text DeniedHost.Source", "denied_hosts: [x.test]", "denied_hosts: [a.x.test]", "reach x.test"},
		{"Endpoint.Ports", api(""), api("ports: [443, 80]"), ":80"},
		{"Endpoint.AllowedIPs", api("allowed_ips: [10.0.0.0/9]"), api("allowed_ips: [10.0.0.0/8]"), "10.0.0.0/8"},
		{"Endpoint.TLS", api(""), api("tls: skip"), "tls: skip"},
		{"Endpoint.Protocol", api(readOnly), api(""), "send anything"},
		{"Endpoint.Path", api(readOnly + `path: "/a/**"`), api(readOnly), "GET **"},
		{"Endpoint.Enforcement", api(readOnly), api("protocol: rest, enforcement: audit, access: read-only"), "audited"},
		{"Endpoint.Access", api(readOnly), api(enforced + "access: read-write"), "POST **"},
		{"Endpoint.DenyRules", api(readOnly + "deny_rules: [{method: GET, path: /a}]"), api(readOnly), "without this deny rule"},
		{"Endpoint.FollowRedirects", api(readOnly), api(readOnly + "follow_redirects: true"), "redirects"},
		{"Endpoint.AllowEncodedSlash", api(readOnly), api(readOnly + "allow_encoded_slash: true"), "encoded slash"},
		{"Endpoint.Rules AllowRule.Allow Rule.Method", rule(enforced, "method: HEAD, path: /a"), rule(enforced, "method: GET, path: /a"), "GET /a"},
		{"Rule.Path", rule(enforced, `method: GET, path: "/a/*"`), rule(enforced, `method: GET, path: "/a/**"`), "/a/**"},
		{"Rule.Query Matcher.Any", rule(enforced, "method: GET, path: /a, query: {k: v}"), rule(enforced, `method: GET, path: /a, query: {k: "v*"}`), "k=v*"},
		{"Rule.Tool", rule(mcp, "method: tools/call, tool: get"), rule(mcp, `method: tools/call, tool: "g*"`), "g*"},
		{"Rule.Operation Operation.Type", api(graphQL + "access: read-only"), api(graphQL + "access: read-write"), "mutation"},
		{"Operation.Name", rule(graphQL, "operation_type: query, operation_name: A"), rule(graphQL, "operation_type: query"), "query"},
		{"Operation.Fields", rule(graphQL, "operation_type: query, fields: [a]"), rule(graphQL, "operation_type: query, fields: [a, b]"), "{a b}"},
		{"Endpoint.PersistedQueries Endpoint.GraphQLPersistedQueries", api(persisted), api(persisted + "persisted_queries: allow_registered"), "persisted query q"},
		{"Endpoint.GraphQLMaxBodyBytes", api(persisted + "graphql_max_body_bytes: 9"), api(persisted), "64KiB"},
		{"Endpoint.JSONRPC JSONRPCOptions.MaxBodyBytes", rule(mcp+"json_rpc: {max_body_bytes: 9}, ", "method: ping"), rule(mcp, "method: ping"), "64KiB"},
		{"Endpoint.MCP MCPOptions.MaxBodyBytes", rule(mcp+"mcp: {max_body_bytes: 9}, ", "method: ping"), rule(mcp, "method: ping"), "64KiB"},
		{"MCPOptions.Versions", rule(mcp+"mcp: {versions: [2025-11-25]}, ", "method: ping"), rule(mcp, "method: ping"), "any revision"},
		{"", rule(mcp+"mcp: {versions: [2025-11-25]}, ", "method: ping"), rule(mcp+"mcp: {versions: [2025-11-25, 2025-06-18]}, ", "method: ping"), "MCP 2025-06-18"},
		{"", rule("path: /v1/*, ", "method: GET, path: /v1/*"), rule("path: /v1/*, ", "method: GET, path: '**'"), "GET **"},
		{"", rule("path: /v1/**, ", "method: GET, path: /v1/**"), rule("path: /v1/**, ", "method: GET, path: '**'"), "GET **"},
		{"MCPOptions.StrictToolNames", rule(mcp, "method: ping"), rule(mcp+"mcp: {strict_tool_names: false}, ", "method: ping"), "tool names"},
		{"MCPOptions.AllowAllKnownMethods Rule.ExceptToolCalls", rule(mcp+"mcp: {allow_all_known_mcp_methods: true}, ", "tool: get"),
			api(mcp + "mcp: {allow_all_known_mcp_methods: true}"), "* on"},
		{"Endpoint.RequestBodyCredentialRewrite", api(readOnly), api(readOnly + "request_body_credential_rewrite: true"), "request bodies"},
		{"Endpoint.WebSocketCredentialRewrite", api(readOnly), api(readOnly + "websocket_credential_rewrite: true"), "WebSocket"},
		{"Endpoint.CredentialBinding CredentialBinding.Provider Credential.Provider Credential.Name",
			api(readOnly) + token, api(readOnly+"credential_binding: {provider: p}") + token, "send T from $T"},
		{"Policy.Credentials Credential.Endpoints Credential.FromEnv",
			bound(`from_env: T, endpoints: ["api.x.test:443/a"]`), bound(`from_env: T, endpoints: ["api.x.test:443"]`), "to api.x.test:443"},
		{"Endpoint.CredentialSigning Endpoint.SigningService Endpoint.SigningRegion",
			api(readOnly), api(readOnly + "credential_signing: sigv4, signing_service: s3, signing_region: eu-west-1"), "signatures for s3 eu-west-1"},
		{"Policy.Middlewares Middleware.Implementation Middleware.Config", filtered(`include: ["*.test"]`, ""), "", "*.test that have not passed openshell/regex"},
		{"Middleware.Hosts Selector.Include", filtered(`include: ["**.test"]`, ""), filtered(`include: ["*.test", a.b.test]`, ""), "**.test"},
		{"Selector.Exclude", filtered(`include: ["**"]`, ""), filtered(`include: ["**"], exclude: [a.test]`, ""), "not passed"},
		{"Middleware.OnError", filtered("include: [a.test]", ""), filtered("include: [a.test]", "on_error: fail_open"), "not passed"},
		{"Credential.FromCommand Credential.JSONField", api(""), bound("from_command: [/x/get, a], json_field: k"), "run /x/get a outside"},
		{"Credential.FromFile", bound("from_file: /w/token"), api(""), "read and write /w/token"},
	}
}

func TestEachWideningIsReportedOneWayRound(t *testing.T) {
	for _, w := range append(widenings(), toolWidenings()...) {
		narrow, wide := parse(t, "narrow", w.narrow), parse(t, "wide", w.wide)
		forth, back := compare(narrow, wide, "/w"), compare(wide, narrow, "/w")
		if !strings.Contains(fmt.Sprint(forth.Wider), w.says) || len(forth.Narrower) > 0 || back.Widens || !slices.Equal(back.Narrower, forth.Wider) {
			t.Errorf("%s: want %q\nforth: %v\nback: %v", w.fields, w.says, forth, back)
		}
	}
}

func TestAnotherPathIsAChangeEitherWay(t *testing.T) {
	one, other := parse(t, "old", "environment: {path: [/a, /b]}"), parse(t, "new", "environment: {path: [/b, /a]}")
	if !compare(one, other, "/w").Widens || !compare(other, one, "/w").Widens || compare(one, one, "/w").Widens {
		t.Error("want a change both ways, and none from a policy to itself")
	}
}

// A new field needs a row in widenings, or a reason here.
func TestEveryFieldIsCompared(t *testing.T) {
	known := strings.Fields(
		// These only label a rule, or say where it came from.
		"Policy.Warnings Policy.Files Policy.Clients Filesystem.Default Path.Source Path.Optional Entry.Key Entry.Name Entry.Source " +
			"Endpoint.Source Rule.Source Credential.Source Tool.Source Tool.Description Argument.Title Argument.Description RuleFile.Name " +
			"Middleware.Key Middleware.Name Middleware.Source Policy.WatchSource " +
			// Every order of the middlewares that run gives the same result.
			"Middleware.Order " +
			// This says when a value is fetched again, and not where it may go.
			"Credential.Lifetime " +
			// No file sets this: it marks the copy that one call runs under.
			"Policy.Within " +
			// This only keeps other files from loading beside the policy.
			"Policy.Offline " +
			// This lets a policy load, and adds no secret to a connection.
			"Endpoint.AllowUninspectedCredentials " +
			// See TestSetValuesAreComparedButNeverShown and TestAnotherPathIsAChangeEitherWay.
			"Environment.Set Environment.Path")
	for _, w := range slices.Concat(widenings(), toolWidenings(), toolChanges()) {
		known = append(known, strings.Fields(w.fields)...)
	}
	seen := map[reflect.Type]bool{reflect.TypeFor[policies.Problem](): true}
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch kind := typ.Kind(); {
		case kind == reflect.Slice || kind == reflect.Map || kind == reflect.Pointer:
			walk(typ.Elem())
		case kind == reflect.Struct && !seen[typ]:
			seen[typ] = true
			for field := range typ.Fields() {
				if !field.IsExported() {
					continue
				}
				if name := typ.Name() + "." + field.Name; !slices.Contains(known, name) {
					t.Errorf("nothing shows that diff compares %s", name)
				}
				walk(field.Type)
			}
		}
	}
	walk(reflect.TypeFor[policies.Policy]())
}

func TestRewritingIsNoChange(t *testing.T) {
	const host = "{host: api.x.test, port: 443, " + enforced
	get := func(path string) string { return fmt.Sprintf("rules: [{allow: {method: GET, path: %q}}]", path) }
	const deny = ", deny_rules: [{method: GET, path: /a/secret}]"
	for _, pair := range [][2]string{
		{"filesystem_policy: {read_only: [/a, /b]}", "filesystem_policy: {read_only: [/b/, /a, /a/c]}"},
		{`protect: {hidden: ["{a,b}"]}`, "protect: {hidden: [B, a, a/c], read_only: [a]}"},
		{"limits: {memory: 1GiB, timeout: 60}", "limits: {memory: 1024M, timeout: 1m}"},
		{api("allowed_ips: [10.0.0.0/8]"), api("allowed_ips: [10.128.0.0/9, 10.0.0.0/9]")},
		{api("ports: [80, 443]"), "network_policies: {x: " + entry("/x/curl", "{host: api.x.test, port: 80}") + ", y: " + entry("/x/curl", "{host: API.x.test, port: 443}") + "}"},
		{api(enforced + get("/{a,b}/*") + deny),
			"network_policies: {x: " + entry("/x/curl", host+get("/b/*")+"}") + ", y: " + entry("/x/curl", host+get("/a/*")+deny+"}") + "}"},
		{strings.Replace(api(enforced+get("/a/*")+deny), "}]", "}, {path: /x/git}]", 1),
			"network_policies: {x: " + entry("/x/git", host+get("/a/*")+deny+"}") + ", y: " + entry("/x/curl", host+get("/a/*")+deny+"}") + "}"},
		{api("") + `credentials: {A: {from_env: T, endpoints: ["api.x.test:443"]}}`, api("") + `credentials: {B: {from_env: T, endpoints: ["api.x.test:443"]}}`},
	} {
		if r := compare(parse(t, "old", pair[0]), parse(t, "new", pair[1]), "/w"); len(r.Wider)+len(r.Narrower) > 0 {
			t.Errorf("%s\n%s\n%v", pair[0], pair[1], r)
		}
	}
}

func TestSetValuesAreComparedButNeverShown(t *testing.T) {
	r := compare(parse(t, "old", "environment: {set: {A: secret1, B: secret2, D: secret}}"), parse(t, "new", "environment: {set: {A: secret3, C: secret4, D: secret}}"), "/w")
	if len(r.Wider) != 3 || len(r.Narrower) > 0 || strings.Contains(fmt.Sprint(r), "secret") {
		t.Error(r)
	}
}

func BenchmarkMostEndpoints(b *testing.B) {
	for name, host := range map[string]string{"many hosts": "h%s.x.test", "one host": "h.x.test%.0s"} {
		write := func(method string) named {
			var endpoints []string
			for i := range 1024 {
				endpoints = append(endpoints, fmt.Sprintf("{host: %s, port: 443, %srules: [{allow: {method: %s, path: /p%d/*}}], deny_rules: [{method: %[3]s, path: /p%[4]d/x}]}",
					fmt.Sprintf(host, fmt.Sprint(i)), enforced, method, i))
			}
			return parse(b, method, "network_policies: {a: "+entry("/x/curl", strings.Join(endpoints, ","))+"}")
		}
		before, after := write("GET"), write("HEAD")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				compare(before, after, "/w")
			}
		})
	}
}

// The list is the same in both, but its link counts only once no tool can repoint it.
func TestProgramBehindALinkFollowsWhoCanChangeTheLink(t *testing.T) {
	work := t.TempDir()
	if err := errors.Join(os.Mkdir(work+"/bin", 0o755), os.WriteFile(work+"/bin/x", nil, 0o755), os.Symlink("bin/x", work+"/link")); err != nil {
		t.Fatal(err)
	}
	const rest = `, read_write: ["${workdir}/bin"]}` + "\nprotect: {read_only: [bin]}\n" + `exec: {allow: ["${workdir}/link"]}`
	r := compare(parse(t, "old", "filesystem_policy: {include_workdir: true"+rest), parse(t, "new", "filesystem_policy: {include_workdir: false"+rest), work)
	if len(r.Wider) != 1 || r.Wider[0].Section != "exec" {
		t.Error(r)
	}
}
