package policies

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/internal/base/pasting"
)

func TestPastedFixesAddToAFilesSections(t *testing.T) {
	const (
		start = "version: 1\nfilesystem_policy: {read_only: &shared [/usr], read_write: *shared}\nsockets:\n"
		entry = "network_policies:\n  one: {binaries: [{path: /BIN}], endpoints: [{host: BIN.test, port: 1}]}\n"
		files = "filesystem_policy:\n  read_only: [/b]\nsockets:\n  listen: [80]\n"
	)
	text := start + strings.ReplaceAll(entry, "BIN", "x") + pasting.Heading + "\n" + files + strings.ReplaceAll(entry, "BIN", "y")
	for _, lineEnd := range []string{"\n", "\r\n"} {
		p, err := Parse("p.yaml", []byte(strings.ReplaceAll(text, "\n", lineEnd)))
		if err != nil {
			t.Fatal(err)
		}
		if len(p.Filesystem.ReadOnly) != 2 || len(p.Filesystem.ReadWrite) != 1 || len(p.Sockets.Listen) != 1 {
			t.Errorf("got %+v and %+v", p.Filesystem, p.Sockets)
		}
		if len(p.Network) != 2 || len(p.Network[0].Binaries) != 1 || len(p.Network[0].Endpoints) != 1 {
			t.Errorf("want two entries that stay apart, got %+v", p.Network)
		}
	}
	for _, repeated := range []string{
		start + files,
		start + "watch: all\n" + pasting.Heading + "\nwatch: none\n",
		start + "exec: {shell: false}\n" + pasting.Heading + "\nexec: {shell: true}\n",
	} {
		if _, err := Parse("p.yaml", []byte(repeated)); err == nil || !strings.Contains(err.Error(), "already set") {
			t.Errorf("got %v for\n%s", err, repeated)
		}
	}
}
