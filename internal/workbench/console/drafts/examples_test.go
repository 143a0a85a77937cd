package drafts

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func request(method, path string) policies.Question {
	return policies.Question{AnyBinary: true, Host: "api.example.com", Port: 443, Method: method, Path: path}
}

func call(tool, args string) policies.Question {
	return policies.Question{Server: "files", Tool: tool, Args: policies.Literal(args)}
}

func TestEachExampleStopsOneActionAndAllowsItsTwin(t *testing.T) {
	twins := map[string][2]policies.Question{
		"read-only-server":       {request("POST", "/a"), request("GET", "/a")},
		"no-http":                {request("GET", "/a"), call("search", "{}")},
		"no-destructive-tools":   {call("drop_table", "{}"), call("search", "{}")},
		"writes-need-approval":   {request("PUT", "/a"), request("GET", "/a")},
		"only-some-paths":        {request("GET", "/repos/acme/apple"), request("GET", "/repos/acme/app/issues")},
		"only-one-folder":        {call("read", `{"path": "/srv/docs/../key"}`), call("read", `{"path": "/srv/docs/a"}`)},
		"one-tool-off":           {call("send_email", "{}"), call("search", "{}")},
		"no-merging":             {request("PUT", "/pulls/1/merge"), request("PUT", "/pulls/1")},
		"read-only-http":         {request("POST", "/a"), request("HEAD", "/a")},
		"no-deleting":            {request("DELETE", "/a"), request("POST", "/a")},
		"writes-in-office-hours": {request("POST", "/a"), request("GET", "/a")},
		"business-hours":         {call("search", "{}"), {Read: "/usr"}},
	}
	if len(Examples()) != len(twins) {
		t.Fatalf("there are %d examples", len(Examples()))
	}
	for _, example := range Examples() {
		values := map[string]string{}
		for _, value := range example.Values {
			values[value.Name] = value.Placeholder
		}
		if values["until"] != "" {
			values["until"] = "0" // so that it is always too late
		}
		filled, err := Fill(example.ID, values)
		if err != nil {
			t.Fatalf("%s: %v", example.ID, err)
		}
		if example.For == "guardrail" && !CheckGuardrail("g", filled.Cedar).Valid {
			t.Errorf("%s is no guardrail", example.ID)
		}
		checker := checkerWith(t, filled)
		for i, q := range twins[example.ID] {
			if answer, err := checker.Check(q); err != nil || (answer.Decision == records.Allow) != (i == 1) {
				t.Errorf("%s, asked %+v: %+v, %v", example.ID, q, answer, err)
			}
		}
	}
}

func checkerWith(t *testing.T, filled Filled) *check.Checker {
	dir := t.TempDir()
	const base = "version: 1\ntool_policy:\n  rules: a.cedar\nnetwork_policies: {a: {binaries: [{path: /bin/a}], endpoints: [{host: api.example.com, port: 443}]}}\n"
	text, err := policies.Edit{Add: filled.YAML}.Apply(policies.Source{Text: []byte(base)})
	if err != nil {
		t.Fatal(err)
	}
	const byDefault = `permit (principal, action in [Action::"call", Action::"http"], resource);`
	policy, err := Draft{File{Path: dir + "/a.yaml", Text: string(text)}, []File{{Path: dir + "/a.cedar", Text: byDefault + filled.Cedar}}}.Load()
	if err != nil {
		t.Fatal(err)
	}
	checker, err := check.New(launcher.Spec{Policy: policy, Workdir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return checker
}

func TestAValueStaysText(t *testing.T) {
	for _, value := range []string{`a" || true || "`, `a\`, "a*", "a\nb", ""} {
		if filled, err := Fill("one-tool-off", map[string]string{"tool": value}); err == nil {
			t.Errorf("%q gave %s", value, filled.Cedar)
		}
	}
	filled, err := Fill("read-only-server", map[string]string{"host": " HTTPS://API.Example.com/ "})
	if err != nil || !strings.Contains(filled.Cedar, `== "api.example.com"`) {
		t.Errorf("%s, %v", filled.Cedar, err)
	}
}
