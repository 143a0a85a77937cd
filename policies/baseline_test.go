package policies

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/internal/base/pasting"
)

func TestSystemPathsAreAddedOnlyWhereNoneAreListed(t *testing.T) {
	for _, c := range []struct{ files, readOnly, readPublic, readWrite string }{
		{"include_workdir: true", "/usr /bin /lib /lib64", "/etc", "/tmp"},
		{"read_only: [/lib/, /etc, /tmp, /usr/local]", "/lib/ /etc /tmp /usr/local /usr /bin /lib64", "", ""},
		{"read_only: [/usr]", "/usr", "", ""},
		{"read_only: [/]", "/", "", ""},
		{"read_only: [/usr/bin/curl, /lib]", "/usr/bin/curl /lib", "", ""},
	} {
		p := mustParse(t, withHost("")+"\nfilesystem_policy: {"+c.files+"}")
		joined := func(paths []Path) string { return strings.Join(texts(paths), " ") }
		fs := p.Filesystem
		equal(t, c.files, []string{joined(fs.ReadOnly), joined(fs.ReadPublic), joined(fs.ReadWrite)}, []string{c.readOnly, c.readPublic, c.readWrite})
		equal(t, c.files+" warns", len(p.RunWarnings()) == 1, strings.Contains(c.readOnly, "/lib64"))
	}
	narrow := writeFile(t, "p.yaml", "version: 1\nfilesystem_policy: {read_only: [/opt]}")
	equal(t, "with no network", texts(must(Load(narrow)).Filesystem.ReadOnly), []string{"/opt"})
	pasted := "version: 1\nfilesystem_policy: {read_only: [/opt]}\n" + pasting.Heading + "\n" + strings.TrimPrefix(withHost(""), "version: 1\n")
	equal(t, "with a pasted fix", texts(mustParse(t, pasted).Filesystem.ReadOnly), []string{"/opt"})
	equal(t, "with another file's network", texts(must(Load(narrow, writeFile(t, "n.yaml", withHost("")))).Filesystem.ReadOnly), []string{"/opt"})
}

func TestAllowedIPsBesideAGatewayAlias(t *testing.T) {
	p := mustParse(t, `version: 1
network_policies:
  a:
    binaries: [{path: /usr/bin/curl}]
    endpoints:
      - {host: host.openshell.internal, port: 80, allowed_ips: [10.0.0.0/8, 169.254.1.2]}
      - {host: host.docker.internal, port: 80}
      - {host: localhost, port: 80}`)
	equal(t, "warnings", len(p.Warnings), 0)
	equal(t, "usable ranges", len(must(p.Network[0].Endpoints[0].Ranges())), 1)
	for _, keys := range []string{"host: a.test, allowed_ips: [169.254.1.2]", "host: host.docker.internal, allowed_ips: [nonsense]"} {
		if _, err := mustParse(t, withEndpoint("port: 80, "+keys)).Network[0].Endpoints[0].Ranges(); err == nil {
			t.Errorf("%s is usable", keys)
		}
	}
}
