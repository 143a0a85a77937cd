package policies

import (
	"strings"
	"testing"
)

func withMiddleware(keys string) string {
	return "version: 1\nnetwork_middlewares: {m: {" + keys + "}}\n"
}

func TestSelectorsMatchByLabel(t *testing.T) {
	for _, c := range []struct{ include, selected, passed string }{
		{"**", "a a.b.test 10.0.0.1 ::1", ""},
		{"*.test", "a.test", "test a.b.test"},
		{"**.b.test", "a.b.test x.a.b.test", "b.test"},
		{"a.**.test", "a.b.test a.b.c.test", "a.test"},
		{"a.**", "a.test a.b.test", "a b.test"},
		{"*-api.test", "x-api.test", "api.test"},
		{"localhost", "localhost 127.0.0.1 ::1 host.openshell.internal", "127.0.0.2"},
	} {
		selects := Selector{Include: []string{c.include}}.Compile()
		for host := range strings.FieldsSeq(c.selected) {
			if !selects(host) {
				t.Errorf("%s misses %s", c.include, host)
			}
		}
		for host := range strings.FieldsSeq(c.passed) {
			if selects(host) {
				t.Errorf("%s selects %s", c.include, host)
			}
		}
	}
}

func TestMistakesInMiddlewares(t *testing.T) {
	const regex, all = "middleware: openshell/regex, ", `endpoints: {include: ["**"]}, `
	skipped := withHost("tls: skip") + "\nnetwork_middlewares: {m: {" + regex
	for text, want := range map[string]string{
		withMiddleware(all):   "which middleware",
		withMiddleware(regex): "needs endpoints",
		withMiddleware(regex + "endpoints: {exclude: [a.test]}"):       "at least one host",
		withMiddleware(regex + `endpoints: {include: ["*.{a,b}"]}`):    "no braces",
		withMiddleware(regex + `endpoints: {include: ["a.test:443"]}`): "not valid",
		withMiddleware(regex + all + "config: {mode: deny}"):           "cannot be",
		withMiddleware(regex + all + "config: {patterns: [a]}"):        "unknown key",
		withMiddleware(regex + all + "order: 1.5"):                     "whole number",
		withMiddleware(all + "middleware: openshell/secrets"):          `no built-in middleware "openshell/secrets"`,
		skipped + all + "}}": "traffic is not read",
	} {
		if got := problemsOf(t, text).Error(); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %q", text, got, want)
		}
	}
	must(Parse("p.yaml", []byte(skipped+`endpoints: {include: ["**"], exclude: [a.test]}}}`)))
	must(Parse("p.yaml", []byte(skipped+all+"on_error: fail_open}}")))
}

func TestMiddlewaresOfSeveralFilesAllApply(t *testing.T) {
	first := writeFile(t, "a.yaml", withMiddleware("middleware: guard, config: {terms: [hush]}, endpoints: {include: [a.test]}"))
	second := writeFile(t, "b.yaml", withMiddleware("middleware: openshell/regex, order: -1, endpoints: {include: [b.test]}"))
	p := must(Load(first, second))
	if len(p.Middlewares) != 2 || p.Middlewares[0].Key != "m_2" || !p.Middlewares[1].External() {
		t.Fatalf("got %+v", p.Middlewares)
	}
	checkRoundTrip(t, p)
	if !strings.Contains(string(must(p.YAML())), "hush") || strings.Contains(string(must(p.Redacted().YAML())), "hush") {
		t.Error("a config belongs in policy show, and not in records")
	}
}
