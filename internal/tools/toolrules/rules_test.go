package toolrules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

const (
	permit     = "permit (principal, action, resource)"
	forbid     = "forbid (principal, action, resource)"
	permitExec = `permit (principal, action == Action::"exec", resource)`
)

func files(texts ...string) (all []policies.RuleFile) {
	for _, text := range texts {
		all = append(all, policies.RuleFile{Name: "dir/f.cedar", Text: text})
	}
	return all
}

func rulesOf(texts ...string) policies.ToolPolicy { return policies.ToolPolicy{Rules: files(texts...)} }

func guardrailsOf(texts ...string) policies.ToolPolicy {
	return policies.ToolPolicy{Guardrails: files(texts...)}
}

func compile(t *testing.T, p policies.ToolPolicy) *Rules {
	t.Helper()
	r, err := Compile(&p)
	if err != nil {
		t.Fatalf("%.300s", err)
	}
	return r
}

func TestErrorsGiveTheLine(t *testing.T) {
	const first = forbid + ";\r\n// é\r\n"
	for text, want := range map[string]string{
		"permit (principal, action resource);":                        "invalid Cedar",
		permit + " when { 1 + };":                                     "invalid Cedar",
		permit:                                                        "invalid Cedar",
		permit + ` when { "open };`:                                   "invalid Cedar",
		permit + ` when { "\q" == "" };`:                              "invalid Cedar",
		permit + " when { 99999999999999999999 > 1 };":                "invalid Cedar",
		permit + " when { nothing(1) };":                              "invalid Cedar",
		permit + " when { \x00 };":                                    "invalid Cedar",
		"permit (principal == ?principal, action, resource);":         "templates",
		"permit (principal, action, resource in ?resource);":          "templates",
		`@id("a") @id("b")` + permit + ";":                            "invalid Cedar",
		`@id("policy0")` + permit + ";":                               "taken by the rule on line 1",
		`@approval("admin")` + permit + ";":                           "role:GROUP",
		`@approval("role: ")` + permit + ";":                          "role:GROUP",
		`@approval("")` + forbid + ";":                                "cannot be approved",
		`@apporval("")` + permit + ";":                                "did you mean @approval",
		`@requires_approval_from_an_administrator("")` + permit + ";": "did you mean @approval",
		`@approval_wait("1h")` + permit + ";":                         "needs @approval",
		`@approval("") @approval_wait("soon")` + permit + ";":         "@approval_wait:",
	} {
		_, err := Compile(new(rulesOf(first + text)))
		if got, _ := errors.AsType[policies.Problems](err); len(got) != 1 || !strings.HasPrefix(got.Error(), "dir/f.cedar:3:") || !strings.Contains(got.Error(), want) {
			t.Errorf("%q: got %v, want %q on line 3", text, err, want)
		}
	}
	if _, err := Compile(new(guardrailsOf(first + permit + ";"))); !strings.Contains(fmt.Sprint(err), ":3:1: a guardrail cannot permit") {
		t.Error(err)
	}
}

func TestDeepNestingAtTheSizeLimit(t *testing.T) {
	for _, pair := range [][2]string{{"(", ")"}, {"[", "]"}, {"{a:", "}"}, {"!(", ")"}, {"true&&", ""}, {"", ".a"}, {"context||(", ")"}} {
		n := (64<<10 - 100) / len(pair[0]+pair[1])
		p := rulesOf(forbid + " when {" + strings.Repeat(pair[0], n) + "true" + strings.Repeat(pair[1], n) + "};")
		r, err := Compile(&p)
		if err != nil {
			if !strings.Contains(err.Error(), "nested") {
				t.Errorf("%q: %.200s", pair, err)
			}
		} else if v := r.Decide(call("t", ""), Setting{}, monday()); v.Decision != "deny" || len(r.Outlines()) != 1 || len(r.Warnings) > 1 {
			t.Errorf("%q: %.200s", pair, v.Reason)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		`permit (principal, action == Action::"htpp", resource)`:      `action "htpp"`,
		`permit (principal is User, action, resource)`:                "type User",
		`permit (principal, action, resource in Server::"gitlab")`:    `no server is called "gitlab"`,
		permitExec + ` when { resource.method == "GET" }`:             "has resource.method",
		permit + ` when { context has huor }`:                         "has context.huor",
		forbid + ` when { resource.method == "PUT" }`:                 "exec and call requests have no resource.method",
		`@note("x")` + permit:                                         "@note has no effect",
		forbid + ` when { resource has path && resource.path == "/"}`: "",
		`permit (principal, action, resource in Server::"github")`:    "",
	} {
		r := compile(t, withGitHub(text+";"))
		if got := policies.Problems(r.Warnings); len(got) != min(len(want), 1) || want != "" && !strings.Contains(got.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, got, want)
		}
	}
}

// policy diff takes rules with one outline to be the same rule.
func FuzzOutlineDecidesAsTheRuleDoes(f *testing.F) {
	for _, seed := range []string{"true", "(true || false) && false", "1 - (2 - 3) == 2", `resource.name like "\**"`, "-(-1) == 1", "!(1 < 2)", `{"a b": 1}["a b"] == 1`,
		`(if true then false else true) || true`, `context has args.a`, `"a\n    b" == "a b"`, `resource is Tool in Server::"s"`, `decimal("1.0").lessThan(context.args.a)`, "[].isEmpty()", "("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, condition string) {
		r, err := Compile(new(rulesOf(permit + " when { " + condition + " };")))
		if err != nil {
			if problems, _ := errors.AsType[policies.Problems](err); len(problems) == 0 {
				t.Fatal(err)
			}
			return
		}
		outlines := r.Outlines()
		if slices.ContainsFunc(outlines, func(o Outline) bool { return o.Approval }) {
			return
		}
		var text string
		for _, o := range outlines {
			text += o.Text
		}
		a := call("t", `{"a":1.5}`)
		if got, want := compile(t, rulesOf(text)).Decide(a, Setting{}, monday()), r.Decide(a, Setting{}, monday()); got.Decision != want.Decision {
			t.Errorf("%s gives %s, want %s", text, got.Decision, want.Decision)
		}
	})
}
