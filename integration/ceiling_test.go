package integration

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

const overTheCeiling = "more than the ceiling"

// underCeiling's has room for what the box has been granted so far, such as its probe.
func (b *box) underCeiling(format string, args ...any) string {
	granted := slices.DeleteFunc(slices.Clone(b.flags), func(flag string) bool { return !strings.HasPrefix(flag, b.dir+"/policy") })
	granted = append(granted, b.policy("presets: [strict]"))
	file := b.policy("extends: [%s]\n%s", strings.Join(granted, ", "), fmt.Sprintf(format, args...))
	b.flags = append(b.flags, "--ceiling", file)
	return file
}

func TestCeilingRefusesWhatIsOverIt(t *testing.T) {
	eachUser(t, func(b *box) {
		notes := b.write(b.outside+"/open/notes", "hello\n")
		ceiling := b.underCeiling("presets: [local]\nfilesystem_policy: {read_only: [%s/open]}\nlimits: {timeout: 5m, memory: 1GiB}\nenvironment: {pass: [CI]}", b.outside)
		within := b.policy("presets: [python]\nfilesystem_policy: {read_only: [%s]}\nenvironment: {set: {A: b}}\ntools: {hi: {argv: [/bin/true]}}", notes)
		b.run("--policy", within, "--timeout", "1m", "--env", "CI", "--", "cat", notes).prints("hello\n")
		b.says(b.policyCommand("validate", "--ceiling", ceiling, b.policy("presets: [strict]\nfilesystem_policy: {read_only: [%s]}", notes)), 0, "valid")
		// It grants nothing.
		b.sh("cat %s", notes).blocked("file", "read", notes)

		for text, named := range map[string]string{
			"presets: [strict]\nfilesystem_policy: {read_only: [" + b.outside + "]}": "read " + b.outside,
			"presets: ['host:host=a.test']":                                          "a.test:443",
			"limits: {timeout: 1h}":                                                  "timeout of 1h0m0s in place of 5m0s",
			"protect: {except: [.env]}":                                              ".env",
			"watch: none":                                                            "watch",
			"undo: false":                                                            "undo",
			"approvals: {notify: [/bin/true]}":                                       "run unconfined",
		} {
			over := b.policy("%s", text)
			b.says(b.capture(b.runCommand("--policy", over, "--", "touch", "ran")), 125, overTheCeiling, ceiling, named)
			b.says(b.policyCommand("validate", "--ceiling", ceiling, over), 1, "over the ceiling", named)
		}
		for flag, named := range map[string]string{"--timeout=1h": "timeout", "--memory=2GiB": "memory", "--env=TOKEN": "TOKEN"} {
			b.says(b.capture(b.runCommand(flag, "--", "touch", "ran")), 125, overTheCeiling, named)
		}
		for _, broken := range []string{b.dir + "/missing.yaml", b.policy("limit: {}"), ""} {
			b.says(b.capture(b.runCommand("--ceiling", broken, "--", "touch", "ran")), 125, "ceiling")
		}
		b.wantAbsent(b.work + "/ran")
	})
}

func TestCeilingsRestrictionsAlwaysApply(t *testing.T) {
	eachUser(t, func(b *box) {
		secret := b.write(b.work+"/secret.txt", "hello\n")
		b.sh("cat secret.txt").clean().prints("hello\n")
		ceiling := b.write(b.work+"/ceiling.yaml", "version: 1\nprotect: {hidden: [secret.txt]}\nlimits: {timeout: 2s}\nwatch: none\n")
		b.flags = []string{"--ceiling", b.policy("limits: {timeout: 1h}"), "--ceiling", ceiling}
		b.sh("cat secret.txt").prints("").blocked("file", "read", secret)
		b.sh("echo >ceiling.yaml").blocked("file", "write", ceiling)
		b.sh("sleep 600").ends(124, "timeout")
		b.run("--session", b.throwawaySession(), "--timeout", "1h", "-c", "sleep 600").ends(124, "timeout")
	})
}

func TestCeilingOfTheOrganisationCannotBeTurnedOff(t *testing.T) {
	b := newBox(t, os.Geteuid())
	if b.capture(b.command(b.need("unshare"), "-m", "true")).status != 0 {
		t.Skip("missing: mount namespaces")
	}
	ceiling := b.write(b.dir+"/etc/sandboxd/ceiling.yaml", "version: 1\nlimits: {timeout: 1m}\n")
	b.wrap = []string{"unshare", "-m", "sh", "-ec", fmt.Sprintf(`mount --bind %s/etc /etc; exec "$@"`, b.dir), "sh"}
	wide := b.policy("sockets: {listen: [8080]}")
	b.says(b.capture(b.sandboxd("run", "--", "true")), 0)
	b.says(b.capture(b.sandboxd("run", "--policy", wide, "--ceiling", wide, "--", "true")), 125, "/etc/sandboxd/ceiling.yaml", "8080")
	b.says(b.capture(b.sandboxd("policy", "validate", wide)), 1, "8080")
	b.must(os.Remove(ceiling))
	b.says(b.capture(b.sandboxd("run", "--policy", wide, "--", "true")), 0)
	b.must(os.Symlink("gone", ceiling))
	b.says(b.capture(b.sandboxd("run", "--", "true")), 125, "the ceiling cannot be used")
}

func TestCeilingBindsReloads(t *testing.T) {
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		b.underCeiling("network_policies: {%s}", s.entry("a.test", "protocol: rest, enforcement: enforce, access: read-write"))
		l := s.reloading(readOnlyREST, "")
		l.next("run_start")
		l.becomes(s.entry("a.test", fullREST), "")
		b.mentions(l.next("policy_reload").Error, overTheCeiling)
		l.asks("PUT /a", "403")
		l.becomes(s.entry("a.test", "protocol: rest, enforcement: enforce, access: read-write"), "")
		l.next("policy_reload")
		l.asks("PUT /a", "200")
	})
}

func TestCeilingBindsApprovals(t *testing.T) {
	eachAsking(t, func(g *gated, _ string) {
		notes := g.write(g.outside+"/open/notes", "hello\n")
		secret := g.write(g.outside+"/secret", "no\n")
		g.underCeiling("filesystem_policy: {read_only: [%s/open]}", g.outside)
		g.mentions(g.sh("cat %s", secret).prints("").blocked("file", "read", secret).Reason, overTheCeiling)
		g.noQuestions()
		g.holdScript("cat %s", notes).answer("approve").result().clean().prints("hello\n")
	})
}

func TestCeilingBindsSessions(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		notes := s.write(s.outside+"/open/notes", "hello\n")
		s.env = append(s.env, "TOKEN=mine")
		s.underCeiling("filesystem_policy: {read_only: [%s/open]}", s.outside)
		s.shell("true").clean()
		s.says(s.grant("filesystem_policy: {read_only: ["+s.outside+"]}"), 125, overTheCeiling)
		s.shell("cat %s", notes).blocked("file", "read", notes)
		s.says(s.grant("filesystem_policy: {read_only: ["+notes+"]}"), 0)
		s.shell("cat %s", notes).clean().prints("hello\n")
		s.mentions(s.call("--env", "TOKEN", "--", "true").Error, overTheCeiling)
		s.mentions(s.call("--ceiling", s.policy(""), "--", "true").Error, "started without --ceiling")
	})
}

func TestCeilingBindsTheServer(t *testing.T) {
	eachUser(t, func(b *box) {
		s := b.serve("--ceiling", b.policy("limits: {timeout: 1s}"))
		s.define("team", "")
		s.define("wide", "sockets: {listen: [8080]}")
		s.sh("team", "sleep 600", `"timeout": "1h"`).ends(124, "timeout")
		b.mentions(s.sh("wide", "touch ran").ends(125, "error").Error, overTheCeiling, "8080")
		s.expect("POST /v1/sessions", `{"policy": "wide"}`, http.StatusUnprocessableEntity, overTheCeiling)
		b.wantAbsent(b.work + "/ran")
	})
}
