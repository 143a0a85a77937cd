package policies

import (
	"strings"
	"testing"
)

const commented = `# The agent's policy.
version: 1

presets: [strict, git]   # the basics

filesystem_policy:
    read_only:
    # Models, which are large.
    - /opt/models
    - /opt/data  # fixtures

# Where it may go.
network_policies:
    forge:
        endpoints: [{host: git.example.com, port: 443}]
        binaries: [{path: /usr/bin/git}]

# The end.
`

func TestEditTouchesOnlyTheLinesThatItMust(t *testing.T) {
	for name, c := range map[string]struct {
		edit     Edit
		old, new string
	}{
		"an item of a list":      {Edit{Add: "filesystem_policy: {read_only: [/srv]}"}, "# fixtures\n", "# fixtures\n    - /srv\n"},
		"a key of a map":         {Edit{Add: "filesystem_policy:\n  read_write: [/srv]"}, "# fixtures\n", "# fixtures\n    read_write: [/srv]\n"},
		"a list on one line":     {Edit{Add: "presets: [node]"}, "git]   #", "git, node] #"},
		"a section":              {Edit{Add: "version: 1\non_violation: ask"}, "git}]\n", "git}]\non_violation: ask\n"},
		"what is there already":  {Edit{Add: "presets: [git]"}, "", ""},
		"an item removed":        {Edit{Remove: "filesystem_policy: {read_only: [/opt/data]}"}, "    - /opt/data  # fixtures\n", ""},
		"the last items removed": {Edit{Remove: "presets: [strict, git]"}, "presets: [strict, git]   # the basics\n", ""},
		"what is not there":      {Edit{Remove: "limits: {timeout: ~}"}, "", ""},
		"an entry with a used key": {
			Edit{Add: "network_policies:\n  forge:\n    endpoints: [{host: a.example.com, port: 443}]"},
			"git}]\n", "git}]\n    forge_2:\n      endpoints: [{host: a.example.com, port: 443}]\n",
		},
	} {
		want := strings.Replace(commented, c.old, c.new, 1)
		for _, ending := range []string{"\n", "\r\n"} {
			got, err := c.edit.Apply(Source{Name: "p.yaml", Text: []byte(strings.ReplaceAll(commented, "\n", ending))})
			if err != nil || string(got) != strings.ReplaceAll(want, "\n", ending) {
				t.Errorf("%s, with %q: %v\n%s", name, ending, err, got)
			}
		}
	}
}

func TestEditMeansTheSameInAnyLayout(t *testing.T) {
	for name, text := range map[string]string{
		"JSON":             `{"version": 1, "filesystem_policy": {"read_only": ["/usr"]}}`,
		"a BOM":            "\ufeffversion: 1\nfilesystem_policy:\n  read_only: [/usr]",
		"an alias":         "version: 1\nprotect:\n  read_only: &both [/usr]\nfilesystem_policy:\n  read_only: *both\n",
		"a shared list":    "version: 1\nfilesystem_policy:\n  read_only: &both\n    - /usr\nprotect:\n  read_only: *both\n",
		"a # in a text":    "version: 1\nfilesystem_policy:\n  read_only:\n    - /usr\nenvironment:\n  set:\n    A: |\n      one\n      # two\n",
		"a document mark":  "---\nversion: 1\nfilesystem_policy:\n  read_only:\n    - /usr\n...\n",
		"an empty section": "version: 1\nfilesystem_policy:\n",
	} {
		before, _ := Parse(name, []byte(text))
		edited, err := Edit{Add: "filesystem_policy:\n  read_only: [/srv]\non_violation: ask"}.Apply(Source{Name: name, Text: []byte(text)})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		after, err := Parse(name, edited)
		if err != nil {
			t.Fatalf("%s: %v\n%s", name, err, edited)
		}
		added := newPaths(before.Filesystem.ReadOnly, after.Filesystem.ReadOnly)
		if len(added) != 1 || added[0].Text != "/srv" || differingSections(before, after) != "filesystem_policy and on_violation" {
			t.Errorf("%s: changed %s:\n%s", name, differingSections(before, after), edited)
		}
	}
}

func TestEditRefusesWhatIsNotAPolicy(t *testing.T) {
	for _, text := range []string{"version: [", "- a\n- b\n", "a: &a [*a]"} {
		if edited, err := (Edit{Add: "watch: all"}).Apply(Source{Name: "p.yaml", Text: []byte(text)}); err == nil {
			t.Errorf("%q became %q", text, edited)
		}
	}
}

func TestAdditionTakesOnlyWhatARunningSandboxCan(t *testing.T) {
	base, err := Load("strict")
	if err != nil {
		t.Fatal(err)
	}
	const good = "version: 1\npresets: [strict]\nfilesystem_policy: {read_only: [/srv]}\nenvironment: {set: {A: b}}\n" +
		"network_policies: {a: {endpoints: [{host: a.example.com, port: 443}], binaries: [{path: /bin/a}]}}"
	a, err := base.Addition(Source{Name: "more.yaml", Text: []byte(good)})
	if err != nil || len(a.ReadOnly) != 1 || len(a.ReadWrite) != 0 || len(a.Network) != 1 || a.Variables["A"] != "b" {
		t.Fatalf("%+v, %v", a, err)
	}
	if wider, err := base.With(a); err != nil || len(wider.Network) != 1 || len(base.Network) != 0 || base.Environment.Set["A"] != "" {
		t.Errorf("With changed its receiver, or added nothing: %v", err)
	}
	for text, says := range map[string]string{
		"limits: {memory: 8GiB}":                "more.yaml:2:1: limits cannot be granted",
		"exec: {allow: [/bin/ls]}":              "exec cannot be granted",
		"filesystem_policy: {shared_tmp: true}": "changes filesystem_policy",
		"environment: {pass: [TOKEN]}":          "changes environment",
		"presets: [local]":                      "protect",
	} {
		_, err := base.Addition(Source{Name: "more.yaml", Text: []byte("version: 1\n" + text)})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", text, err, says)
		}
	}
}
