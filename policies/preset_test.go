package policies

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// everyPreset returns a reference to each preset that loads on any host.
func everyPreset(t *testing.T) (references []string) {
	for _, name := range [...]string{"HF_ENDPOINT", "GOSUMDB"} {
		t.Setenv(name, "")
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "PIP_") || strings.HasPrefix(name, "UV_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("GOENV", "off")
	t.Setenv("CARGO_HOME", t.TempDir())
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("UV_NO_CONFIG", "1")
	for _, preset := range must(Presets()) {
		reference := preset.Name
		for _, p := range preset.Parameters {
			if p.Required {
				reference += ":" + p.Name + "=" + map[string]string{"url": "https://a.test", "host": "a.test"}[p.Type]
			}
		}
		references = append(references, reference)
	}
	return references
}

func TestEveryPresetIsDescribedAndLoadsWithoutWarnings(t *testing.T) {
	docs := string(must(os.ReadFile("../docs/presets.md")))
	for i, reference := range everyPreset(t) {
		p := must(Presets())[i]
		if p.Kind == "" || p.Description == "" || !strings.HasPrefix(p.Text, "# ") || !strings.Contains(docs, "| `"+p.Name+"` |") {
			t.Errorf("%s lacks a kind, description, comment or row in the docs", reference)
		}
		if warnings, err := validate(reference); err != nil || len(warnings) > 0 {
			t.Errorf("%s: %v %v", reference, warnings, err)
		}
	}
}

func TestParametersGiveExactlyTheseEndpoints(t *testing.T) {
	everyPreset(t)
	for reference, want := range map[string]string{
		"pypi":                                "pypi.org[443] files.pythonhosted.org[443]",
		"pypi:index=http://me:hunter2@a.test": "a.test[80]",
		"huggingface":                         "huggingface.co[443] **.hf.co[443]",
		"huggingface:endpoint=https://a.test": "a.test[443]",
		"host:host=null,port=1,port=2":        "null[1] null[2]",
		"host:host=::1":                       "::1[443]",
		"apt:mirror=http://a.test/x,mirror=http://a.test/y,mirror=https://b.test:8": "a.test[80] b.test[8]",
	} {
		p := must(Load("strict", reference))
		var got []string
		for _, e := range p.Network[0].Endpoints {
			got = append(got, fmt.Sprint(e.Host, e.Ports))
		}
		if strings.Join(got, " ") != want || strings.Contains(fmt.Sprint(p.Environment), "hunter2") {
			t.Errorf("%s gives %q and %v", reference, got, p.Environment)
		}
	}
}

func TestBadParametersAreRefusedByName(t *testing.T) {
	for reference, want := range map[string]string{
		"host":                                "parameter host",
		"host:host=a.test:443":                "parameter host",
		"host:host=**.a.test":                 "parameter host",
		"host:host=a.test\n- host: b.test":    "parameter host",
		"host:host=a.test,port=0443":          "parameter port",
		"host:host=a.test,binary=curl":        "parameter binary",
		"host:hots=a.test":                    "host, port, binary",
		"npm:registry=a.test":                 "parameter registry",
		"npm:registry=https://*.a.test":       "parameter registry",
		"npm:registry=https://a.test:99999":   "parameter registry",
		"npm:registry=ftp://u:hunter2@a.test": "parameter registry",
		"npm:https://u:hunter2@a.test":        "registry, binary",
		"nmp:registry=https://u:hunter2@a":    `"npm"`,
		"pypi:index=https://a.test/${files}":  "parameter index",
		"github-clone:repo=a/{b}":             "parameter repo",
		"github-clone:repo=a/..":              "parameter repo",
		"rust:cargo=/":                        "parameter cargo",
	} {
		if _, err := Load("strict", reference); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want %s, got %v", reference, want, err)
		}
	}
}

func TestProfilesGrantOnlyTheirOwn(t *testing.T) {
	for name, want := range map[string]string{
		"ci":         "true [/tmp ${main_git_dir}] [CI]",
		"shadow":     "false [${main_git_dir}] []",
		"production": "true [/tmp ${main_git_dir}] []",
	} {
		p := must(Load(name))
		equal(t, name, fmt.Sprint(p.Filesystem.IncludeWorkdir, texts(p.Filesystem.ReadWrite), p.Environment.Pass), want)
		reads := slices.DeleteFunc(texts(p.Filesystem.ReadOnly), func(path string) bool { return path == workdirVariable })
		equal(t, name+" reads", reads, texts(must(Load("strict")).Filesystem.ReadOnly))
		equal(t, name+" extras", len(p.Network)+len(p.Environment.Set)+len(p.Syscalls.Allow)+len(p.Sockets.Listen)+len(p.Sockets.Unix), 0)
	}
	p, alone := must(Load("production", "local", "ci")), must(Load("production"))
	equal(t, "limits beside looser profiles", p.Limits, alone.Limits)
	equal(t, "restrictions", p.Exec.NoShell && p.Landlock.HardRequirement, true)
}

func TestComposeMeansWhatThePresetsKeyWould(t *testing.T) {
	for _, base := range []string{
		"version: 1\n",
		"version: 1\nlimits: {timeout: 5s, memory: 8GiB}\nexec: {shell: true}\nlandlock: {compatibility: best_effort}\nprotect:\nnetwork_policies: {}\n",
		"version: 1\nenvironment: {pass: &names [A], set: {PIP_INDEX_URL: mine, GOPROXY: '1'}}\nprotect: {hidden: *names}\n",
	} {
		for _, reference := range everyPreset(t) {
			got := must(Parse("f", must(Compose(writeFile(t, "base.yaml", base), reference))))
			want := must(Parse("f", fmt.Appendf(nil, "%spresets: [%q]", base, reference)))
			equal(t, reference+" variables", got.Environment.Set, want.Environment.Set)
			equal(t, reference, sortedYAML(got), sortedYAML(want))
		}
	}
}

// sortedYAML leaves out the order of lists, which means nothing.
func sortedYAML(p *Policy) string {
	for _, list := range [][]Path{p.Filesystem.ReadOnly, p.Filesystem.ReadWrite, p.Protect.ReadOnly, p.Protect.Hidden} {
		slices.SortFunc(list, func(a, b Path) int { return strings.Compare(a.Text, b.Text) })
	}
	slices.Sort(p.Environment.Pass)
	return string(must(p.YAML()))
}

func TestPypiGrantsWhatTheClientsAreSetToUse(t *testing.T) {
	const public = "pypi.org files.pythonhosted.org"
	for _, tt := range []struct{ variable, value, hosts, set string }{
		{"PIP_INDEX_URL", "", public, "map[]"},
		{"UV_DEFAULT_INDEX", "https://u:p@a.test", "a.test", "map[PIP_INDEX_URL:https://a.test UV_DEFAULT_INDEX:https://a.test]"},
		{"PIP_EXTRA_INDEX_URL", "https://a.test", "a.test " + public, "map[PIP_EXTRA_INDEX_URL:https://a.test]"},
		{"PIP_NO_INDEX", "yes", "", "map[PIP_NO_INDEX:yes]"},
		{"PIP_INDEX_URL", "file:///srv", "", "map[PIP_INDEX_URL:file:///srv UV_DEFAULT_INDEX:file:///srv]"},
	} {
		everyPreset(t)
		t.Setenv(tt.variable, tt.value)
		p := must(Load("strict", "pypi"))
		var hosts []string
		for _, entry := range p.Network {
			for _, e := range entry.Endpoints {
				hosts = append(hosts, e.Host)
			}
		}
		equal(t, tt.variable+" hosts", strings.Join(hosts, " "), tt.hosts)
		equal(t, tt.variable+" variables", fmt.Sprint(p.Environment.Set), tt.set)
	}
}

func TestNamingAProxyKeepsPrivateModulesFromIt(t *testing.T) {
	everyPreset(t)
	t.Setenv("GOPRIVATE", "corp.test")
	t.Setenv("GOPROXY", "https://other.test")
	set := must(Load("strict", "go-modules:proxy=https://a.test")).Environment.Set
	equal(t, "variables", set["GOPRIVATE"]+" "+set["GOPROXY"], "corp.test https://a.test")
}

func TestComposeWritesNoHostFromTheCurrentDirectory(t *testing.T) {
	everyPreset(t)
	config := writeFile(t, "pip.conf", "[global]\nindex-url = https://a.test\n")
	t.Setenv("PIP_CONFIG_FILE", config)
	equal(t, "from elsewhere", strings.Contains(string(must(Compose("strict", "pypi"))), "host: a.test"), true)
	t.Chdir(strings.TrimSuffix(config, "pip.conf"))
	_, err := Compose("strict", "pypi")
	equal(t, "from its directory", strings.Contains(fmt.Sprint(err), "a tool could have written"), true)
}
