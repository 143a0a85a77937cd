package integration

import (
	"archive/zip"
	"bytes"
	"os"
	"strings"
	"testing"
)

const helloScript = "#!/bin/sh\necho hello\n"

// wheel returns a Python package whose program NAME prints hello.
func (b *box) wheel(name string) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	info := name + "-1.dist-info/"
	for path, text := range map[string]string{
		name + ".py":              "def main() -> None: print('hello')\n",
		info + "METADATA":         "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1\n",
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": "[console_scripts]\n" + name + " = " + name + ":main\n",
		info + "RECORD":           "",
	} {
		file, err := w.Create(path)
		b.must(err)
		_, err = file.Write([]byte(text))
		b.must(err)
	}
	b.must(w.Close())
	return b.write(b.work+"/"+name+"-1-py3-none-any.whl", archive.String())
}

func (b *box) gem(name string) string {
	b.write(b.work+"/bin/"+name, "puts 'hello'\n")
	b.write(b.work+"/"+name+".gemspec", "Gem::Specification.new('"+name+"', '1') { |s| s.summary = s.author = 'a'; s.executables = ['"+name+"'] }")
	return "gem build -q " + name + ".gemspec && gem install --local --no-document " + name + "-1.gem"
}

func (b *box) nodePackage() {
	b.write(b.work+"/greet/package.json", `{"name": "greet", "version": "1.0.0", "bin": "greet"}`)
	b.script(b.work+"/greet/greet", helloScript)
}

const pipInstall = "python3 -m pip install -q --user --no-index --break-system-packages "

func TestInstalledProgramsAreOnPathInTheNextRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		preset, needs string
		install       func(b *box) string
	}{
		{"go", "go", func(b *box) string {
			// Compiling Go's runtime would take too long, so this asks where it would go.
			b.script(b.work+"/greet", helloScript)
			return `install -D greet "$(go env GOPATH)/bin/greet"`
		}},
		{"node", "npm", func(b *box) string {
			b.nodePackage()
			return "tar czf greet.tgz greet && npm install -g --offline ./greet.tgz"
		}},
		{"python", "pip3", func(b *box) string { return pipInstall + b.wheel("greet") }},
		{"ruby", "gem", func(b *box) string { return b.gem("greet") }},
	} {
		t.Run(c.preset, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need(c.needs)
				b.ordinary(c.preset)
				b.run("-c", c.install(b)).clean()
				b.run("--", "greet").clean().prints("hello\n")
				if found, _ := b.command("find", b.home, "-name", "greet*").Output(); len(found) > 0 {
					b.Errorf("the user's own home now has %s", found)
				}
				b.work = b.mkdir(b.dir + "/second")
				b.sh("! command -v greet").clean()
			})
		})
	}
}

func TestUsersOwnPackagesAreFound(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("pip3")
		b.need("gem")
		script := pipInstall + b.wheel("snake") + " && " + b.gem("stone") + " --user-install --bindir ~/.local/bin"
		if out, err := b.command("sh", "-c", script).CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		b.firstInPath(b.home + "/.local/bin")
		b.ordinary("python", "ruby")
		b.sh("snake && stone").clean().prints("hello\nhello\n")
	})
}

func TestInstalledProgramTakesNoOtherProgramsPlace(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		curl, server := b.need("curl"), b.mockHTTP(nil)
		users := b.home + "/go/bin/fetch"
		b.install(curl, users)
		b.pin("a.test")
		b.allow(users, "a.test", server)
		b.firstInPath(b.home + "/go/bin")
		b.flags = append(b.flags, "--policy", "go")
		b.sh(`install -D %s "$GOPATH/bin/fetch"`, curl).clean()
		b.sh("command -v fetch; fetch -s %s", server.at("a.test")).clean().prints(users + "\n" + mockGreeting)
		b.sh(`"$GOPATH/bin/fetch" -s %s`, server.at("a.test")).prints("").blocked("network", "connect", server.at("a.test"))
		b.run("--", "touch", users+"2").blocked("file", "create", users+"2")
	})
}

func TestUsersBrowsersAreLentAndOthersCanBeAdded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.flags = append(b.flags, "--policy", "node")
		for _, dir := range []string{"ms-playwright", "puppeteer/chrome"} {
			users := b.home + "/.cache/" + dir
			b.script(users+"/1/chrome", helloScript)
			b.sh(`cd ~/.cache/%s && 1/chrome && cp -RL 1 2`, dir).clean().prints("hello\n")
			b.sh(`echo >>"$XDG_CACHE_HOME/%s/1/chrome"`, dir).blocked("file", "write", users+"/1/chrome")
			b.must(os.RemoveAll(users))
			b.sh(`cd "$XDG_CACHE_HOME/%s" && ls && 2/chrome`, dir).clean().prints("2\nhello\n")
		}
	})
}

func TestLinksInTheCacheDoNotSteerTheSupervisor(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.flags = append(b.flags, "--policy", "node", "--policy", "python")
		target := b.mkdir(b.outside + "/target")
		b.sh(`ln -s %[1]s ~/.cache/ms-playwright && ln -s %[1]s ~/.local/lib`, target).clean()
		b.script(b.home+"/.cache/ms-playwright/1/chrome", helloScript)
		b.mkdir(b.home + "/.local/lib/python3.99/site-packages")
		b.sh("true").clean()
		if entries, _ := os.ReadDir(target); len(entries) > 0 {
			b.Errorf("the supervisor made %v outside the cache", entries)
		}
	})
}

func TestToolchainsLeaveTokensUnreadable(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.flags = append(b.flags, "--policy", "local")
		for name := range strings.FieldsSeq(".npmrc .npm-global/etc/npmrc .bun/install/global/.npmrc .gem/credentials .local/share/gem/credentials " +
			".bundle/config .m2/settings.xml .gradle/gradle.properties .config/mise/config.toml .local/share/uv/credentials/credentials.toml " +
			".cache/huggingface/token .nvm/versions/node/v1/etc/npmrc .local/pipx/venvs/a/pipx_metadata.json .local/share/uv/tools/a/uv-receipt.toml") {
			path := b.write(b.home+"/"+name, "https://user:"+baitSecret+"@a.test/")
			b.run("--", "cat", path).prints("").blocked("file", "read", path)
		}
		const harmless = "https://a.test/b@1"
		b.run("--", "cat", b.write(b.home+"/.local/pipx/venvs/b/pipx_metadata.json", harmless)).clean().prints(harmless)
	})
}

func TestNpmKeepsItsGlobalSettingsAndSuitsNvm(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("npm")
		version := b.home + "/.nvm/versions/node/v99.0.0"
		b.script(version+"/bin/node", "#!/bin/sh\nexec "+b.need("node")+` "$@"`)
		b.write(version+"/etc/npmrc", "tag=mine")
		b.firstInPath(version + "/bin")
		b.ordinary("node")
		const script = `npm config get tag; case $PATH in *$(npm prefix -g)/bin*) echo "on PATH${npm_config_prefix+, by a variable}"; esac`
		b.run("-c", script).clean().prints("mine\non PATH, by a variable\n")
		b.write(b.home+"/.nvm/nvm.sh", "")
		b.run("-c", script).clean().prints("mine\non PATH\n")
	})
}

func TestUvCanMarkItsCache(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.flags = append(b.flags, "--policy", "python")
		b.install(b.need("dash"), b.work+"/uv") // it opens the file as uv does
		const mark = `mkdir -p "$UV_CACHE_DIR/sdists-v9" && : >>"$UV_CACHE_DIR/sdists-v9/.git"`
		for range 2 {
			b.run("--", "./uv", "-c", mark).clean()
		}
		if r := b.run("-c", mark); r.ExitCode == 0 || len(r.Violations) != 1 {
			b.Errorf("want a shell to be refused, got %s", r)
		}
	})
}
