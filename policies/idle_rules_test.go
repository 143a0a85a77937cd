package policies

import (
	"strings"
	"testing"
)

func TestRulesAreEnforcedByDefault(t *testing.T) {
	for keys, want := range map[string]string{
		"access: read-only":                                   "rest enforce",
		"rules: [{allow: {method: get, path: /a}}]":           "rest enforce",
		"access: full, deny_rules: [{method: PUT, path: /a}]": "rest enforce",
		"protocol: graphql, access: read-only":                "graphql enforce",
		"access: read-only, enforcement: audit":               "rest audit",
		"access: full, tls: skip":                             " ",
		"":                                                    " ",
	} {
		e := mustParse(t, withHost(keys)).Network[0].Endpoints[0]
		equal(t, keys, string(e.Protocol)+" "+e.Enforcement, want)
	}
}

func TestRestrictionsThatCannotMatchAreErrors(t *testing.T) {
	deny := func(rule string) string { return withHost("access: full, deny_rules: [{" + rule + "}]") }
	allow := func(rule string) string { return withHost("rules: [{allow: {" + rule + "}}]") }
	mcp := func(rule string) string {
		return withHost("protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, deny_rules: [{" + rule + "}]")
	}
	binary := func(path string) string { return strings.Replace(withHost(""), "/usr/bin/curl", path, 1) }
	for _, c := range []struct{ wrong, hint, right string }{
		{deny(`method: GET, path: "/repos/{owner}/{repo}"`), `write "/repos/*/*"`, deny(`method: GET, path: "/repos/{a,b}"`)},
		{deny(`method: GET, path: "/repos/:owner/keys"`), `write "/repos/*/keys"`, allow(`method: GET, path: '/repos/\:owner/a:b'`)},
		{deny(`method: GET, path: "/repos/<owner>"`), `write "/repos/*"`, deny(`method: GET, path: "/repos/*"`)},
		{deny(`method: GET, path: "^/admin/.*$"`), `write "/admin/**"`, deny(`method: GET, path: "/$batch"`)},
		{deny(`method: GET, path: "!/admin"`), `put "/admin" in deny_rules`, allow(`method: GET, path: "/!admin"`)},
		{deny(`method: GET, path: /a, query: {v: "!1"}`), "anything but", deny(`method: GET, path: /a, query: {v: '\!1'}`)},
		{deny(`method: GET, path: /a, query: {"*": x}`), "name one parameter", deny(`method: GET, path: /a, query: {"v[]": x}`)},
		{deny(`method: GET, path: /a, query: {v: "[1"}`), "matches nothing", deny(`method: GET, path: /a, query: {v: "[1]"}`)},
		{deny(`method: GET, path: "/[a"`), "cannot be used", deny(`method: GET, path: "/[a]"`)},
		{deny(`path: /admin`), `"*" is any method`, deny(`method: "*", path: /admin`)},
		{deny(`method: "PUT,POST", path: /a`), "one rule for each", deny(`method: put, path: /a`)},
		{deny(`method: ANY, path: /a`), `write "*"`, deny(`method: PROPFIND, path: /a`)},
		{deny(`method: "!GET", path: /a`), "anything but", deny(`method: LIST, path: /a`)},
		{deny(`method: DELTE, path: /a`), `did you mean "DELETE"`, deny(`method: DELETE, path: /a`)},
		{deny(`method: WEBSOCKET_TEXT, path: /a`), "protocol: websocket", deny(`method: GET, path: /a`)},
		{allow(`method: POST, path: /a, operation_type: query`), "use protocol graphql", allow(`method: POST, path: /a`)},
		{mcp(`method: Tools/Call`), `did you mean "tools/call"`, mcp(`method: tools/call`)},
		{mcp(`tool: "a, b"`), "{any: [a, b]}", mcp(`tool: "{a,b}*"`)},
		{withHost("protocol: graphql, access: full, deny_rules: [{operation_type: query, fields: [user.email]}]"), "only root fields",
			withHost("protocol: graphql, access: full, deny_rules: [{operation_type: query, fields: [user]}]")},
		{withHost("path: /v1/**, access: full, deny_rules: [{method: GET, path: /admin}]"), "the whole path",
			withHost("path: /v1/**, access: full, deny_rules: [{method: GET, path: /v1/admin}]")},
		{withHost("path: /v1/, access: full"), `write "/v1/**"`, withHost(`path: '/v1\/', access: full`)},
		{withHost("path: /v1/**"), `add "access: full"`, withHost("path: /v1/**, access: full")},
		{withHost("access: read-only, tls: skip"), "remove tls: skip", withHost("access: full, tls: skip")},
		{withEndpoint("host: '!*.a.test', port: 1"), "leave a host out", withEndpoint("host: '*.a.test', port: 1")},
		{withEndpoint("host: '{tenant}.a.test', port: 1"), `write "*.a.test"`, withEndpoint("host: '*.{a,b}.test', port: 1")},
		{withEndpoint("host: a.test., port: 1, access: read-only"), `write "a.test"`, withEndpoint("host: A.test, port: 1, access: read-only")},
		{binary("'!/usr/bin/curl'"), "does not negate", binary("/usr/bin/curl")},
		{binary("/usr/bin/"), `write "/usr/bin/**"`, binary("/usr/bin/**")},
	} {
		mustParse(t, c.right)
		if got := problemsOf(t, c.wrong); len(got) != 1 || !strings.Contains(got.Error(), c.hint) {
			t.Errorf("%s\n got %v\nwant %s", c.wrong, got, c.hint)
		}
	}
}

func TestAllowRulesThatCannotMatchLoadWithAWarning(t *testing.T) {
	for rule, hint := range map[string]string{
		`method: GET, path: "/repos/{owner}"`: `write "/repos/*"`,
		`method: GET, path: "/<org>/a.git"`:   `write "/*/a.git"`,
		`method: GET, path: "!/admin"`:        `put "/admin" in deny_rules`,
		`method: "GET,PUT", path: /a`:         "one rule for each",
	} {
		got := Problems(mustParse(t, withHost("rules: [{allow: {"+rule+"}}]")).RunWarnings())
		if len(got) != 1 || !strings.Contains(got.Error(), hint) {
			t.Errorf("%s: got %v, want %s", rule, got, hint)
		}
	}
}
