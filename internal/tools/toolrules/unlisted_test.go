package toolrules

import (
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

func TestWhichForbidsCouldMatchAConnection(t *testing.T) {
	const request = `forbid (principal, action == Action::"http", resource) `
	for text, want := range map[string]bool{
		request + `;`: true,
		request + `when { resource.path like "*/merge" };`:                                          true,
		request + `when { resource.path like "*/merge" && resource.host == "a.test" };`:             true,
		request + `when { resource.path like "*/merge" && resource.host == "b.test" };`:             false,
		request + `when { resource.path like "*/merge" || resource.host == "b.test" };`:             true,
		request + `when { resource.method == "PUT" } unless { [22, 443].contains(resource.port) };`: false,
		request + `unless { resource.method == "GET" && resource.port == 443 };`:                    true,
		request + `when { context.hour > 17 };`:                                                     true,
		request + `when { context.user == "other" };`:                                               false,
		request + `when { {r: resource}.r.path == "/a" };`:                                          true,
		request + `when { resource.binary == "/bin/rm" };`:                                          true,
		request + `when { resource has binary && resource.binary == "/bin/rm" };`:                   false,
		request + `when { resource in [Request::"a.test:443/a"] };`:                                 true,
		`forbid (principal, action, resource == Request::"a.test:443/a");`:                          true,
		`forbid (principal, action, resource == Request::"b.test:443/a");`:                          false,
		`forbid (principal, action, resource in Server::"github");`:                                 false,
		`forbid (principal, action, resource is Tool) when { resource.name == "a" };`:               false,
		`forbid (principal, action, resource == Tool::"a");`:                                        false,
		`forbid (principal == Agent::"other", action, resource);`:                                   false,
		`forbid (principal, action == Action::"exec", resource);`:                                   false,
	} {
		rules, err := Compile(&policies.ToolPolicy{Guardrails: []policies.RuleFile{{Name: "g.cedar", Text: text}}})
		if err != nil {
			t.Fatal(err)
		}
		forbids := rules.OnlyRequestForbids()
		if got := forbids != nil && forbids.CouldMatch("a.test", 443, Setting{Agent: "agent", User: "me"}) != nil; got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
