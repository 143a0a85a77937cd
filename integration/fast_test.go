package integration

import (
	"os"
	"testing"
)

func TestFastLeavesReadsToTheKernel(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.under("fast", "cat", b.write(b.work+"/a", "a")).clean().prints("a")
		b.under("fast", "sh", "-c", `head -c 5 /etc/passwd /proc/self/status -q; echo b >"$TMPDIR/b"`).clean().prints("root:Name:")

		for _, closed := range []string{b.write(b.outside+"/s", "secret"), "/etc/shadow", "/proc/1/environ"} {
			r := b.under("fast", "cat", closed).ends(1, "exited").prints("")
			b.mentions(r.Stderr, "Permission denied")
			if len(r.Violations) > 0 || r.RecordsComplete {
				b.Errorf("want no record, and a result that says so; got %s", r)
			}
		}

		b.under("fast", "touch", b.work+"/new").clean()
		b.under("fast", "touch", b.outside+"/new").blocked("file", "create", b.outside+"/new")
		b.absent(b.outside + "/new")
	})
}

func TestFastKeepsRulesThatNeedTheSupervisor(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		policy := b.policy("presets: [fast, protect-secrets]")
		b.under(policy, "cat", b.write(b.work+"/a", "a")).clean().prints("a")
		b.under(policy, "cat", b.write(b.work+"/.env", "secret")).ends(1, "exited").prints("")
	})
}

func TestFastGivesRootOnlyThePublicFiles(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		if b.run("id", "-u").Stdout != "0\n" {
			return // for anyone else, read_public is read_only
		}
		tree := b.mkdir(b.outside + "/conf")
		b.write(tree+"/open/public", "public")
		b.write(tree+"/open/private", "secret")
		b.write(tree+"/closed/public", "secret")
		for name, mode := range map[string]os.FileMode{
			"": 0o755, "/open": 0o755, "/open/public": 0o644, "/open/private": 0o600, "/closed": 0o700, "/closed/public": 0o644,
		} {
			b.must(os.Chmod(tree+name, mode))
		}
		policy := b.policy("presets: [fast]\nfilesystem_policy: {read_public: [%q]}", tree)
		b.under(policy, "cat", tree+"/open/public").clean().prints("public")
		b.under(policy, "ls", tree+"/open").clean().prints("private\npublic\n")
		b.under(policy, "cat", tree+"/open/private", tree+"/closed/public").ends(1, "exited").prints("")
		b.under(policy, "ls", tree+"/closed").ends(2, "exited").prints("")
	})
}
