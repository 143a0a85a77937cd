package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// withEndpoint returns a policy whose one endpoint, on line 5, has these keys.
func withEndpoint(keys ...string) string {
	text := "version: 1\nnetwork_policies:\n  main:\n    endpoints:\n"
	for _, k := range keys {
		text += "    - {" + k + "}\n"
	}
	return text + "    binaries: [{path: /usr/bin/curl}]\n"
}

func withHost(keys string) string { return withEndpoint("host: a.test, port: 443, " + keys) }

func problemsOf(t *testing.T, text string) Problems {
	t.Helper()
	_, err := Parse("p.yaml", []byte(text))
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("got %v, want problems, for:\n%.500s", err, text)
	}
	return problems
}

func TestLabelledInvalidPolicies(t *testing.T) {
	reasons := map[string]string{
		"version-missing":                 "version is missing",
		"unknown-top-level-key":           "preset marks a fragment",
		"binary-as-bare-string":           "must be a map holding path",
		"rule-without-allow-wrapper":      "holding only allow",
		"run-as-root":                     "run_as_user must be",
		"group-zero":                      "run_as_group must be",
		"dotdot-path":                     ".. component",
		"writable-root":                   "/ cannot be read_write",
		"no-host-no-ips":                  "needs a host or allowed_ips",
		"host-bare-star":                  "at least three labels",
		"host-partial-middle-wildcard":    "must be a whole label",
		"host-doublestar-in-middle":       "only as the whole first label",
		"access-and-rules":                "exclude each other",
		"rest-without-allow-set":          "needs access or rules",
		"tcp-with-enforcement":            "tcp does not accept enforcement",
		"tcp-ip-literal":                  "tcp needs a DNS name",
		"query-any-empty":                 "is empty",
		"graphql-rule-without-type":       "needs operation_type",
		"mcp-tool-without-method":         "needs a method",
		"mcp-broad-and-narrow-tool-rules": "covers every tools/call",
		"signing-without-service":         "needs signing_service",
		"overlap-enforcement-differs":     "differs in enforcement",
		"middleware-same-order":           "has the same order",
	}
	data, err := os.ReadFile("testdata/invalid.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct{ Name, Policy string }
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) != len(reasons) {
		t.Fatalf("%d cases, %d reasons: %v", len(cases), len(reasons), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			problems := problemsOf(t, c.Policy)
			if want := reasons[c.Name]; want == "" || !strings.Contains(problems.Error(), want) {
				t.Errorf("got %v, want %q", problems, want)
			}
			if problems[0].Line == 0 || problems[0].Column == 0 {
				t.Errorf("no position in %v", problems[0])
			}
			if _, err := validate(writeFile(t, "p.yaml", c.Policy)); err == nil {
				t.Error("Validate accepts it")
			}
		})
	}
}

func TestOneMistakeGivesOneError(t *testing.T) {
	const v1 = "version: 1\n"
	for _, c := range [][2]string{
		{"", "holds no policy"},
		{"- a", "must be a map"},
		{"version: 2", "version 2 is not supported"},
		{`version: "1"`, "remove the quotes"},
		{"vrsion: 1", `did you mean "version"?`},
		{"preset: {name: x}", "this is a fragment"},
		{v1 + "version: 1", "already set on line 1"},
		{v1 + "---\nwatch: all", "p.yaml:2:1: a policy file holds one YAML document"},
		{v1 + "limits:\n\tpids: 1", "p.yaml:3:1: invalid YAML: this line is indented with a tab"},
		{v1 + "limits:\n  pids: 1\n\tcpus: 1", "p.yaml:4:1: invalid YAML: this line is indented with a tab"},
		{v1 + "# caf\xe9", "p.yaml:2:6: the file is not UTF-8"},
		{v1 + "# note\u2028watch: none", "p.yaml:2:7: the file contains the control character U+2028"},
		{v1 + "protect:\n  hidden:\n  - **/.env", "p.yaml:4: invalid YAML"},
		{v1 + "protect:\n  hidden:\n  - *env", "p.yaml:4: invalid YAML"},
		{v1 + "protect:\n  hidden: [${workdir}/a]", "put quotes around"},
		{v1 + "protect: {hidden: ['a[']}", "not a valid glob"},
		{v1 + "limits: {'<<': {pids: 1}}", "not a merge key"},
		{withHost("protocol: mcp, mcp: {versions: []}"), "versions is empty"},
		{withHost("protocol: mcp, mcp: {versions: [latest]}"), "2025-11-25"},
		{withHost("access: full, mcp: {versions: [2025-11-25]}"), "needs protocol mcp"},
		{v1 + "limits: {<<: 1}", "takes a map"},
		{v1 + "limits: {<<: [{pids: 1}, a]}", "takes a map"},
		{v1 + "limits: {<<: {pids: 1}, <<: {cpus: 1}}", "already has a merge key"},
		{v1 + "limits: {<<: {pids: 1, pids: 2}}", "already set"},
		{v1 + "limits: {<<: {pid: 1}}", "unknown key"},
		{v1 + "limits: &a {<<: *a}", "nested more than"},
		{v1 + "watch: !!binary all", "tag"},
		{v1 + "limits: {memory: 0}", "greater than zero"},
		{v1 + "limits: {timeout: -1s}", "greater than zero"},
		{v1 + "limits: {timeout: }", "has no value"},
		{v1 + "limits: {pids: 0}", "from 1 to"},
		{v1 + "limits: {cpus: NaN}", "not a number"},
		{v1 + "landlock: {compatibility: Best_Effort}", `did you mean "best_effort"?`},
		{v1 + "filesystem_policy: {include_workdir: yes}", "(write true)"},
		{v1 + "filesystem_policy: {include_workdir: No}", "(write false)"},
		{v1 + "filesystem_policy: {include_workdir: 'true'}", "(write true without quotes)"},
		{v1 + "filesystem_policy: {read_only: /usr}", "must be a list"},
		{v1 + "filesystem_policy: {read_only: [usr]}", "is relative"},
		{v1 + "filesystem_policy: {read_only: [~]}", "bare ~"},
		{v1 + "filesystem_policy: {read_write: [//.]}", "/ cannot be read_write"},
		{v1 + "filesystem_policy: {read_only: ['${HOME}/a']}", `placeholder "${HOME}"`},
		{v1 + "filesystem_policy: {read_only: ['/a/${workdir}']}", `placeholder "${workdir}"`},
		{v1 + `filesystem_policy: {read_only: ["/a\0b"]}`, "control character"},
		{v1 + "process: {run_as_user: 4294967295}", "run_as_user must be"},
		{v1 + "environment: {set: {A: }}", "A has no value"},
		{v1 + "environment: {path: ['/a:/b']}", "has a colon"},
		{v1 + "environment: {pass: [A=b]}", "cannot contain ="},
		{v1 + "syscalls: {allow: [mount]}", "ptrace"},
		{v1 + "sockets: {listen: [0]}", "from 1 to 65535"},
		{v1 + "watch: writes\non_violation: kill", "needs watch: all"},
		{v1 + "credentials: {A: hunter2}", "credential A must be a map, and never holds the value"},
		{v1 + "credentials: {A-B: {from_env: A}}", "is not a variable's name"},
		{v1 + "credentials: {A: {from_env: $A}}", "from_env must be a variable's name"},
		{v1 + "credentials: {A: {endpoints: ['a.test:1']}}", "needs either from_env or from_file"},
		{v1 + "credentials: {A: {from_env: A, endpoints: ['https://a.test']}}", "must be host:port"},
		{v1 + "credentials: {A: {from_env: A, endpoints: ['a.test:1']}}\nnetwork_policies: {a: {endpoints: [{host: a.test, port: 1, tls: skip}]}}", "whose traffic is not read"},
		{v1 + "tools: {a: {}}", "tool a needs argv"},
		{v1 + "tool_policy: {rules: a}", "cannot read the rules"},
		{v1 + "approvals: {mode: rule}", `did you mean "rules"?`},
		{v1 + "network_policies: {_provider_a: {}}", "reserved"},
		{withEndpoint("host: a.test, port: 0443"), "leading zero"},
		{withEndpoint("host: a.test, port: 443.9"), "whole number"},
		{withEndpoint("host: a.test, port: 65536"), "whole number"},
		{withEndpoint("host: a.test, port: '${PORT}'"), `placeholder "${PORT}"`},
		{withEndpoint("host: a.test, port: 0"), "needs a port"},
		{withEndpoint("hots: a.test, port: 1"), `did you mean "host"?`},
		{withEndpoint("host: 'https://a.test', port: 1"), "no scheme"},
		{withHost("protocol: rest, acess: full"), `did you mean "access"?`},
		{withHost("protocol: rest, access: full, enforcement: Enforce"), `did you mean "enforce"?`},
		{withHost("protocol: rest, access: full, path: a"), "start with /"},
		{withHost("protocol: sql"), "sql is not supported"},
		{withHost("protocol: rest, rules: [{allow: {}}]"), "every allow"},
		{withHost("protocol: rest, rules: [{allow: {tool: a}}]"), "need protocol mcp"},
		{withHost("protocol: rest, access: full, mcp: {strict_tool_names: true}"), "need protocol mcp"},
		{withHost("deny_rules: [{method: GET, path: /}]"), `add "access: full"`},
		{withHost("protocol: websocket, rules: [{allow: {operation_type: query}}]"), "WebSocket are not supported"},
		{withHost("protocol: graphql, access: full, graphql_persisted_queries: {h: {operation_type: query}}"), "and fields"},
		{withHost("protocol: json-rpc, access: full"), "does not accept access"},
		{withHost("protocol: json-rpc, rules: [{allow: {method: a.*}}]"), "cannot be a glob"},
		{withHost("protocol: mcp, rules: [{allow: {method: '*'}}]"), "must start with tools/"},
		{withHost("protocol: mcp, rules: [{allow: {method: ping, tool: a}}]"), "needs the method tools/call"},
		{withHost("protocol: mcp, rules: [{allow: {method: tools/call, params: {id: a}}}]"), `unknown key "id"`},
		{withHost("protocol: mcp, mcp: {strict_tool_names: false}, rules: [{allow: {method: tools/call, tool: a*}}]"), "needs strict_tool_names"},
		{withHost("credential_binding: {}"), "needs a provider"},
		{withHost("credential_signing: sigv4, signing_service: s3, tls: skip"), "requests cannot be signed"},
		{withEndpoint("host: a.b.test, port: 1", "host: '*.b.test', ports: [2, 1], tls: skip"), "differs in tls: skip"},
		{withEndpoint("host: '**.b.test', port: 1", "host: 'a*.c.*.test', port: 1, protocol: tcp"), "differs in protocol: tcp"},
		{withEndpoint("host: a.test, port: 1", "port: 1, allowed_ips: [10.0.0.0/8]"), "differs in allowed_ips"},
	} {
		if problems := problemsOf(t, c[0]); len(problems) != 1 || !strings.Contains(problems.Error(), c[1]) {
			t.Errorf("%q:\n got %v\nwant %s", c[0], problems, c[1])
		}
	}
}

func TestDistinctEndpointsMayDiffer(t *testing.T) {
	const rest = "host: a.test, port: 1, access: full, protocol: "
	for _, pair := range [][2]string{
		{"host: a.test, port: 1", "host: a.test, port: 2, tls: skip"},
		{"host: b.test, port: 1", "host: '**.b.test', port: 1, tls: skip"},
		{"host: '*-eu.b.test', port: 1", "host: '*-us.b.test', port: 1, tls: skip"},
		{"host: '*.b.test', port: 1", "host: '*.*.b.test', port: 1, tls: skip"},
		{"host: localhost, port: 1", "port: 1, allowed_ips: [10.0.0.0/8]"},
		{rest + "rest", rest + "graphql, path: /graphql"},
		{rest + "rest, path: /a/**", rest + "graphql, path: /b/**"},
	} {
		mustParse(t, withEndpoint(pair[0], pair[1]))
	}
}

func TestAllErrorsAtOnceInOrder(t *testing.T) {
	got := problemsOf(t, "version: 1\nwatch: al\nfilesystem_policy:\n  read_olny: [/usr]\nlimits: {memory: lots}\n").Error()
	want := `p.yaml:2:8: watch cannot be "al" (did you mean "all"?)
p.yaml:4:3: unknown key "read_olny" in filesystem_policy (did you mean "read_only"?)
p.yaml:5:18: memory: "lots" is not a size such as 512MiB (for no limit, leave the key out)`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestInputIsBounded(t *testing.T) {
	repeat := func(n int, format string) (items []string) {
		for i := range n {
			items = append(items, fmt.Sprintf(format, i+1))
		}
		return items
	}
	laughs := "a0: &a0 [x, x]\n"
	for i := range 25 {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	endpoints := strings.Join(repeat(600, "{host: a.test, port: %d}"), ",")
	for want, text := range map[string]string{
		"larger than 256 KiB":      strings.Repeat("#", maxFileBytes+1),
		"nested more than 32":      "a: &a [*a]",
		"more than 100000 values":  laughs,
		"longer than 4096":         "filesystem_policy: {read_only: [/" + strings.Repeat("a", maxTextBytes) + "]}",
		"more than 256 paths":      "filesystem_policy: {read_only: [" + strings.Join(repeat(257, "/%d"), ",") + "]}",
		"more than 1024 items":     "sockets: {listen: [" + strings.Join(repeat(1025, "%d"), ",") + "]}",
		"more than 1024 endpoints": "network_policies: {a: &a {endpoints: [" + endpoints + "]}, b: *a}",
		"path cannot be used":      strings.TrimPrefix(withHost(`protocol: rest, access: full, deny_rules: [{method: GET, path: "/`+strings.Repeat("{a,b}", 7)+`"}]`), "version: 1\n"),
		"and 50 more":              "watch: all\n" + strings.Join(repeat(150, "k%d: 1"), "\n"),
	} {
		if got := problemsOf(t, "version: 1\n"+text).Error(); !strings.Contains(got, want) {
			t.Errorf("got %.200s, want %s", got, want)
		}
	}
}

func TestIdleKeysDrawWarnings(t *testing.T) {
	const rest = "protocol: rest, enforcement: enforce, "
	for want, text := range map[string]string{
		"has no protocol":        withHost("enforcement: enforce"),
		"deprecated":             withHost("tls: terminate"),
		"no effect beside ports": withHost("ports: [80]"),
		"is always blocked":      withHost("allowed_ips: [0.0.0.0/0]"),
		"not an address":         withHost("allowed_ips: [lan]"),
		"never matches":          withHost(rest + "rules: [{allow: {method: GET}}]"),
		"unusual method":         withHost(rest + "rules: [{allow: {method: GTE, path: /}}]"),
		"with protocol rest":     withHost(rest + "access: full, graphql_max_body_bytes: 1"),
		"queries are denied":     withHost("protocol: graphql, enforcement: enforce, access: full, graphql_persisted_queries: {a: {operation_type: query, fields: [b]}}"),
		"none to rewrite":        withHost(rest + "access: full, request_body_credential_rewrite: true"),
		"lists no binaries":      "version: 1\nnetwork_policies: {a: {endpoints: [{host: a.test, port: 1}]}}",
		"not an absolute path":   strings.Replace(withHost(""), "/usr/bin/", "", 1),
		"taken literally":        "version: 1\nfilesystem_policy: {read_only: [/a/*]}",
		"allows no program":      "version: 1\nexec: {allow: }",
	} {
		if got := Problems(mustParse(t, text).Warnings); len(got) != 1 || !strings.Contains(got.Error(), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestPathsThatNoRequestHas(t *testing.T) {
	const rest = "protocol: rest, enforcement: enforce, "
	for path, hint := range map[string]string{
		"admin/**": "start it with /", "*": "start it with /", "{/a,b}": "start it with /",
		"/a//b": `"/a/b"`, "/a/../b/*": `"/b/*"`, "/a;v=1": `"/a"`, "/my files/**": `"/my%20files/**"`, "/é": `"/%C3%A9"`,
		"/%61": `"/a"`, "/a%2fb": `"/a%2Fb"`, "/100%": "malformed escape", "/search?q=a": "under the key query",
		"/": "", "**": "", "**/a": "", "/a/**/b/": "", "/v?/[ab]*": "", "/{a,b}/c": "", "/a%2Fb": "", "/a%2*": "", "/@a/b:c": "",
	} {
		allow := withHost(fmt.Sprintf(rest+"rules: [{allow: {method: GET, path: %q}}]", path))
		if got := Problems(mustParse(t, allow).Warnings); (len(got) == 0) != (hint == "") || !strings.Contains(got.Error(), hint) {
			t.Errorf("allow %s: got %v, want %s", path, got, hint)
		}
		deny := withHost(fmt.Sprintf(rest+"access: full, deny_rules: [{method: GET, path: %q}]", path))
		if hint == "" {
			mustParse(t, deny)
		} else if got := problemsOf(t, deny); !strings.Contains(got.Error(), hint) || got[0].Line != 5 {
			t.Errorf("deny %s: got %v, want %s on line 5", path, got, hint)
		}
	}
}

func TestRunPlacesOnlyWhereARunFillsThem(t *testing.T) {
	for _, text := range []string{
		strings.Replace(withHost(""), "/usr/bin/curl", `"PLACE/curl"`, 1),
		withHost("") + `credentials: {A: {from_file: "PLACE/a", endpoints: ["a.test:443"]}}`,
		"version: 1\n" + `tools: {a: {description: a, argv: [cat, "{f}"], args: {f: {type: string, format: path, roots: ["PLACE"]}}}}`,
	} {
		mustParse(t, strings.Replace(text, "PLACE", workdirVariable, 1))
		for _, place := range []string{cacheVariable, mainGitVariable} {
			if got := problemsOf(t, strings.Replace(text, "PLACE", place, 1)).Error(); !strings.Contains(got, place+" cannot be used") {
				t.Errorf("got %s", got)
			}
		}
	}
	bound := mustParse(t, "version: 1\n"+`filesystem_policy: {read_only: ["${cache}", /usr]}`).Bind(Places{})
	equal(t, "paths", len(bound.Filesystem.ReadOnly), 1)
}
