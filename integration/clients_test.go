package integration

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
)

var buildFetch = sync.OnceValues(func() (string, error) { return build("SANDBOXD_FETCH", "./testdata/fetch") })

func TestClientsTrustTheRunsAuthorityUnaided(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{
		"curl": `curl -sS -X $m $u`,
		"node": `node -e 'fetch(process.argv[2], {method: process.argv[1]}).then(r => r.text()).then(t => process.stdout.write(t))' $m $u`,
		"go":   `./fetch $m $u`,
	} {
		t.Run(program, func(t *testing.T) {
			eachUser(t, func(b *box) {
				if b.need(program); program == "go" {
					path, err := buildFetch()
					b.must(err)
					b.script(b.work+"/fetch", b.read(path))
				}
				s := b.newSite(nil)
				s.open("a.test", readOnlyREST)
				r := b.sh("u=%s/a; for m in GET DELETE; do %s; done", s.url, script).ends(0, "exited")
				b.mentions(r.Stdout, mockGreeting, "policy_denied")
				r.blocked("http", "DELETE", s.at("a.test")+"/a")
				s.got("GET /a")
			})
		})
	}
}

func TestClientsGitClonesButCannotPush(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		git := b.mockGit(map[string]string{"greeting": mockGreeting})
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != basicAuth("me", secretValue) {
				w.Header().Set("WWW-Authenticate", "Basic")
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			git.ServeHTTP(w, r)
		}))
		b.bindToken(s.at("a.test"))
		s.open("a.test", `protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: "/*/info/refs"}}, {allow: {method: POST, path: "/*/git-upload-pack"}}]`)
		b.keepsSecret(`git clone -q "https://me:$TOKEN@` + s.at("a.test") + `/repo.git" && cat repo/greeting`).clean().prints(mockGreeting)
		const push = "cd repo; git push -q origin main:other; git ls-remote origin other | wc -l"
		v := b.keepsSecret(push).prints("0\n").blocked("http", "POST", s.at("a.test")+"/repo.git/git-receive-pack")
		if seen := fmt.Sprint(s.take()); strings.Contains(seen, "POST /repo.git/git-receive-pack") {
			b.Errorf("the push arrived: %s", seen)
		}
		b.egressFix(v)
		b.keepsSecret(push).clean().prints("1\n")
	})
}

func TestClientsNpmInstallsOnlyAllowedPackages(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("npm")
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zipped)
		b.must(archive.AddFS(fstest.MapFS{"package/package.json": {Data: []byte(`{"name": "@mock/good", "version": "1.0.0"}`), Mode: 0o644},
			"package/greeting": {Data: []byte(mockGreeting), Mode: 0o644}, "package": {Mode: fs.ModeDir | 0o755}}))
		b.must(archive.Close())
		b.must(zipped.Close())
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/good.tgz" {
				_, _ = w.Write(packed.Bytes())
				return
			}
			fmt.Fprintf(w, `{"name": "@mock/good", "dist-tags": {"latest": "1.0.0"},
				"versions": {"1.0.0": {"name": "@mock/good", "version": "1.0.0", "dist": {"tarball": "https://%s/good.tgz"}}}}`, r.Host)
		}))
		s.open("a.test", readOnlyREST+", allow_encoded_slash: true, deny_rules: [{method: GET, path: /bad}]")
		b.write(b.work+"/package.json", "{}")
		install := "npm install --fetch-retries 0 --no-audit --no-update-notifier --registry " + s.url
		b.sh("%s @mock/good >&2 && cat node_modules/@mock/good/greeting", install).clean().prints(mockGreeting)
		s.got("GET /@mock%2fgood", "GET /good.tgz")
		b.sh("%s bad", install).ends(1, "exited").blocked("http", "GET", s.at("a.test")+"/bad")
		if seen := s.take(); slices.Contains(seen, "GET /bad") {
			b.Errorf("the server got %q", seen)
		}
	})
}

func TestClientsPipInstallsOnlyAllowedPackages(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		pip, wheel := b.need("pip3"), "/good-1.0-py3-none-any.whl"
		var packed bytes.Buffer
		archive := zip.NewWriter(&packed)
		b.must(archive.AddFS(fstest.MapFS{"good.txt": {Data: []byte(mockGreeting)}, "good-1.0.dist-info/RECORD": {},
			"good-1.0.dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: good\nVersion: 1.0\n")},
			"good-1.0.dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")}}))
		b.must(archive.Close())
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == wheel {
				_, _ = w.Write(packed.Bytes())
			} else {
				fmt.Fprintf(w, `<!DOCTYPE html><a href=%q>good</a>`, wheel)
			}
		}))
		s.open("a.test", readOnlyREST+`, deny_rules: [{method: GET, path: "/bad/**"}]`)
		install := "PIP_CONFIG_FILE=/dev/null " + pip + " install -q --disable-pip-version-check --target lib --index-url " + s.url
		b.sh("%s good && cat lib/good.txt", install).clean().prints(mockGreeting)
		s.got("GET /good/", "GET "+wheel)
		b.sh("%s bad", install).ends(1, "exited").blocked("http", "GET", s.at("a.test")+"/bad/")
		s.got()
	})
}
