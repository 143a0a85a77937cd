package toolrules

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/strictjson"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func monday() time.Time { return time.Date(2024, 1, 1, 10, 30, 0, 0, time.UTC) }

func call(tool, args string) Action { return Action{Kind: Call, Tool: tool, Args: []byte(args)} }

func request(method, path string) Action {
	return Action{Kind: HTTP, Server: "github", Host: "x.test", Port: 443, Method: method, Path: path}
}

func program(command string) Action {
	words := strings.Fields(command)
	return Action{Kind: Exec, Binary: path.Join("/usr/bin", words[0]), Argv: words}
}

func TestDecisionsAndTheirRules(t *testing.T) {
	const broken, asks, onlyGit = " when { context.args.n > 1 };", `@approval("")` + permit, permitExec + ` when { resource.name == "git" };`
	const unforced = permit + ";" + forbid + " when { context.args has force && context.args.force };"
	const asksOfID = `@approval("") permit (principal, action, resource == Program::"/usr/bin/id");`
	tool, long := call("t", ""), `{"x": [`+strings.Repeat("[],", maxListItems)+`1]}`
	served := func(args string) Action { return Action{Kind: Call, Server: "s", Tool: "t", Args: []byte(args)} }
	for name, c := range map[string]struct {
		policy policies.ToolPolicy
		action Action
		want   string
	}{
		"no rules":                    {rulesOf(), tool, "allow []"},
		"another key":                 {rulesOf(unforced), served(`{"forced": true}`), "allow [policy0]"},
		"a key in other case":         {rulesOf(unforced), served(`{"Force": true}`), "deny []"},
		"a long list that rules read": {rulesOf(unforced), served(long), "deny []"},
		"a long list that none reads": {rulesOf(permit + ";"), served(long), "allow [policy0]"},
		"approval of one program":     {rulesOf(asksOfID), program("id"), "requires_approval [policy0]"},
		"and of no other":             {rulesOf(asksOfID), program("ls"), "allow []"},
		"empty file":                  {rulesOf(""), tool, "deny []"},
		"only a comment":              {rulesOf("// x"), request("GET", "/"), "deny []"},
		"empty file, exec":            {rulesOf(""), program("ls"), "allow []"},
		"ids run on across files":     {rulesOf(permit+";", `@id("x")`+permit+";"+permit+";"), tool, "allow [policy0 x policy2]"},
		"forbid wins":                 {rulesOf(asks + ";" + forbid + ";"), tool, "deny [policy1]"},
		"erroring forbid":             {rulesOf(permit + ";" + forbid + broken), tool, "deny [policy1]"},
		"erroring permit":             {rulesOf(permit + broken), tool, "deny []"},
		"erroring permit and another": {rulesOf(permit + broken + permit + ";"), tool, "allow [policy1]"},
		"approval over a permit":      {rulesOf(permit + ";" + asks + ";"), tool, "requires_approval [policy1]"},
		"erroring approval":           {rulesOf(asks + broken), tool, "deny []"},
		"erroring approval, a permit": {rulesOf(permit + ";" + asks + broken), tool, "requires_approval [policy1]"},
		"exec is not named":           {rulesOf(asks + ";"), program("ls"), "allow []"},
		"exec permitted":              {rulesOf(onlyGit), program("git"), "allow [policy0]"},
		"exec not permitted":          {rulesOf(onlyGit), program("ls"), "deny []"},
		"exec named in a condition":   {rulesOf(permit + ` when { action in [Action::"exec"] && false };`), program("ls"), "deny []"},
		"guardrails only forbid":      {guardrailsOf(forbid + " when { false };"), tool, "allow []"},
		"guardrail":                   {guardrailsOf(forbid + ";"), program("ls"), "deny [f.cedar#policy0]"},
		"guardrails with one id":      {guardrailsOf(`@id("x")`+forbid+";", `@id("x")`+forbid+" when { false };"), tool, "deny [x]"},
	} {
		if v := compile(t, c.policy).Decide(c.action, Setting{}, monday()); fmt.Sprint(v.Decision, " ", v.Policies) != c.want || v.Reason == "" || v.Policies == nil {
			t.Errorf("%s: got %+v, want %s", name, v, c.want)
		}
	}
}

func TestAnnotationsReachTheVerdict(t *testing.T) {
	r := compile(t, rulesOf(`@approval("role:a") @approval_wait("1h")`+permit+`; @approval("role:b") @approval_wait("1m") @reason("Why.")`+permit+`; @approval("role:a")`+permit+";"))
	if v := r.Decide(call("t", ""), Setting{}, monday()); !slices.Equal(v.Roles, []string{"a", "b"}) || v.Wait != time.Minute || v.Reason != "Why." {
		t.Errorf("%+v", v)
	}
}

func TestProgramsAreJudgedOnlyWhereARuleCanMatch(t *testing.T) {
	for text, want := range map[string]bool{permit: false, permitExec: true, forbid: true, `forbid (principal, action, resource in Server::"s")`: false} {
		if compile(t, rulesOf(text+";")).Judges(Exec) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestArgumentsBecomeCedarValues(t *testing.T) {
	for value, want := range map[string]string{
		`"é"`: `"é"`, "true": "true", "-7": "-7", "1e3": "1000", "2.0": "2", "0e999999999": "0", "9223372036854775807": "9223372036854775807",
		"0.25": `decimal("0.25")`, "25e-2": `decimal("0.25")`, "0.12345": `"0.12345"`, "1e400": `"1e400"`, "1e-400": `"1e-400"`,
		"1.00000000000000000001": `"1.00000000000000000001"`, "9223372036854775808": `"9223372036854775808"`,
		`[1,null,1,[]]`: "[1, []]", `{"x":null,"":{}}`: `{"": {}}`,
		`{"__entity":{"type":"Agent","id":"a"}}`:  `{"__entity": {"type": "Agent", "id": "a"}}`,
		`{"__extn":{"fn":"decimal","arg":"1.0"}}`: `{"__extn": {"fn": "decimal", "arg": "1.0"}}`,
	} {
		r := compile(t, rulesOf(permit+" when { context.args == {a: "+want+"} };"))
		if v := r.Decide(call("t", `{"gone":null,"a":`+value+"}"), Setting{}, monday()); v.Decision != records.Allow {
			t.Errorf("%s is not %s", value, want)
		}
	}
}

func FuzzNoValueHidesTheNextArgument(f *testing.F) {
	for _, seed := range []string{"null", "[[],{}]", `{"__entity":{"type":"A","id":"b"}}`, "1e999", `{"z":2}`, "-0.0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if strictjson.Check([]byte(value)) != nil {
			return
		}
		r := compile(t, rulesOf(permit+" when { context.args.z == 1 };"))
		if v := r.Decide(call("t", `{"a":`+value+`,"z":1}`), Setting{}, monday()); v.Decision != records.Allow {
			t.Error(v)
		}
	})
}

func TestEveryWayToTheArgumentsSeesThem(t *testing.T) {
	for _, condition := range []string{
		`context.args has force`,
		`context has args.force`,
		`context["args"] has "force"`,
		`{c: context}.c.args has force`,
		`(if true then context else context).args has force`,
		`{a: {b: context}}.a.b has args.force`,
		`context.args == {force: true}`,
		`[{c: context}.c.args].contains({force: true})`,
	} {
		r := compile(t, guardrailsOf(forbid+" when { "+condition+" };"))
		for args, want := range map[string]records.Decision{`{"force": true}`: records.Deny, `{"Force": true}`: records.Deny, `{"gentle": true}`: records.Allow} {
			action := Action{Kind: Call, Server: "s", Tool: "t", Args: []byte(args)}
			if v := r.Decide(action, Setting{}, monday()); v.Decision != want {
				t.Errorf("%s with %s: got %+v, want %s", condition, args, v, want)
			}
		}
	}
}
