package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestValidateWarnsOfCommonMistakesAndNotOfTheirFixes(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		entry := func(binary, keys string) string {
			return fmt.Sprintf("network_policies: {a: {binaries: [{path: %q}], endpoints: [{host: a.test, port: 443, %s}]}}", binary, keys)
		}
		const cat = "/usr/bin/cat"
		b.script(b.outside+"/npm", "#!"+cat+"\n")
		b.must(os.Symlink(cat, b.mkdir(b.work+"/.venv/bin")+"/python"))
		b.write(b.home+"/.aws/credentials", "dummy")
		b.write(b.home+"/.ssh/known_hosts", "")
		for _, c := range []struct{ wrong, warning, right string }{
			{entry(cat, "enforcement: enforce"), "has no protocol", entry(cat, "access: read-only")},
			{"network_policies: {a: {binaries: [], endpoints: [{host: a.test, port: 1}]}}", "lists no binaries", entry("/**", "")},
			{entry(b.outside+"/npm", ""), `is a script, so listing it grants nothing; list its interpreter "` + cat, entry(cat, "")},
			{entry("${workdir}/.venv/bin/python", ""), `resolves to "` + cat + `", so that program has the grant`, entry(b.outside+"/absent/python", "")},
			{entry("/bin/sh", ""), "is a shell", entry(cat, "")},
			{entry("${workdir}/bin/*", ""), "is in writable", entry("${workdir}/bin/*", "") + "\nprotect: {read_only: [bin]}"},
			{entry("/tmp/tool", ""), "is in writable", entry("/tmp/tool", "") + "\nfilesystem_policy: {read_only: [/usr, /tmp]}"},
			{"filesystem_policy: {read_only: [~/]}", "tokens in .ssh, .aws", "filesystem_policy: {read_only: [~/]}\nprotect: {hidden: [~/.aws, ~/.ssh]}"},
			{"watch: writes", "saves no time, since the supervisor must still judge every read: the tool may read only its own part of /proc", "presets: [fast]"},
			{"watch: none\npresets: [protect-secrets]\nfilesystem_policy: {include_workdir: true, read_only: [/proc]}",
				"files are hidden", "watch: all\npresets: [fast, protect-secrets]"},
			{"watch: none\nfilesystem_policy: {read_only: [/proc], read_write: [/tmp]}", `its own entries in "/tmp"`, "watch: none\npresets: [fast, go]"},
			{"filesystem_policy: {read_only: [~/absent]}", "grants nothing on this host", "filesystem_policy: {read_only: [/usr]}"},
			{"filesystem_policy: {read_write: [~/absent/deeper]}", "grants nothing on this host", "filesystem_policy: {read_write: [~/absent]}"},
			{"filesystem_policy: {read_write: [/home/other/.ssh]}", "tokens in .ssh", "filesystem_policy: {read_only: [~/.ssh/known_hosts]}"},
		} {
			wrong, right := b.policy("%s", c.wrong), b.policy("%s", c.right)
			out := b.policyCommand("validate", wrong)
			b.mentions(out.stderr, "warning: "+wrong+":2", c.warning)
			b.gives(output{stdout: out.stdout, status: out.status}, output{stdout: wrong + ": valid\n"})
			b.gives(b.policyCommand("validate", right), output{stdout: right + ": valid\n"})
		}
	})
}

func TestValidateRecognisesAnotherProductsSchema(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, text := range []string{"apiVersion: v1\nkind: NetworkPolicy\nspec: {}", `{"permissions": {"allow": []}}`, "version: 1\nnetwork: {}\nfilesystem: {}"} {
			out := b.policyCommand("validate", b.write(b.work+"/other.yaml", text))
			b.mentions(out.stderr, "another product's schema")
			b.gives(output{stdout: out.stdout, status: out.status}, output{status: 1})
		}
		b.mentions(b.policyCommand("schema").stdout, `"$schema"`, `"network_policies"`)
	})
}

func TestValidateNamesWhatPastingBringsAlong(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for text, want := range map[string]string{
			"```yaml\nversion: 1\n```\n":                 ":1:1: this line is a Markdown code fence",
			"version:\u00a01\nwatch: all":                ":1:9: this is a no-break space",
			"version: 1\nprotect: {hidden: [a,\u00a0b]}": ":2:22: this is a no-break space",
		} {
			b.mentions(b.policyCommand("validate", b.write(b.work+"/p.yaml", text)).stderr, want)
		}
	})
}

func TestRunWarnsInOneLineAndLeavesAdviceToValidate(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		untidy := b.policy(`filesystem_policy: {read_only: [/absent/a, /absent/b]}
network_policies: {a: {endpoints: [{host: a.test, port: 443, tls: terminate, request_body_credential_rewrite: true}]}}`)
		b.mentions(b.policyCommand("validate", untidy).stderr, "/absent/a", "/absent/b", "deprecated", "lists no binaries", "none to rewrite")
		b.gives(b.capture(b.runCommand("--policy", "strict", "--policy", untidy, "true")), output{})

		weaker := b.policy(`network_policies: {a: {binaries: [{path: /**}], endpoints: [
  {host: a.test, port: 443, tls: skip, access: read-only, enforcement: audit}]}}`)
		said := b.capture(b.runCommand("--policy", "local", "--policy", weaker, "--workdir", b.home, "true")).stderr
		b.mentions(said, "requests are not checked", "home directory")
		if strings.Count(said, "\n") != 1 || strings.Contains(said, "sudo") {
			b.Errorf("want one line, without the doctor's advice, got %q", said)
		}
	})
}

func TestPolicyMayLeaveSystemDirectoriesToOpenShell(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		policy := b.policy(`filesystem_policy: {include_workdir: true}
network_policies: {a: {binaries: [{path: /usr/bin/curl}], endpoints: [{host: a.test, port: 443}]}}`)
		withoutStrict := func(script string) *result {
			return b.parse(b.capture(b.sandboxd("run", "--json", "--policy", policy, "-c", script)))
		}
		r := withoutStrict("echo a >f && cat f").prints("a\n")
		b.mentions(strings.Join(r.Warnings, ""), "also grants /usr")
		secret := b.write(b.outside+"/secret", "dummy")
		withoutStrict("read line <"+secret).blocked("file", "read", secret)
	})
}
