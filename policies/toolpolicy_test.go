package policies

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

const everyToolKey = `version: 1
tools:
  find.it:
    description: Finds
    argv: [/usr/bin/x, "--n={n}", "{on}", "--", "{word}", "{files}", "{{n}}", 010]
    args:
      n: {type: number, title: N, default: 1.50, minimum: -1, maximum: 1e3, exclusiveMinimum: -2, exclusiveMaximum: 2000, multipleOf: 0.5}
      on: {type: boolean, const: True}
      word: {type: string, description: W, enum: ["", "1", "null", a], minLength: 0, maxLength: 9, pattern: "^[a-z]*$"}
      files: {type: array, default: [], minItems: 0, maxItems: 2, uniqueItems: true, items: {type: string, format: path, roots: [docs, /srv]}}
    capabilities: [filesystem_read, shell]
tool_policy:
  agent: bot
  rules: {name: r, text: " // a\r\n\tb\n"}
  guardrails: [{name: g, text: ""}]
  servers: [{name: gh, url: "https://X.test:8443/api/"}, {name: local, kind: mcp}]
  denied_capabilities: [network_write]
approvals: {mode: ask_writes, wait: 90, classifier: [/bin/c, "-q"]}
`

func TestToolKeysAreReadAndWrittenBack(t *testing.T) {
	p := mustParse(t, everyToolKey)
	tool, server := p.Tool("find.it"), p.ToolPolicy.Servers[0]
	equal(t, "a number in argv", tool.Argv[7], "010")
	equal(t, "enum", tool.Args["word"].Enum, []Literal{`""`, `"1"`, `"null"`, `"a"`})
	equal(t, "const", tool.Args["on"].Const, "true")
	equal(t, "server", fmt.Sprintln(server.Kind, server.Endpoint.Host, server.Endpoint.Ports, server.Endpoint.Path), "http x.test [8443] /api\n")
	equal(t, "approvals", p.Approvals, Approvals{Mode: AskWrites, Wait: 90 * time.Second, Classifier: []string{"/bin/c", "-q"}})
	checkToolsReadBack(t, p)
}

func checkToolsReadBack(t *testing.T, p *Policy) {
	t.Helper()
	want := must(json.Marshal(p))
	for _, text := range [][]byte{must(p.YAML()), must(p.MarshalJSON())} {
		equal(t, "read back", string(must(json.Marshal(mustParse(t, string(text))))), string(want))
	}
}

func FuzzToolTextReadsBack(f *testing.F) {
	for _, seed := range []string{"null", "<<", "1e3", "a: b", "\n a\n", "\ta\nb", " \n", "\u2028", "\x7f", "\u0085", "\ufeff", "😀", "${x}", "\x1b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, form := range []string{"tools: {t: {argv: [x, @]}}", "tools: {t: {argv: [x], description: @}}",
			`tools: {t: {argv: [x, "{a}"], args: {a: {type: string, default: @, enum: [@]}}}}`,
			`tools: {t: {argv: [x, "{a}"], args: {a: {type: string, pattern: @, description: @}}}}`,
			"tool_policy: {rules: {name: r, text: @}}", "tool_policy: {agent: @}", "approvals: {classifier: [/x, @]}"} {
			if p, err := Parse("p.yaml", []byte("version: 1\n"+strings.ReplaceAll(form, "@", fmt.Sprintf("%+q", text)))); err == nil {
				checkToolsReadBack(t, p)
			}
		}
	})
}

// In each text, ^ marks where the error is.
func TestToolErrorsGiveTheColumn(t *testing.T) {
	arg := func(schema string) string { return `tools: {t: {argv: [x, "{a}"], args: {a: ` + schema + "}}}" }
	words := func(list string) string { return "tools: {t: {argv: [" + list + "], args: {a: {type: string}}}}" }
	for text, want := range map[string]string{
		"tools: {^-t: {argv: [x]}}":                         "cannot name a tool",
		"tools: {t: {argv: [x], capabilities: [^shel]}}":    `did you mean "shell"?`,
		"tools: {t: {argv: [x, ^{a}]}}":                     "put quotes",
		words(`x, "{a}", ^"{b}"`):                           "not among args",
		words(`^"{a}"`):                                     "choose the program",
		words(`sh, -c, ^"cat {a}"`):                         "read by a shell",
		words(`x, ^"--{a}"`):                                "choose an option",
		arg("^{}"):                                          "needs a type",
		arg("{type: string, ^minimum: 1}"):                  `unknown key "minimum"`,
		arg("{type: string, enum: ^[]}"):                    "enum is empty",
		arg(`{type: string, pattern: ^"("}`):                "pattern is not valid",
		arg("{type: string, roots: ^[a]}"):                  "needs format: path",
		arg("{type: integer, maximum: ^0x10}"):              "decimal",
		arg("{type: integer, maximum: ^'1'}"):               "a number",
		arg("{type: integer, multipleOf: ^0}"):              "above 0",
		arg("{type: array, items: {type: ^array}}"):         `cannot be "array"`,
		"tool_policy: {rules: ^/}":                          "not a regular file",
		"tool_policy: {servers: [^{name: a}]}":              "needs a name and a url",
		"tool_policy: {servers: [{name: a, url: ^x.test}]}": "url must be",
		"approvals: {classifier: ^[check]}":                 "absolute path",
		"approvals: {wait: ^soon}":                          "soon",
	} {
		at := fmt.Sprintf("p.yaml:2:%d: ", strings.Index(text, "^")+1)
		if _, err := Parse("p.yaml", []byte("version: 1\n"+strings.Replace(text, "^", "", 1))); !strings.HasPrefix(fmt.Sprint(err), at) ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want %s%s", text, err, at, want)
		}
	}
}

func TestSchemaKnowsEachTypesKeywords(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(Schema()), &schema); err != nil {
		t.Fatal(err)
	}
	resolved := must(schema.Resolve(nil))
	good := string(must(json.Marshal(mustParse(t, everyToolKey))))
	for _, edit := range [][2]string{{}, {`"minLength"`, `"minimum"`}, {`"boolean"`, `"object"`}, {`"path"`, `"uri"`}, {`"multipleOf":0.5`, `"multipleOf":0`}} {
		text := strings.Replace(good, edit[0], edit[1], 1)
		var holder jsonschema.Schema // for its list of untyped values
		if err := json.Unmarshal([]byte("["+text+"]"), &holder.Examples); err != nil {
			t.Fatal(err)
		}
		_, byReader := Parse("p.yaml", []byte(text))
		if bySchema, valid := resolved.Validate(holder.Examples[0]), text == good; (bySchema == nil) != valid || (byReader == nil) != valid {
			t.Errorf("%q: the schema says %v, and the reader %v", edit, bySchema, byReader)
		}
	}
}

func TestRuleFilesAreDecodedBesideThePolicy(t *testing.T) {
	for data, want := range map[string]string{"": "", "\ufeffa\r\nb": "a\r\nb", "\xff\xfea\x00\r\x00\n\x00": "a\r\n"} {
		rules := writeFile(t, "r.cedar", data)
		p := must(Parse(filepath.Join(filepath.Dir(rules), "p.yaml"), []byte("version: 1\ntool_policy: {rules: r.cedar}")))
		equal(t, "rules", p.ToolPolicy.Rules, []RuleFile{{rules, want}})
		equal(t, "files", p.Files, []string{rules})
	}
	equal(t, "an empty list still needs permits", len(mustParse(t, "version: 1\ntool_policy: {rules: []}").ToolPolicy.Rules), 1)
}

func TestRuleFilesAreBounded(t *testing.T) {
	for _, c := range []struct {
		key          string
		count, bytes int
		fits         bool
	}{
		{"rules", 1, 64 << 10, true}, {"rules", 1, 64<<10 + 1, false}, {"rules", 2, 32<<10 + 1, false},
		{"guardrails", 64, 16 << 10, true}, {"guardrails", 1, 16<<10 + 1, false}, {"guardrails", 65, 1, false},
	} {
		dir, names := t.TempDir(), []string{}
		for i := range c.count {
			names = append(names, fmt.Sprint(dir, "/", i, ".cedar"))
			if err := os.WriteFile(names[i], []byte(strings.Repeat(" ", c.bytes)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := loadTexts(t, "tool_policy: {"+c.key+": ["+strings.Join(names, ",")+"]}"); (err == nil) != c.fits {
			t.Errorf("%+v: %v", c, err)
		}
		if _, err := must(Load()).WithGuardrails(dir, false); c.key == "guardrails" && (err == nil) != c.fits {
			t.Errorf("%+v in a directory: %v", c, err)
		}
	}
}

func TestToolKeysMerge(t *testing.T) {
	p := must(loadTexts(t, "tools: {a: {argv: [x]}}\napprovals: {mode: ask_all, wait: 1h}\ntool_policy: {rules: {text: a}}",
		"tools: {b: {argv: [x]}}\napprovals: {mode: rules, wait: 1m}\ntool_policy: {rules: {text: b}}"))
	equal(t, "approvals", p.Approvals, Approvals{Mode: AskAll, Wait: time.Minute})
	equal(t, "tools and rules", [2]int{len(p.Tools), len(p.ToolPolicy.Rules)}, [2]int{2, 2})
	for _, form := range []string{"tools: {t: {argv: [@]}}", "tool_policy: {agent: @}", "approvals: {classifier: [/@]}", "tool_policy: {servers: [{name: s, url: 'http://@.test'}]}"} {
		if _, err := loadTexts(t, strings.Replace(form, "@", "a", 1), strings.Replace(form, "@", "b", 1)); err == nil {
			t.Errorf("two of %s were merged", form)
		}
	}
}
