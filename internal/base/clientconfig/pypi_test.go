package clientconfig

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestPipPrefersVariableThenCommandThenLaterFile(t *testing.T) {
	dir := home(t, map[string]string{
		"chosen.conf": "\ufeff[install]\r\nExtra_Index_URL:\r\n  http://u:p@a.test\r\n  # http://old.test\r\n  http://b.test\r\n" +
			"[global]\r\nindex-url = http://chosen.test\r\nextra-index-url = http://weaker.test\r\n",
		".config/pip/pip.conf": "[install]\nindex-url = http://user.test\n",
		"venv/pip.conf":        "[global]\nindex-url = http://venv.test\n",
	})
	t.Setenv("VIRTUAL_ENV", dir+"/venv")
	for _, step := range []struct{ variable, value, index, extra, file string }{
		{"PIP_CONFIG_FILE", "", "http://user.test", "", "/.config/pip/pip.conf"},
		{"PIP_CONFIG_FILE", dir + "/chosen.conf", "http://chosen.test", "http://u:p@a.test http://b.test", "/chosen.conf"},
		{"PIP_EXTRA_INDEX_URL", "http://env.test", "http://chosen.test", "http://env.test", "/chosen.conf"},
	} {
		t.Setenv(step.variable, step.value)
		c, err := Read("pypi")
		got := strings.Join(c.Values, " ")
		if err != nil || !strings.HasPrefix(got, strings.TrimSpace(step.index+" "+step.extra)) || !slices.Contains(c.Deciding, dir+step.file) || c.Public != Never {
			t.Errorf("with %s=%s: got %+v, %v", step.variable, step.value, c, err)
		}
	}
}

func TestUVsIndexesComeBackAsItsOwnFile(t *testing.T) {
	home(t, map[string]string{
		".config/uv/uv.toml": "index = [{name = 'corp', url = 'http://u:p@a.test', default = true}, {url = 'http://x.test', explicit = true}]\n" +
			"[pip]\nextra-index-url = ['http://b.test']\n",
		"xdg/uv/uv.toml": "index-url = 'http://weaker.test'\nfind-links = ['/wheels']\n",
	})
	t.Setenv("PIP_CONFIG_FILE", "/dev/null")
	gives(t, "pypi", "[http://u:p@a.test http://b.test] [{PIP_INDEX_URL http://a.test} {UV_DEFAULT_INDEX corp=http://a.test} {UV_INDEX http://b.test} {UV_FIND_LINKS /wheels}]")
	c, _ := Read("pypi")
	got := HomeFiles(slices.DeleteFunc(c.Settings, func(s Setting) bool { return s.Value == "" || !s.Yields }))
	want := map[string]string{
		".config/pip/pip.conf": "[global]\nindex-url = http://a.test\n",
		".config/uv/uv.toml": "find-links = [\"/wheels\", ]\n[[index]]\nurl = \"http://a.test\"\nname = \"corp\"\ndefault = true\n" +
			"[[index]]\nurl = \"http://b.test\"\n",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestABrokenUVFileIsAnErrorWithItsLine(t *testing.T) {
	home(t, map[string]string{".config/uv/uv.toml": "\nindex-url = hunter2"})
	_, err := Read("pypi")
	if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
