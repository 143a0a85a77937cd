package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// home makes a home directory with these files, and an empty environment.
func home(t *testing.T, files map[string]string) string {
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", dir)
	t.Setenv("npm_config_prefix", dir)
	t.Setenv("XDG_CONFIG_DIRS", dir+"/xdg")
	return dir
}

func gives(t *testing.T, client, want string) {
	t.Helper()
	c, err := Read(client)
	var settings []string
	for _, s := range c.Settings {
		if s.Value != "" && (client != "npm" || strings.HasPrefix(s.Name, npmPrefix)) {
			settings = append(settings, "{"+s.Name+" "+s.Value+"}")
		}
	}
	got := fmt.Sprint(c.Values, settings)
	if err != nil || got != want {
		t.Errorf("%s: want %s, got %s, %v", client, want, got, err)
	}
}

func TestNpmPrefersVariableThenUserThenGlobal(t *testing.T) {
	dir := home(t, map[string]string{"etc/npmrc": "registry=http://global.test",
		".npmrc": "\ufeff; registry=http://old.test\r\nregistry = \"http://user.test/\" # ours\r\n@a:registry=http://u:p@a.test\r\n//a.test/:_authToken=x\r\n"})
	const scoped = "[%s http://u:p@a.test] [{npm_config_registry %[1]s} {npm_config_@a:registry http://a.test}]"
	gives(t, "npm", fmt.Sprintf(scoped, "http://user.test/"))
	t.Setenv("NPM_CONFIG_REGISTRY", "http://env.test")
	gives(t, "npm", fmt.Sprintf(scoped, "http://env.test"))
	t.Setenv("NPM_CONFIG_REGISTRY", "")
	t.Setenv("npm_config_userconfig", dir+"/absent")
	gives(t, "npm", "[http://global.test] [{npm_config_registry http://global.test}]")
}

func TestGoPrefersVariableThenEnvFile(t *testing.T) {
	home(t, map[string]string{".config/go/env": "GOPROXY=file:///m,a.test|http://b.test,direct,c.test\nGOSUMDB=sum.test+key http://u:p@d.test\nGOPRIVATE=e.test\n"})
	gives(t, "GOPROXY", "[https://a.test http://b.test] [{GOPRIVATE e.test} {GOPROXY file:///m,https://a.test|http://b.test}]")
	gives(t, "GOSUMDB", "[http://u:p@d.test] [{GOSUMDB sum.test+key http://d.test}]")
	t.Setenv("GOSUMDB", "off")
	gives(t, "GOSUMDB", "[] [{GOSUMDB off}]")
	t.Setenv("GOENV", "off")
	gives(t, "GOPROXY", "[] []")
}

func TestAptReadsBothFormsOfSources(t *testing.T) {
	dir := home(t, map[string]string{
		"sources.list":              "# deb http://old.test x\ndeb [arch=amd64 signed-by=/k] http://a.test/d x main # http://note.test\ndeb file:/srv x\n",
		"sources.list.d/b.sources":  "Types: deb\n# URIs: http://old.test\nURIs: https://b.test\n http://c.test\n\nURIs: http://off.test\nEnabled: no",
		"sources.list.d/c.list.bak": "deb http://old.test x",
		"large":                     strings.Repeat("x", maxFileBytes+1),
	})
	var r reader
	if got := fmt.Sprint(r.apt(dir).Values); got != "[http://a.test/d https://b.test http://c.test]" || r.err != nil {
		t.Errorf("got %s, %v", got, r.err)
	}
	if r.text(filepath.Join(dir, "large")); r.err == nil {
		t.Error("a file over the limit was read in part")
	}
}
