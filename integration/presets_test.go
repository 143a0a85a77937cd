package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// under runs a command with one preset as the whole policy.
func (b *box) under(preset string, argv ...string) *result {
	b.Helper()
	return b.parse(b.capture(b.sandboxd(slices.Concat([]string{"run", "--json", "--policy", preset, "--"}, argv)...)))
}

func TestPresetsAreListed(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		var list struct{ Presets []struct{ Name, Text string } }
		b.must(json.Unmarshal([]byte(b.policyCommand("presets", "--json").stdout), &list))
		b.mentions(b.policyCommand("presets").stdout, "\nproduction ", "(host, port, binary)")
		b.gives(b.policyCommand("presets", list.Presets[0].Name), output{stdout: list.Presets[0].Text})
		b.mentions(b.policyCommand("presets", "pipy").stderr, `did you mean "pypi"`)
	})
}

func TestPresetBasesAndProfilesKeepApart(t *testing.T) {
	t.Parallel()
	for name, can := range map[string]string{
		"strict-enforced": "write tmp secret shell", "no-network": "write tmp secret shell", "read-only": "tmp secret shell",
		"local": "write tmp shell toolchain", "ci": "write tmp shell ci", "shadow": "shell", "production": "write tmp",
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.env = append(b.env, "CI=yes")
				b.under(name, "cat", b.write(b.work+"/a", "a")).clean().prints("a")
				for what, argv := range map[string][]string{
					"write": {"mkdir", b.work + "/new"}, "tmp": {"mkdir", b.tmpName("/tmp")}, "shell": {"sh", "-c", ":"},
					"secret": {"cat", b.write(b.work+"/.env", "a")}, "toolchain": {"cat", b.write(b.home+"/.pyenv/version", "a")},
				} {
					r := b.under(name, argv...)
					if strings.Contains(can, what) {
						r.clean()
					} else if r.ExitCode == 0 || len(r.Violations) == 0 {
						b.Errorf("%s should be refused and recorded, got %s", what, r)
					}
				}
				if r := b.under(name, "printenv", "CI"); (r.Stdout != "") != strings.HasSuffix(can, " ci") {
					b.Errorf("CI: %s", r)
				}
			})
		})
	}
}

func TestPresetHostOpensOnePort(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		curl, one, other := b.need("curl"), b.mockHTTP(nil), b.mockHTTP(nil)
		b.pin("a.test")
		preset := "host:host=a.test,port=" + one.port
		b.run("--policy", preset, "--", curl, "-s", one.at("a.test")).clean().prints(mockGreeting)
		b.run("--policy", preset, "--", curl, "-s", other.at("a.test")).prints("").blocked("network", "connect", other.at("a.test"))
		b.run("--policy", preset+",binary=/usr/bin/git", "--", curl, "-s", one.at("a.test")).prints("").blocked("network", "connect", one.at("a.test"))
		b.mentions(b.run("--policy", preset, "--policy", "no-network", "true").ends(125, "error").Error, "no-network preset forbids")
	})
}

func TestPresetSourcesDownloadButDoNotUpload(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ preset, variable string }{
		{"pypi:index", "PIP_INDEX_URL"}, {"huggingface:endpoint", "HF_ENDPOINT"}, {"go-modules:proxy", "GOPROXY"}, {"npm:registry", "npm_config_registry"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s := b.newSite(nil)
				b.flags = append(b.flags, "--policy", c.preset+"="+s.url)
				b.sh(`curl -sS "$%s/a"`, c.variable).clean().prints(mockGreeting)
				b.sh(`curl -sS -X PUT "$%s/a"`, c.variable).blocked("http", "PUT", s.at("a.test")+"/a")
				b.sh("curl -sS https://%s/a", s.at("b.test")).prints("").blocked("network", "connect", s.at("b.test"))
				s.got("GET /a")
			})
		})
	}
}

func TestPresetAptDownloadsButDoesNotUpload(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		helper := "/usr/lib/apt/apt-helper"
		b.need("apt-get")
		s := b.newPlainSite()
		b.flags = append(b.flags, "--policy", "apt:mirror="+s.url)
		// The host's own apt settings could name a proxy.
		r := b.sh("%s -o Acquire::http::Proxy=DIRECT -o Acquire::http::Proxy-Auto-Detect= -o Acquire::EnableSrvRecords=false -o APT::Sandbox::User=root download-file %s/a a >&2; cat a", helper, s.url)
		r.prints(mockGreeting)
		b.sh("%s -s -X PUT %s/a", b.need("curl"), s.url).blocked("http", "PUT", s.at("a.test")+"/a")
		s.got("GET /a")
	})
}

func TestPresetGithubCloneFetchesButNeverPushes(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(http.StripPrefix("/acme", b.mockGit(map[string]string{"greeting": mockGreeting})))
		preset := "github-clone:server=" + s.url
		b.run("--policy", preset, "-c", "git clone -q "+s.url+"/acme/repo.git && cat repo/greeting").clean().prints(mockGreeting)
		b.flags = append(b.flags, "--policy", preset+",repo=acme/repo")
		b.sh("git -C repo fetch -q").clean()
		b.sh("git ls-remote %s/acme/other.git", s.url).blocked("http", "GET", s.at("a.test")+"/acme/other.git/info/refs")
		b.sh("cd repo; git push -q origin main:other; git ls-remote origin other").prints("").blocked("http", "GET", s.at("a.test")+"/acme/repo.git/info/refs")
		b.sh("curl -s -d x %s/acme/repo.git/git-receive-pack", s.url).blocked("http", "POST", s.at("a.test")+"/acme/repo.git/git-receive-pack")
		if seen := fmt.Sprint(s.take()); strings.Contains(seen, "receive-pack") {
			b.Errorf("the push arrived: %s", seen)
		}
	})
}

func TestPresetHostsComeFromTheUserAndNotTheWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("npm")
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"name": "@mock/a", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "@mock/a", "version": "1.2.3"}}}`)
		}))
		b.env = append(b.env, "npm_config_globalconfig="+b.write(b.work+"/npmrc", "registry=https://"+s.at("b.test")))
		b.mentions(b.run("--policy", "npm", "true").ends(125, "error").Error, "npm:registry=URL", "a tool could have written")
		b.env = append(b.env, "GOPROXY=direct")
		b.mentions(b.run("--policy", "go-modules", "true").ends(125, "error").Error, "go-modules:proxy=URL")

		b.write(b.home+"/.npmrc", "registry="+s.url)
		b.flags = append(b.flags, "--policy", "npm", "--policy", "node")
		b.sh("npm view @mock/a version").clean().prints("1.2.3\n")
		b.sh("curl -s https://%s/", s.at("b.test")).prints("").blocked("network", "connect", s.at("b.test"))
	})
}
