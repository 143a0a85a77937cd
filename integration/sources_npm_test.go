package integration

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha1"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func (b *box) tarball(files map[string]string) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		b.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, err := archive.Write([]byte(files[name]))
		b.must(err)
	}
	b.must(archive.Close())
	b.must(zipped.Close())
	return packed.Bytes()
}

// npmRegistry serves one package, @mock/a, beneath /npm, and finds nothing wrong with it.
func (b *box) npmRegistry() *site {
	tarball := b.tarball(map[string]string{
		"package/package.json": `{"name": "@mock/a", "version": "1.2.3"}`,
		"package/index.js":     `console.log("installed")`,
	})
	return b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodPost:
			fmt.Fprint(w, "{}")
		case r.URL.Path == "/npm/@mock/a/-/a-1.2.3.tgz":
			_, _ = w.Write(tarball)
		case r.URL.Path == "/npm/@mock/a":
			fmt.Fprintf(w, `{"name": "@mock/a", "dist-tags": {"latest": "1.2.3"}, "time": {"1.2.3": "2020-01-01T00:00:00.000Z"},
				"versions": {"1.2.3": {"name": "@mock/a", "version": "1.2.3",
				"dist": {"shasum": "%x", "tarball": "https://%s/npm/@mock/a/-/a-1.2.3.tgz"}}}}`, sha1.Sum(tarball), r.Host)
		default:
			http.NotFound(w, r)
		}
	}))
}

// nodeClient returns a file of the package managers that scripts/install-deps installs.
func (b *box) nodeClient(file string) string {
	b.Helper()
	b.need("node")
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache")
	for _, dir := range []string{"/opt", cache} {
		path := dir + "/sandboxd-tests/clients/node_modules/" + file
		if _, err := os.Stat(path); err == nil {
			b.use("filesystem_policy: {read_only: [%q]}", dir+"/sandboxd-tests")
			return path
		}
	}
	b.Skip("missing: " + file)
	return ""
}

// reachesOnlyWhatItMay asserts success, and that no connection or request was refused.
func (r *result) reachesOnlyWhatItMay() *result {
	r.box.Helper()
	if r.ExitCode != 0 || slices.ContainsFunc(r.Violations, func(v violation) bool { return v.Kind == "network" || v.Kind == "http" }) {
		r.box.Fatalf("want a run that the network rules allow, got %s", r)
	}
	return r
}

func TestNpmPresetSteersEveryClient(t *testing.T) {
	t.Parallel()
	const project = `{"name": "app", "version": "1.0.0", "dependencies": {"@mock/a": "1.2.3"}}`
	pnpm := "@pnpm/exe.linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "/pnpm"
	for name, c := range map[string]struct{ file, script, projectFile, projectText string }{
		"npm":   {"", "npm install && npm audit", ".npmrc", "registry=%s"},
		"pnpm":  {pnpm, "$client install --config.update-notifier=false", ".npmrc", "registry=%s"},
		"yarn":  {"yarn/bin/yarn.js", "node $client install --non-interactive", ".npmrc", "registry=%s"},
		"berry": {"@yarnpkg/cli-dist/bin/yarn.js", "export YARN_ENABLE_TELEMETRY=0 YARN_NODE_LINKER=node-modules; node $client install && node $client npm audit", ".yarnrc.yml", "npmRegistryServer: %s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachUser(t, func(b *box) {
				b.need("npm")
				script := c.script
				if c.file != "" {
					script = "client=" + b.nodeClient(c.file) + "; " + script
				}
				s := b.npmRegistry()
				b.write(b.work+"/package.json", project)
				install := func(preset string) *result {
					return b.run("--policy", preset, "--policy", "node", "-c",
						"rm -rf node_modules *lock*; ("+script+") >&2 && node -e 'require(\"@mock/a\")'")
				}
				install("npm:registry=" + s.url + "/npm").reachesOnlyWhatItMay().prints("installed\n")
				b.write(b.home+"/.npmrc", "registry="+s.url+"/npm/")
				install("npm").reachesOnlyWhatItMay().prints("installed\n")
				if audits := strings.Contains(fmt.Sprint(s.take()), "POST /npm/-/npm/v1/security/"); audits != strings.Contains(script, "audit") {
					b.Errorf("an audit arrived: %v", audits)
				}

				// The project's registry comes first, so its private names stay away from the user's.
				b.write(b.work+"/"+c.projectFile, fmt.Sprintf(c.projectText, s.url+"/private/"))
				install("npm").prints("")
				if seen := fmt.Sprint(s.take()); !strings.Contains(seen, "/private/@mock") || strings.Contains(seen, "/npm/@mock") {
					b.Errorf("the server got %s", seen)
				}
			})
		})
	}
}

func TestNpmPresetAllowsNoOtherPostAndSteersCorepack(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.npmRegistry()
		b.write(b.home+"/.yarnrc.yml", "npmRegistryServer: "+s.url+"/npm/")
		// One mirror often serves several kinds of package.
		b.flags = append(b.flags, "--policy", "npm", "--policy", "pypi:index="+s.url+"/simple")
		b.sh("%s -d x %s/npm/-/npm/v1/security/audits/quick", curlStatus, s.url).clean().prints("200 ")
		b.sh("%s -d x %s/npm/-/npm/v1/tokens", curlStatus, s.url).prints("403 ").blocked("http", "POST", s.at("a.test")+"/npm/-/npm/v1/tokens")
		b.sh(`%s "$COREPACK_NPM_REGISTRY/@mock%%2Fa"`, curlStatus).clean().prints("200 ")
		s.got("POST /npm/-/npm/v1/security/audits/quick", "GET /npm/@mock%2Fa")
	})
}

func TestStockClientsGetTheirOwnDefaultServers(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		// Each client says what it would use. Nothing connects there.
		for preset, ask := range map[string][]string{
			"npm":        {b.need("npm"), "config", "get", "registry"},
			"go-modules": {b.need("go"), "env", "GOPROXY", "GOSUMDB"},
		} {
			shown := b.policyCommand("show", "--policy", "strict", "--policy", preset).stdout
			servers := strings.Fields(b.capture(b.command(ask...)).stdout)
			if len(servers) == 0 {
				b.Fatalf("%q printed nothing", ask)
			}
			for _, server := range servers {
				host := strings.FieldsFunc(strings.TrimPrefix(server, "https://"), func(c rune) bool { return c == '/' || c == ',' })[0]
				b.mentions(shown, "host: "+host+"\n")
			}
			b.run("--policy", preset, "true").clean()
		}
	})
}

func TestAClientThatAToolCouldWriteChoosesNoServer(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, root := range []string{b.outside, b.work} {
			b.write(root+"/go.env", "# Defaults\nGOPROXY=https://a.test,direct\nGOSUMDB=b.test\n")
			b.write(root+"/bin/go", "")
		}
		b.firstInPath(b.outside + "/bin")
		b.run("--policy", "go-modules", "-c", "echo $GOPROXY $GOSUMDB").clean().prints("https://a.test b.test\n")
		b.must(os.Symlink(b.outside+"/bin/go", filepath.Join(b.mkdir(b.work+"/links"), "go")))
		for _, dir := range []string{"/bin", "/links"} {
			b.firstInPath(b.work + dir)
			b.mentions(b.run("--policy", "go-modules", "true").ends(125, "error").Error, "a tool could have written", "go-modules:proxy=URL")
		}
	})
}
