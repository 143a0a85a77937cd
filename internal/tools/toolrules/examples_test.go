package toolrules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func TestEveryExampleAllowsAndRefuses(t *testing.T) {
	get := request("GET", "/repos/acme/app/issues/1")
	cases := map[string]struct {
		allowed, refused Action
		later            time.Duration // of the refused one
	}{
		"rules/only-one-folder":           {call("read", `{"path":"/srv/docs/a"}`), call("read", `{"path":"/srv/docs/../a"}`), 0},
		"rules/only-some-paths":           {get, request("GET", "/repos/acme/app/issues2"), 0},
		"rules/read-only-server":          {get, request("POST", "/"), 0},
		"rules/writes-need-approval":      {get, call("t", ""), 0},
		"guardrails/no-destructive-tools": {call("read_file", ""), call("delete_file", ""), 0},
		"guardrails/no-forced-push":       {program("git push origin main"), program("git push --force-with-lease"), 0},
		"guardrails/no-http":              {call("t", ""), get, 0},
		"guardrails/no-merging":           {request("GET", "/pulls/1/merge"), request("PUT", "/pulls/1/merge"), 0},
		"guardrails/office-hours":         {get, get, 7 * time.Hour},
		"guardrails/one-tool-off":         {call("read_email", ""), call("send_email", ""), 0},
	}
	rules, _ := filepath.Glob("../../../examples/rules/*")
	guardrails, _ := filepath.Glob("../../../examples/guardrails/*")
	if len(rules)+len(guardrails) != len(cases) {
		t.Errorf("each of %q and %q needs one case", rules, guardrails)
	}
	for name, c := range cases {
		text, err := os.ReadFile("../../../examples/" + name + ".cedar")
		if err != nil {
			t.Fatal(err)
		}
		p := rulesOf(string(text))
		if strings.HasPrefix(name, "guardrails") {
			p = guardrailsOf(string(text))
		}
		p.Servers = []policies.Server{{Name: "github"}}
		r := compile(t, p)
		if warnings := r.Warnings; len(warnings) > 0 {
			t.Errorf("%s: %v", name, warnings)
		}
		allowed, refused := r.Decide(c.allowed, Setting{}, monday()), r.Decide(c.refused, Setting{}, monday().Add(c.later))
		if allowed.Decision != records.Allow || refused.Decision != records.Deny || strings.Contains(refused.Reason, "evaluated") {
			t.Errorf("%s: %+v, and %+v", name, allowed, refused)
		}
		if v := r.Decide(request("POST", "/"), Setting{}, monday()); (v.Decision == records.RequiresApproval) != strings.HasSuffix(name, "approval") {
			t.Errorf("%s: a write gives %+v", name, v)
		}
	}
}
