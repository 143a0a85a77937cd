package toolargs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/policies"
)

func tool(t testing.TB, words, args string) *policies.Tool {
	t.Helper()
	p, err := policies.Parse("p.yaml", fmt.Appendf(nil, "version: 1\ntools: {t: {argv: [x, %s], args: {%s}}}", words, args))
	if err != nil {
		t.Fatal(err)
	}
	return p.Tool("t")
}

const (
	text  = "a: {type: string}"
	texts = text + ", b: {type: string}"
	list  = "a: {type: array, items: {type: string}}"
)

func TestValuesFillTheCommand(t *testing.T) {
	for _, c := range []struct{ words, args, given, want, seen string }{
		{`"{a}", "{{a}}"`, text, `{"a":"$(id); {a} *"}`, "$(id); {a} *|{a}", ""},
		{`"{a}"`, text, `{"a":""}`, "", ""},
		{`"--", "{a}", "{b}"`, texts, `{"a":"--","b":"-f"}`, "--|--|-f", ""},
		{`"--k={a}"`, text, `{"a":"-f"}`, "--k=-f", ""},
		{`"{a}"`, "a: {type: string, enum: [-l]}", `{"a":"-l"}`, "-l", ""},
		{`"{a}"`, "a: {type: array, items: {type: string, enum: [-l, -a]}}", `{"a":["-l","-a"]}`, "-l|-a", ""},
		{`"{a}", z`, list, `{"a":[]}`, "z", ""},
		{`"../d/{a}"`, text, `{"a":"x..y"}`, "../d/x..y", ""},
		{`"{a}"`, "a: {type: integer}", `{"a": 1e3}`, "1000", `{"a":1000}`},
		{`"{a}"`, "a: {type: integer, minimum: 0}", `{"a":-0}`, "0", `{"a":0}`},
		{`"{a}"`, "a: {type: boolean}", `{"a" : true }`, "true", `{"a":true}`},
		{`"{a}"`, "a: {type: number, default: 0.50}", "", "0.5", `{"a":0.5}`},
	} {
		call, err := Fill(tool(t, c.words, c.args), []byte(c.given), Places{})
		if c.seen == "" {
			c.seen = c.given
		}
		if err != nil || strings.Join(call.Argv, "|") != "x|"+c.want || string(call.Args) != c.seen {
			t.Errorf("%s with %s: %q, %s, %v", c.words, c.given, call.Argv, call.Args, err)
		}
	}
}

func TestRefusalsGiveTheReason(t *testing.T) {
	for _, c := range []struct{ words, args, given, want string }{
		{`"{a}"`, text, `{}`, "a is missing"},
		{`"{a}"`, text, `{"a":"","b":1}`, `no argument "b"; it takes a`},
		{`"{a}"`, text, `{"a":"x","a":"y"}`, "arguments are not valid"},
		{`"{a}"`, text, `[]`, "arguments are not valid"},
		{`"{a}"`, text, `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}", "arguments are not valid"},
		{`"{a}"`, text, strings.Repeat(" ", maxBytes) + "{}", "4 MiB"},
		{`"{a}"`, text, `{"a":null}`, "type"},
		{`"{a}"`, text, `{"a":"\u0000"}`, "NUL"},
		{`"{a}"`, text, `{"a":"` + strings.Repeat("x", maxWordBytes+1) + `"}`, "120 KiB"},
		{`"{a}"`, "a: {type: string, maxLength: 0}", `{"a":"x"}`, "maxLength"},
		{`"{a}"`, "a: {type: string, pattern: ^x$}", `{"a":"x\n"}`, "pattern"},
		{`"{a}"`, "a: {type: integer}", `{"a":1.5}`, "type"},
		{`"{a}"`, "a: {type: integer, maximum: 0}", `{"a":1}`, "maximum"},
		{`"{a}"`, "a: {type: integer}", `{"a":9007199254740993}`, "exact"},
		{`"{a}"`, "a: {type: integer}", `{"a":-1}`, "option"},
		{`"{a}", "--"`, text, `{"a":"-f"}`, "option"},
		{`"{a}", "{b}"`, texts, `{"a":"--","b":"-f"}`, "a starts with -"},
		{`"{a}{b}"`, texts, `{"a":"","b":"-f"}`, "b starts with -"},
		{`"{a}{b}"`, text + ", b: {type: string, enum: [x]}", `{"a":"--exec=","b":"x"}`, "a starts with -"},
		{`"{a}{b}"`, "a: {type: string, enum: [-]}, b: {type: string}", `{"a":"-","b":"f"}`, "option"},
		{`-e, "{a}", "{b}"`, "a: {type: string, enum: [--]}, b: {type: string}", `{"a":"--","b":"-f"}`, "b starts with -"},
		{`"{a}"`, list, `{"a":["x","--","-f"]}`, "option"},
		{`"d/{a}"`, text, `{"a":"../x"}`, "leave"},
		{`"d/{a}{b}"`, texts, `{"a":".","b":"./x"}`, "leave"},
		{`"d/.{a}."`, text, `{"a":"./x"}`, "leave"},
		{`"--dir={a}/f"`, text, `{"a":".."}`, "leave"},
		{`"-I{a}{b}/f"`, texts, `{"a":".","b":"."}`, "leave"},
		{`"{a}:{b}/f"`, texts, `{"a":"x","b":".."}`, "leave"},
	} {
		if call, err := Fill(tool(t, c.words, c.args), []byte(c.given), Places{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %.80s: %.80q, %v; want %q", c.words, c.given, call.Argv, err, c.want)
		}
	}
}

// workdir has docs/, links that stay inside it and links that leave.
func workdir(t testing.TB) string {
	top := fsrules.Resolve(t.TempDir())
	work := top + "/work"
	err := errors.Join(os.MkdirAll(work+"/docs", 0o755), os.Mkdir(top+"/outside", 0o755), os.Symlink("docs", work+"/in"),
		os.Symlink("../outside", work+"/out"), os.Symlink("../gone", work+"/dangling"), os.Symlink("out", work+"/chain0"))
	for i := range 60 {
		err = errors.Join(err, os.Symlink(fmt.Sprint("chain", i), fmt.Sprint(work, "/chain", i+1)))
	}
	if err != nil {
		t.Fatal(err)
	}
	return work
}

func fillText(of *policies.Tool, value string, places Places) (Call, error) {
	args, _ := json.Marshal(map[string]string{"a": value})
	return Fill(of, args, places)
}

func TestPathsStayUnderTheirRoots(t *testing.T) {
	work := workdir(t)
	for _, c := range [][3]string{
		{".", "in/new", "/docs/new"}, {".", "-f", "/-f"}, {"docs", work + "/in", "/docs"}, {"docs", "out/../work/docs/x", "/docs/x"}, {"~/docs", "in/x", "/docs/x"},
		{".", ""}, {".", ".."}, {".", "../work2"}, {".", "out/x"}, {".", "dangling"}, {".", "missing/../out/x"}, {".", "chain60/x"},
		{"docs", "docs2"}, {"docs", "docs/.."}, {"out", "out/x"},
	} {
		call, err := fillText(tool(t, `"{a}"`, fmt.Sprintf("a: {type: string, format: path, roots: [%q]}", c[0])), c[1], Places{Workdir: work, Home: work})
		if (err != nil) != (c[2] == "") || err == nil && (call.Argv[1] != work+c[2] || !strings.Contains(string(call.Args), work+c[2])) {
			t.Errorf("%q under %s: %q, %v", c[1], c[0], call.Argv, err)
		}
	}
}

func TestDefaultMustFitItsSchema(t *testing.T) {
	for value, valid := range map[string]bool{"1": true, "3": false, "x": false, "null": false} {
		if err := CheckDefaults(tool(t, `"{a}"`, "a: {type: integer, maximum: 2, default: "+value+"}")); (err == nil) != valid {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestSchemaRequiresWhatHasNoDefault(t *testing.T) {
	const want = `{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"integer","default":0}},"required":["a"],"additionalProperties":false}`
	if got := Schema(tool(t, `"{a}{b}"`, text+", b: {type: integer, default: 0}")); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func FuzzValueIsNoOptionAndStaysInside(f *testing.F) {
	for _, seed := range []string{"x", "", "-", "--", "-f", "..", "a/../..", "in/x", "out", "missing/../out", "chain60", "/", "\x00"} {
		f.Add(seed)
	}
	places := Places{Workdir: workdir(f)}
	plain, joined, path := tool(f, `"{a}"`, text), tool(f, `"d/{a}"`, text), tool(f, `"{a}"`, "a: {type: string, format: path}")
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.ToValidUTF8(value, "")
		if call, err := fillText(plain, value, places); err == nil && (!slices.Equal(call.Argv, []string{"x", value}) || strings.HasPrefix(value, "-")) {
			t.Errorf("as a word: %q", call.Argv)
		}
		if call, err := fillText(joined, value, places); err == nil && !strings.HasPrefix(filepath.Clean(call.Argv[1])+"/", "d/") {
			t.Errorf("in a directory: %q", call.Argv)
		}
		if call, err := fillText(path, value, places); err == nil {
			real, err := filepath.EvalSymlinks(call.Argv[1])
			if !strings.HasPrefix(call.Argv[1]+"/", places.Workdir+"/") || err == nil && real != call.Argv[1] {
				t.Errorf("as a path: %q, which is %q", call.Argv, real)
			}
		}
	})
}
