package integration

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func (b *box) zipped(files map[string]string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, text := range files {
		file, err := archive.Create(name)
		b.must(err)
		fmt.Fprint(file, text)
	}
	b.must(archive.Close())
	return packed.String()
}

// mirror serves files by path. It redirects those that end in stored to b.test, as if that were a storage host.
func (b *box) mirror(files map[string]string, stored string) *site {
	var s *site
	s = b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, found := files[r.URL.Path]
		switch {
		case !found:
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, stored) && r.Host == s.at("a.test"):
			http.Redirect(w, r, "https://"+s.at("b.test")+r.URL.Path+"?signature=a%2Fb", http.StatusFound)
		default:
			fmt.Fprint(w, strings.ReplaceAll(text, "MIRROR_URL", s.url))
		}
	}))
	return s
}

// refusesUploads checks a preset's twin denials, and that it is the fix for a run without it.
func (s *site) refusesUploads(preset string) {
	b := s.box
	b.Helper()
	curl := b.need("curl")
	b.mentions(b.run("--", curl, "-s", s.url).blocked("network", "connect", s.at("a.test")).Fix, preset+":binary=")
	b.run("--policy", preset, "--", curl, "-s", "-X", "PUT", s.url+"/a").blocked("http", "PUT", s.at("a.test")+"/a")
	b.run("--policy", preset, "--", curl, "-s", "https://"+s.at("b.test")).blocked("network", "connect", s.at("b.test"))
	b.run("--policy", preset, "-c", "! grep -rs hunter2 ~ && ! env | grep hunter2").clean()
}

func TestGoModulesFollowsAZipToItsStorageHost(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("go")
		const module = "module mock.test/a\n"
		s := b.mirror(map[string]string{
			"/mock.test/a/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
			"/mock.test/a/@v/v1.0.0.mod":  module,
			"/mock.test/a/@v/v1.0.0.zip":  b.zipped(map[string]string{"mock.test/a@v1.0.0/go.mod": module}),
		}, ".zip")
		b.write(b.home+"/.config/go/env", "GOPROXY="+s.url+"\nGOSUMDB=off\n")
		b.run("--policy", "go-modules", "-c", "go mod download mock.test/a@v1.0.0 && cat ~/go/pkg/mod/mock.test/a@v1.0.0/go.mod").reachesOnlyWhatItMay().prints(module)
		s.refusesUploads("go-modules")
	})
}

func TestHuggingfaceAllowsEncodedSlashesAndPathInformation(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		b.flags = append(b.flags, "--policy", "huggingface:endpoint="+s.url)
		b.sh("%s %s/me/model/resolve/refs%%2Fpr%%2F1/config.json", curlStatus, s.url).clean().prints("200 ")
		for _, path := range []string{"/api/models/me/model/paths-info/main", "/api/datasets/squad/paths-info/refs%2Fconvert%2Fparquet"} {
			b.sh("%s -d paths=a %s%s", curlStatus, s.url, path).clean().prints("200 ")
		}
		s.take()
		for _, path := range []string{"/api/models/me/model/commit/main", "/api/models/me%2Fmodel/commit/paths-info/a", "/api/repos/create"} {
			b.sh("%s -d a %s%s", curlStatus, s.url, path).prints("403 ").blocked("http", "POST", "")
		}
		s.got()
	})
}

// cargo puts the real cargo and rustc on PATH, and not rustup's stand-ins.
func (b *box) cargo() {
	if _, err := exec.LookPath("rustup"); err != nil {
		b.need("cargo")
		return
	}
	sysroot := b.hostSays("rustc", "--print", "sysroot")
	for _, dir := range []string{"/bin", "/lib"} {
		b.install(sysroot+dir, b.outside+dir)
	}
	b.use("filesystem_policy: {read_only: [%q]}", b.outside)
	b.firstInPath(b.outside + "/bin")
}

func TestCargoPresetFollowsTheUsersMirror(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.cargo()
		crate := b.tarball(map[string]string{"mock-1.0.0/Cargo.toml": "[package]\nname = 'mock'\nversion = '1.0.0'\n", "mock-1.0.0/src/lib.rs": ""})
		s := b.mirror(map[string]string{
			"/index/config.json":          `{"dl": "MIRROR_URL/crates"}`,
			"/index/mo/ck/mock":           fmt.Sprintf(`{"name": "mock", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256(crate)),
			"/crates/mock/1.0.0/download": string(crate),
		}, "/download")
		b.write(b.work+"/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\nmock = '1'\n")
		b.write(b.work+"/src/lib.rs", "")
		const fetch = "cargo fetch -q && basename ${CARGO_HOME:-~/.cargo}/registry/cache/*/*"
		b.run("--policy", "cargo:index="+s.url+"/index", "-c", fetch).reachesOnlyWhatItMay().prints("mock-1.0.0.crate\n")

		b.write(b.home+"/.cargo/config.toml", fmt.Sprintf("[source.crates-io]\r\nreplace-with = 'ours'\r\n[registries.ours]\r\nindex = 'sparse+%s/index/'\r\ntoken = 'hunter2'\r\n", s.url))
		b.flags = append(b.flags, "--policy", "rust")
		b.run("--policy", "cargo", "-c", fetch).reachesOnlyWhatItMay().prints("mock-1.0.0.crate\n")
		s.refusesUploads("cargo")

		// The next run's file is not written through a link that this one leaves.
		victim := b.write(b.dir+"/victim", "mine")
		b.sh("ln -sf %s $CARGO_HOME/config.toml", victim).clean()
		b.run("--policy", "cargo", "-c", "grep -c 'replace-with' $CARGO_HOME/config.toml").clean().prints("1\n")
		if b.read(victim) != "mine" {
			b.Error("the link was followed")
		}
	})
}

func TestMavenPresetFollowsTheUsersMirror(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("mvn")
		const parent = "<groupId>test.mock</groupId><artifactId>parent</artifactId><version>1</version>"
		s := b.mirror(map[string]string{
			"/maven/test/mock/parent/1/parent-1.pom": "<project><modelVersion>4.0.0</modelVersion>" + parent + "<packaging>pom</packaging></project>",
		}, ".pom")
		b.write(b.work+"/pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"<relativePath/></parent><artifactId>app</artifactId></project>")
		b.write(b.home+"/.m2/settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?>
			<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
			<servers><server><id>ours</id><password>hunter2</password></server></servers>
			<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url> `+s.url+`/maven </url></mirror></mirrors></settings>`)
		b.run("--policy", "maven", "--policy", "java", "-c", "mvn -q -B validate").reachesOnlyWhatItMay()
		b.mentions(fmt.Sprint(s.take()), "GET /maven/test/mock/parent/1/parent-1.pom?signature")
		s.refusesUploads("maven")
	})
}

func TestRubygemsPresetFollowsTheUsersMirror(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		gem := b.need("gem")
		b.need("bundle")
		b.write(b.work+"/mock.gemspec", `Gem::Specification.new("mock", "1.0.0") { |s| s.summary = "A mock"; s.authors = ["Mock"]; s.files = ["lib/mock.rb"] }`)
		b.write(b.work+"/lib/mock.rb", `puts "installed"`)
		const describe = `require "rubygems/package"; require "zlib"; File.binwrite("spec.rz", Zlib.deflate(Marshal.dump(Gem::Package.new("mock-1.0.0.gem").spec)))`
		built := b.capture(b.command("sh", "-c", gem+" build mock.gemspec && ruby -e '"+describe+"'"))
		if built.status != 0 {
			b.Fatalf("build the gem: %+v", built)
		}
		files := map[string]string{
			"/":                    "",
			"/versions":            "created_at: 2020-01-01T00:00:00Z\n---\nmock 1.0.0 0\n",
			"/info/mock":           "---\n1.0.0 |\n",
			"/gems/mock-1.0.0.gem": b.read(b.work + "/mock-1.0.0.gem"),
			"/quick/Marshal.4.8/mock-1.0.0.gemspec.rz": b.read(b.work + "/spec.rz"),
		}
		s := b.mirror(files, ".gem")
		made, _ := filepath.Glob(b.work + "/*")
		for _, name := range made {
			b.must(os.RemoveAll(name))
		}
		b.write(b.home+"/.gemrc", "---\n:sources:\n- https://me:hunter2@"+s.at("a.test")+"/\n")
		b.run("--policy", "rubygems", "-c", "export GEM_HOME=~/gems; gem install -N mock >&2 && ruby -e 'require \"mock\"'").reachesOnlyWhatItMay().prints("installed\n")
		b.write(b.work+"/Gemfile", "source 'https://rubygems.org'\ngem 'mock'\n")
		b.run("--policy", "rubygems", "-c", "export GEM_HOME=~/gems; bundle install >&2 && bundle exec ruby -e 'require \"mock\"'").reachesOnlyWhatItMay().prints("installed\n")
		s.refusesUploads("rubygems")
	})
}
