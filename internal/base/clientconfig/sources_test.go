package clientconfig

import (
	"fmt"
	"strings"
	"testing"
)

// serves checks a client's servers, and whether it goes to the public one too.
func serves(t *testing.T, client, want string, public PublicUse) {
	t.Helper()
	c, err := Read(client)
	if got := fmt.Sprint(c.Values); err != nil || got != want || c.Public != public {
		t.Errorf("%s: want %s and %d, got %s and %d, %v", client, want, public, got, c.Public, err)
	}
	if settings := fmt.Sprint(c.Settings); strings.Contains(settings, "hunter2") {
		t.Errorf("%s passes on a secret: %s", client, settings)
	}
}

func TestDefaultsComeFromTheInstalledClients(t *testing.T) {
	const definition = "define('registry', {\n  default: 'https://%s.test/',\n"
	dir := home(t, map[string]string{
		"shims/bin/npm": "", "npm/bin/npm": "", "yarn/bin/yarn": "", "go/bin/go": "", "app/node_modules/.bin/npm": "",
		"npm/lib/utils/config/definitions.js":              fmt.Sprintf(definition, "npm"),
		"app/node_modules/lib/utils/config/definitions.js": fmt.Sprintf(definition, "planted"),
		"yarn/lib/cli.js":                   "var YARN_REGISTRY = exports.YARN_REGISTRY = 'https://yarn.test';",
		"go/src/cmd/go/internal/cfg/cfg.go": `envOr("GOPROXY", "https://go.test,direct"); envOr("GOSUMDB", "sum.test")`,
	})
	serves(t, "npm", "[]", IfNoOther)
	t.Setenv("PATH", strings.ReplaceAll("~/app/node_modules/.bin:~/shims/bin:~/npm/bin:~/yarn/bin:~/go/bin", "~", dir))
	serves(t, "npm", "[https://npm.test/ https://yarn.test]", IfNoOther)
	serves(t, "GOPROXY", "[https://go.test]", IfNoOther)
	serves(t, "GOSUMDB", "[https://sum.test]", IfNoOther)
	t.Setenv("GOPROXY", "off")
	serves(t, "GOPROXY", "[]", IfNoOther)
}

func TestAnyNodeClientsRegistryIsFollowed(t *testing.T) {
	for file, text := range map[string]string{
		".yarnrc":                  "# yarn lockfile v1\r\nregistry \"https://a.test\"\r\n\"@s:registry\" \"https://b.test\"\r\n",
		".yarnrc.yml":              "npmRegistryServer: ${UNSET:-https://a.test}\nnpmScopes: {s: {npmRegistryServer: 'https://b.test', npmAuthToken: hunter2}}",
		".bunfig.toml":             "[install]\nregistry = {url = 'https://a.test', token = 'hunter2'}\nscopes = {'@s' = 'https://b.test'}",
		".config/pnpm/rc":          "registry=https://a.test\n@s:registry=https://b.test",
		".config/pnpm/config.yaml": "registries: {default: 'https://a.test', '@s': 'https://b.test'}",
	} {
		home(t, map[string]string{file: text})
		serves(t, "npm", "[https://a.test https://b.test]", IfNoOther)
	}
}

func TestThePublicServerIsKeptUnlessAMirrorReplacesIt(t *testing.T) {
	const mirror = "<settings><mirrors><mirror><mirrorOf>%s</mirrorOf><url>https://a.test</url></mirror></mirrors></settings>"
	for _, tt := range []struct {
		client, file, text, want string
		public                   PublicUse
	}{
		{"cargo", ".cargo/config.toml", "[registries.a]\nindex = 'sparse+https://a.test/'\ntoken = 'hunter2'", "[https://a.test/]", Also},
		{"cargo", ".cargo/config", "source.crates-io.replace-with = 'a'\nsource.a.registry = 'https://a.test'\nsource.unused.registry = 'https://b.test'", "[https://a.test]", Never},
		{"cargo", ".cargo/config.toml", "source.crates-io.replace-with = 'a'\nsource.a.replace-with = 'crates-io'", "[]", Never},
		{"maven", ".m2/settings.xml", fmt.Sprintf(mirror, "external:*"), "[https://a.test]", Never},
		{"maven", ".m2/settings.xml", fmt.Sprintf(mirror, "*, !central"), "[https://a.test]", Also},
		{"maven", ".m2/settings.xml", "\ufeff<settings><profiles><profile><properties><key>hunter2</key></properties><repositories>" +
			"<repository><id>a</id><url>https://a.test</url></repository></repositories></profile></profiles></settings>", "[https://a.test]", Also},
		{"rubygems", ".gemrc", "gem: --no-document", "[]", Also},
		{"rubygems", ".bundle/config", "---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://a.test\"\nBUNDLE_A__TEST: \"me:hunter2\"\n", "[https://a.test]", Never},
	} {
		home(t, map[string]string{tt.file: tt.text})
		serves(t, tt.client, tt.want, tt.public)
	}
}

func TestAMalformedFileIsNamedAndNotQuoted(t *testing.T) {
	home(t, map[string]string{".cargo/config.toml": "\ntoken = hunter2", ".m2/settings.xml": "<settings>\n</hunter2>", ".gemrc": "\n:sources: hunter2"})
	for _, client := range []string{"cargo", "maven", "rubygems"} {
		_, err := Read(client)
		if err == nil || !strings.HasSuffix(err.Error(), "is malformed at line 2") {
			t.Errorf("%s: %v", client, err)
		}
	}
}
