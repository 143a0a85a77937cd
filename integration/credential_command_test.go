package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

// tokenCommand binds TOKEN to a script that the tool cannot reach.
func (s *site) tokenCommand(script, keys string) {
	b := s.box
	b.need("curl")
	s.open("a.test", "")
	file := b.write(b.outside+"/token.sh", "cd "+b.outside+"\n"+script)
	b.use("credentials: {TOKEN: {from_command: [/bin/sh, %q], endpoints: [%q], %s}}", file, s.at("a.test"), keys)
}

func TestCredentialCommandRefreshesAndMasksOldValues(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, secretCore+"-1", r.Header.Get("Authorization"))
		}))
		s.tokenCommand("echo >>runs; echo "+secretCore+"-$(wc -l <runs)", "lifetime: 3s")
		b.mentions(b.keepsSecret("env").clean().Stdout, "TOKEN="+tokenPlaceholder)
		if _, err := os.Stat(b.outside + "/runs"); err == nil {
			b.Error("the command ran although nothing needed it")
		}
		b.keepsSecret(curlBearer+" $u/a; sleep 3; "+curlBearer+" $u/b", "u="+s.url).clean()
		s.got("GET /a Bearer "+secretCore+"-1", "GET /b Bearer "+secretCore+"-2")
	})
}

func TestCredentialCommandThatFailsLeavesARecord(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		s.tokenCommand(fmt.Sprintf("echo %s; echo %[1]s >&2; exit 3", secretCore), "")
		v := b.keepsSecret(curlBearer+" $u/a; curl -sS $u/b", "u="+s.url).blocked("http", "GET", s.at("a.test")+"/a")
		b.mentions(v.Reason, "TOKEN", "its command", "exit status 3")
		s.got("GET /b")
	})
}

func TestCredentialCommandThatAToolCanWriteIsRefused(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		script := b.write(b.work+"/token.sh", "echo value")
		link := b.outside + "/link.sh"
		b.must(os.Symlink(script, link))
		b.use(`credentials: {TOKEN: {from_command: [/bin/sh, %q], endpoints: ["a.test:443"]}}`, link)
		out := b.capture(b.runCommand("--", "/bin/true"))
		if out.status != 125 || !strings.Contains(out.stderr, "which a tool could write") {
			b.Errorf("want a refusal to start, got %+v", out)
		}
	})
}
