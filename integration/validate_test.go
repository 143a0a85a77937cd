package integration

import (
	"fmt"
	"os"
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
		for _, c := range []struct{ wrong, warning, right string }{
			{entry(cat, "enforcement: enforce"), "has no protocol", entry(cat, "access: read-only")},
			{"network_policies: {a: {binaries: [], endpoints: [{host: a.test, port: 1}]}}", "lists no binaries", entry("/**", "")},
			{entry(b.outside+"/npm", ""), `is a script, so listing it grants nothing; list its interpreter "` + cat, entry(cat, "")},
			{entry("${workdir}/.venv/bin/python", ""), `resolves to "` + cat + `", so that program has the grant`, entry(b.outside+"/absent/python", "")},
			{entry("/bin/sh", ""), "is a shell", entry(cat, "")},
			{entry("${workdir}/bin/*", ""), "is in writable", entry("${workdir}/bin/*", "") + "\nprotect: {read_only: [bin]}"},
			{entry("/tmp/tool", ""), "is in writable", entry("/tmp/tool", "") + "\nfilesystem_policy: {read_only: [/tmp]}"},
			{"filesystem_policy: {read_only: [~/]}", "tokens in .aws", "filesystem_policy: {read_only: [~/]}\nprotect: {hidden: [~/.aws]}"},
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
