package policydiff

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func tool(keys string) string { return "tools: {t: {argv: [/x/t], " + keys + "}}\n" }

func ruled(text string) string {
	return fmt.Sprintf("tool_policy: {rules: {name: r, text: %q}}\n", text)
}

const (
	permitGet  = `permit (principal, action == Action::"http", resource) when { resource.method == "GET" };`
	permitCall = `permit (principal, action == Action::"call", resource);`
	permitExec = `permit (principal, action == Action::"exec", resource);`
	forbidAll  = `forbid (principal, action, resource);`
	github     = `{name: gh, url: "https://x.test"}`
)

func toolWidenings() []widening {
	arg := func(schema string) string {
		return `tools: {t: {argv: [/x/t, "{a}"], args: {a: {type: ` + schema + "}}}}"
	}
	const list = "array, items: {type: string}"
	return []widening{
		{"Policy.Tools Tool.Name", "", tool(""), `call t as ["/x/t"]`},
		{"Tool.Capabilities", tool("capabilities: [network_read]"), tool("capabilities: [network_write]"), "with network_write"},
		{"Tool.Rate", tool("rate: 5/m"), tool(""), "at any rate"},
		{"Tool.Args Argument.Type", arg("integer"), arg("number"), "a beyond its type"},
		{"Argument.Default", arg("string"), arg("string, default: x"), "default"},
		{"Argument.Const", arg("string, const: x"), arg("string"), "const"},
		{"Argument.Enum", arg("string, enum: [x]"), arg("string, enum: [y, x]"), "enum"},
		{"Argument.Enum", arg("string, enum: [x]"), arg("string"), "enum"},
		{"Argument.Minimum", arg("number, minimum: 0"), arg("number, minimum: -0.5"), "minimum"},
		{"Argument.Maximum", arg("number, maximum: 9"), arg("number, maximum: 10"), "maximum"},
		{"Argument.ExclusiveMinimum", arg("number, exclusiveMinimum: 0"), arg("number"), "exclusiveMinimum"},
		{"Argument.ExclusiveMaximum", arg("number, exclusiveMaximum: 9"), arg("number, exclusiveMaximum: 1e1"), "exclusiveMaximum"},
		{"Argument.MultipleOf", arg("number, multipleOf: 2"), arg("number"), "multipleOf"},
		{"Argument.MinLength", arg("string, minLength: 2"), arg("string, minLength: 1"), "minLength"},
		{"Argument.MaxLength", arg("string, maxLength: 1"), arg("string, maxLength: 2"), "maxLength"},
		{"Argument.Pattern", arg("string, pattern: x"), arg("string"), "pattern"},
		{"Argument.Format", arg("string, format: path"), arg("string"), "format"},
		{"Argument.Roots", arg(`string, format: path, roots: ["${workdir}/a"]`), arg("string, format: path"), "roots"},
		{"Argument.Items", arg("array, items: {type: integer}"), arg("array, items: {type: number}"), "items' type"},
		{"Argument.MinItems", arg(list + ", minItems: 1"), arg(list), "minItems"},
		{"Argument.MaxItems", arg(list + ", maxItems: 1"), arg(list + ", maxItems: 2"), "maxItems"},
		{"Argument.UniqueItems", arg(list + ", uniqueItems: true"), arg(list), "uniqueItems"},
		{"Policy.ToolPolicy ToolPolicy.Rules", ruled(""), "", "call actions without a permit"},
		{"ToolPolicy.Rules", ruled(permitGet), "", "http actions without a permit"},
		{"ToolPolicy.Rules", ruled(permitExec), ruled(""), "exec actions without a permit"},
		{"RuleFile.Text", ruled(permitCall), ruled(permitCall + permitGet), "what policy1 permits: " + permitGet},
		{"RuleFile.Text", ruled(permitCall + `@id("no")` + forbidAll), ruled(permitCall), "what no forbids"},
		{"RuleFile.Text", ruled(`@approval("")` + permitGet), ruled(permitGet), "without the approval"},
		{"RuleFile.Text", ruled(""), ruled(`@approval("")` + permitGet), "permits"},
		{"RuleFile.Text", ruled(`@approval("") @approval_wait("1m")` + permitGet), ruled(`@approval("") @approval_wait("1h")` + permitGet), "without the approval"},
		{"ToolPolicy.Guardrails", "tool_policy: {guardrails: {name: g, text: '" + forbidAll + "'}}", "", "g#policy0 forbids"},
		{"ToolPolicy.Servers Server.URL Server.Endpoint", "tool_policy: {servers: [" + github + "]}", "", "https://x.test without the rules"},
		{"ToolPolicy.DeniedCapabilities", "tool_policy: {denied_capabilities: [network_read]}", "tool_policy: {denied_capabilities: [network_write]}", "need network_read"},
		{"Policy.Approvals Approvals.Mode", "approvals: {mode: ask_all}", "approvals: {mode: ask_writes}", "ask less"},
		{"Approvals.Wait", "", "approvals: {wait: 1h}", "1h0m0s"},
		{"Approvals.Classifier", "approvals: {classifier: [/x/c]}", "", "classifier /x/c"},
	}
}

// In these, neither policy is provably within the other.
func toolChanges() []widening {
	servers := func(list string) string { return "tool_policy: {servers: [" + list + "]}" }
	const shell, denied = "capabilities: [shell]", "tool_policy: {denied_capabilities: [shell]}"
	byCapability := ruled(`forbid (principal, action, resource) when { resource.capabilities.contains("shell") };`)
	return []widening{
		{"Tool.Argv", tool(""), "tools: {t: {argv: [/x/u]}}", "in place of"},
		{"ToolPolicy.Agent", "tool_policy: {agent: a}", "tool_policy: {agent: b}", "agent b in place of a"},
		{"Server.Name", servers(github), servers(strings.Replace(github, "gh", "other", 1)), "server gh"},
		{"Server.Kind", servers(github), servers(strings.Replace(github, "gh", "gh, kind: mcp", 1)), "http server gh"},
		{"", servers(github), servers(github + `, {name: part, url: "https://x.test/a"}`), "under the rules for the http server part"},
		{"", ruled(`@approval("role:a")` + permitGet), ruled(`@approval("role:b")` + permitGet), "without the approval"},
		{"", ruled(permitCall + `@approval("")` + permitCall[:len(permitCall)-1] + ` when { resource.name == "t" };`), ruled(permitCall), "without the approval"},
		{"", "approvals: {mode: ask_all}\n" + ruled(permitGet), "approvals: {mode: ask_all}\n" + ruled(`@approval("role:b")`+permitGet), "permits"},
		{"", ruled(permitGet), ruled(strings.Replace(permitGet, "GET", "GET ", 1)), "permits"},
		{"", "approvals: {classifier: [/x/c]}", "approvals: {classifier: [/x/c, -q]}", "without the classifier"},
		{"", tool(shell) + denied, tool("") + denied, "without the checks on shell"},
		{"", tool(shell) + byCapability, tool("") + byCapability, "without the checks on shell"},
		{"", tool("capabilities: [network_write]") + "approvals: {mode: ask_writes}", tool("") + "approvals: {mode: ask_writes}", "without the checks"},
		{"", `tools: {t: {argv: [/x/t, "{a}"], args: {a: {type: string}}}}`, `tools: {t: {argv: [/x/t, "{a}"], args: {a: {type: string, enum: [-f]}}}}`, "options"},
	}
}

func TestUnprovableToolChangesAreWiderBothWays(t *testing.T) {
	for _, w := range toolChanges() {
		before, after := parse(t, "p", w.narrow), parse(t, "p", w.wide)
		if forth, back := compare(before, after, "/w"), compare(after, before, "/w"); !strings.Contains(fmt.Sprint(forth.Wider), w.says) || !back.Widens {
			t.Errorf("%s: want %q\nforth: %v\nback: %v", w.wide, w.says, forth, back)
		}
	}
}

func TestRewritingAToolPolicyIsNoChange(t *testing.T) {
	for _, pair := range [][2]string{
		{ruled(permitGet + permitCall), ruled("// Why.\r\n@id(\"a\") @reason(\"b\")" + permitCall + "\n" + strings.ReplaceAll(permitGet, " ", "\n  "))},
		{ruled(forbidAll), "tool_policy: {rules: [], guardrails: {text: '" + forbidAll + "'}}"},
		{tool("capabilities: [network_write]"), tool("description: d, capabilities: [network_read, network_write]")},
		{"approvals: {mode: rules, wait: 300}", ""},
		{"tool_policy: {servers: [" + github + "]}", `tool_policy: {servers: [{name: gh, url: "https://X.test:443/"}]}`},
	} {
		if r := compare(parse(t, "old", pair[0]), parse(t, "new", pair[1]), "/w"); len(r.Wider)+len(r.Narrower) > 0 {
			t.Errorf("%s\n%s\n%v", pair[0], pair[1], r)
		}
	}
}

func TestFileNameCountsOnlyWhereARuleReadsIt(t *testing.T) {
	t.Chdir(t.TempDir())
	diff := func(rules string) (Result, error) {
		for _, name := range []string{"a.yaml", "b.yaml"} {
			if err := os.WriteFile(name, []byte("version: 1\n"+ruled(rules)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return Compare("a.yaml", "b.yaml", "")
	}
	for rules, want := range map[string]bool{
		permitGet: false,
		`forbid (principal == Agent::"a", action, resource);`:                  true,
		`forbid (principal, action, resource) when { principal.name == "a" };`: true,
	} {
		if r, err := diff(rules); err != nil || r.Widens != want {
			t.Errorf("%s: %v, %v", rules, r, err)
		}
	}
	if _, err := diff("permit ("); err == nil {
		t.Error("invalid Cedar was compared")
	}
}
