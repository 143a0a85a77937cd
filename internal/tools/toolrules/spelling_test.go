package toolrules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func withGitHub(text string) policies.ToolPolicy {
	return policies.ToolPolicy{Rules: files(text), Servers: []policies.Server{{Name: "github"}}}
}

func TestRestrictionsThatCannotMatchAreErrors(t *testing.T) {
	for test, hint := range map[string]string{
		`resource.method == "delete"`:                 `write "DELETE"`,
		`["GET", "put"].contains(resource.method)`:    `write "PUT"`,
		`"DELTE" == resource.method`:                  `write "DELETE"`,
		`resource.method == "PUT|POST"`:               "name one method",
		`resource.host == "API.x.test"`:               `write "api.x.test"`,
		`resource.host == "https://x.test/"`:          `write "x.test"`,
		`resource.host == "x.test:443"`:               `write "x.test"`,
		`resource.host like "*.X.test"`:               `write "*.x.test"`,
		`resource.host == "*.x.test"`:                 `resource.host like "*.x.test"`,
		`resource.port == "443"`:                      "without quotes",
		`resource.path == "/repos/{owner}"`:           `like "/repos/*"`,
		`resource.path like "/repos/:owner/*"`:        `like "/repos/*/*"`,
		`resource.path == "/admin/"`:                  `like "/admin/*"`,
		`resource.path like "/admin/"`:                `like "/admin/*"`,
		`resource.path == "/admin/*"`:                 `like "/admin/*"`,
		`resource.path like "admin/*"`:                "starts with /",
		`resource.path like "*/my files/*"`:           `"*/my%20files/*"`,
		`resource.path == "/a?force=1"`:               "resource.query",
		`resource.query like "?force*"`:               `write "force*"`,
		`resource == Program::"rm"`:                   "absolute path",
		`resource in [Program::"/usr/bin/*"]`:         "resource.binary like",
		`resource.binary == "~/bin/x"`:                "absolute path",
		`resource.name == "/usr/bin/rm"`:              `write "rm"`,
		`resource == Server::"github"`:                `resource in Server::"github"`,
		`resource in Server::"githb"`:                 `write "github"`,
		`resource.server == "GitHub"`:                 `write "github"`,
		`resource.capabilities.contains("net_write")`: "network_write",
		`context.weekday == "sunday"`:                 `"Sunday"`,
		`action == "exec"`:                            `Action::"exec"`,
		`action == Action::"Exec"`:                    "exec, call and http",
		`resource is Command`:                         "the types are",
		`context has arguments`:                       "there are: args",
	} {
		for _, form := range []string{forbid + " when { %s };", permit + " unless { %s };", permit + " when { true && !(%s) };", `@approval("")` + permit + " when { %s };"} {
			_, err := Compile(new(withGitHub(fmt.Sprintf(form, test))))
			if got := fmt.Sprint(err); !strings.HasPrefix(got, "dir/f.cedar:1:") || !strings.Contains(got, hint) {
				t.Errorf(form+": got %s, want %s", test, got, hint)
			}
		}
		// A permit that cannot match fails closed.
		p := withGitHub(permit + " when { " + test + " };")
		if got := policies.Problems(compile(t, p).Warnings).Error(); !strings.Contains(got, hint) {
			t.Errorf("a permit with %s: got the warnings %q, want %s", test, got, hint)
		}
	}
	for _, scope := range []string{`action == Action::"exec", resource == Tool::"rm"`, `action, resource == Server::"github"`, `action == Action::"htpp", resource`} {
		if _, err := Compile(new(withGitHub("forbid (principal, " + scope + ");"))); err == nil {
			t.Errorf("%s compiled", scope)
		}
	}
}

func TestRestrictionsThatCanMatchCompile(t *testing.T) {
	for _, test := range []string{
		`resource.method == "PROPFIND"`, `resource.method like "P*"`, `resource.host == "::1"`, `resource.host like "*.x.test"`, `resource.port == 443`,
		`resource.path == "/"`, `resource.path like "*"`, `resource.path like "*..*"`, `resource.path like "*/merge*"`, `resource.path like "/v1/*:cancel"`,
		`["/admin", "/admin/"].contains(resource.path)`, `resource.path like "*%2F*"`, `resource.binary like "*/rm"`, `resource.argv.contains("*")`,
		`resource in Server::"files"`, `resource.server == ""`, `context.args.method == "get"`, `resource.name == "a/b"`,
	} {
		compile(t, withGitHub(forbid+" when { "+test+" };"))
	}
}

func TestProgramsMatchByAnyNameThatLeadsToThem(t *testing.T) {
	const forbidExec = `forbid (principal, action == Action::"exec", resource`
	resolve := func(path string) string {
		if strings.HasPrefix(path, "/bin/") {
			path = "/usr" + path
		}
		return strings.Replace(path, "python3", "python3.11", 1)
	}
	python := Action{Kind: Exec, Binary: "/usr/bin/python3.11", Argv: []string{".venv/bin/python3"}}
	poser := Action{Kind: Exec, Binary: "/usr/bin/ls", Argv: []string{"rm"}}
	for text, c := range map[string]struct{ denied, allowed Action }{
		forbidExec + ` == Program::"/bin/rm")`:                            {program("rm"), program("ls")},
		forbidExec + ` == Program::"/usr/bin/python3")`:                   {python, program("ls")},
		forbidExec + `) when { resource in [Program::"/bin/rm"] }`:        {program("rm"), program("ls")},
		forbidExec + `) when { ["/bin/rm"].contains(resource.binary) }`:   {program("rm"), program("ls")},
		forbidExec + `) when { resource.binary like "/bin/r*" }`:          {program("rm"), program("ls")},
		forbidExec + `) when { resource.binary != "/bin/ls" }`:            {program("rm"), program("ls")},
		forbidExec + `) when { resource.name == "python3" }`:              {python, program("ls")},
		forbidExec + `) unless { resource.name == "rm" }`:                 {poser, program("rm")},
		permitExec + ` when { resource == Program::"/bin/rm" }`:           {poser, program("rm")},
		permitExec + ` when { resource.name == "rm" }`:                    {poser, program("rm")},
		permitExec + ` unless { ["python3"].contains(resource["name"]) }`: {python, program("ls")},
	} {
		r := compile(t, rulesOf(text+";"))
		r.FollowLinks(resolve)
		denied := r.Decide(c.denied, Setting{}, monday())
		allowed := r.Decide(c.allowed, Setting{}, monday())
		if denied.Decision != records.Deny || allowed.Decision != records.Allow {
			t.Errorf("%s: got %+v and %+v", text, denied, allowed)
		}
	}
}

func TestAHostsFinalDotEscapesNoRule(t *testing.T) {
	r := compile(t, guardrailsOf(forbid+` when { resource.host == "x.test" };`))
	for host, want := range map[string]records.Decision{"x.test.": records.Deny, "y.test.": records.Allow} {
		if v := r.Decide(Action{Kind: HTTP, Host: host}, Setting{}, monday()); v.Decision != want {
			t.Errorf("%s: got %+v", host, v)
		}
	}
}

func TestARestrictionOnAPathHoldsForEachSpelling(t *testing.T) {
	for text, c := range map[string]struct{ denied, allowed string }{
		permit + ";" + forbid + ` when { resource.path == "/admin" }`:          {"/admin /admin/ /Admin/", "/admins /admin/a"},
		permit + ";" + forbid + ` when { resource.path like "/Acme/*/merge" }`: {"/acme/1/merge /ACME/1/MERGE/", "/acme/1/merged"},
		permit + ` unless { resource.path like "/admin/*" }`:                   {"/admin/ /ADMIN/a", "/other"},
		permit + ` when { resource.path == "/open" }`:                          {"/Open /open/", "/open"},
	} {
		r := compile(t, rulesOf(text+";"))
		for want, paths := range map[records.Decision]string{records.Deny: c.denied, records.Allow: c.allowed} {
			for path := range strings.FieldsSeq(paths) {
				if v := r.Decide(request("GET", path), Setting{}, monday()); v.Decision != want {
					t.Errorf("%s on %s: got %+v", text, path, v)
				}
			}
		}
	}
}

func TestAPolicysOwnForbidOnRequestsNeedsItsServer(t *testing.T) {
	const text = `forbid (principal, action == Action::"http", resource in Server::"code");`
	if _, err := Compile(new(withGitHub(text))); !strings.Contains(fmt.Sprint(err), `no server is called "code"`) {
		t.Errorf("got %v", err)
	}
	// A guardrail also serves policies that have no such server.
	if r := compile(t, guardrailsOf(text)); len(r.Warnings) != 1 {
		t.Errorf("got %v", r.Warnings)
	}
}

func TestARestrictionOnAMistypedToolIsAnError(t *testing.T) {
	for text, refused := range map[string]bool{
		`forbid (principal, action, resource == Tool::"shread")`:                                 true,
		forbid + ` when { resource.name == "Shred" }`:                                            true,
		`forbid (principal, action, resource == Tool::"shred")`:                                  false,
		`forbid (principal, action, resource == Tool::"move_file")`:                              false,
		`forbid (principal, action, resource in Server::"s") when { resource.name == "shreds" }`: false,
	} {
		err := compile(t, rulesOf(text+";")).CheckTools([]policies.Tool{{Name: "shred"}})
		if strings.Contains(fmt.Sprint(err), `write "shred"`) != refused {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
