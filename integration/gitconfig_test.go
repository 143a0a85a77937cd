package integration

import (
	"os"
	"testing"
)

// gitUser gives the caller a global configuration, and the workdir a repository.
func (b *box) gitUser(config string) {
	b.Helper()
	b.write(b.home+"/.gitconfig", "[user]\nname = Ada L\nemail = ada@example.test\n"+config)
	out := b.capture(b.command(b.need("git"), "init", "-q"))
	if out.status != 0 {
		b.Fatal(out.stderr)
	}
}

func TestGitFollowsTheCallersConfiguration(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.gitUser("[github]\ntoken = hunter2\n[includeIf \"gitdir:" + b.work + "/\"]\npath = job\n[filter \"up\"]\nclean = tr a-z A-Z\n")
		b.write(b.home+"/job", "[user]\nemail = ada@job.test\n[http]\nextraHeader = hunter2\n")
		b.write(b.home+"/.config/git/ignore", "private\n")
		b.write(b.home+"/.config/git/attributes", "work filter=up\n")
		b.write(b.work+"/private", "a\n")
		b.write(b.work+"/work", "a\n")
		b.env = append(b.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.name", "GIT_CONFIG_VALUE_0=Ada K")
		b.sh(`git add -A && git commit -qm One && git log --format='%%an <%%ae>' && git ls-files && git show HEAD:work && ! grep -r hunter2 ~`).
			clean().prints("Ada K <ada@job.test>\nwork\nA\n")
	})
}

func TestGitFailsWithARecordWhereItCannotFollowTheConfiguration(t *testing.T) {
	t.Parallel()
	const commit = "git add -A && git commit -qm One; git rev-list --all --count"
	for name, config := range map[string]string{
		"hook":   "[core]\nhooksPath = ~/tools\n",
		"filter": "[filter \"f\"]\nclean = ~/tools/pre-commit\n",
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.gitUser(config)
				b.script(b.home+"/tools/pre-commit", "#!/bin/sh\ncat\n")
				b.write(b.work+"/.gitattributes", "* filter=f\n")
				b.sh(commit).prints("0\n").blocked("exec", "exec", b.home+"/tools/pre-commit")
				b.use("filesystem_policy: {read_only: [~/tools]}")
				b.sh(commit).clean().prints("1\n")
			})
		})
	}
}

func TestGitSignsOrMakesNoCommit(t *testing.T) {
	t.Parallel()
	const commit = "git commit --allow-empty -qm One; git cat-file commit HEAD | grep -c ^gpgsig; git rev-list --all --count"
	eachUser(t, func(b *box) {
		key := b.mkdir(b.home+"/keys") + "/signing"
		b.capture(b.command(b.need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key))
		b.gitUser("signingKey = ~/keys/signing\n[commit]\ngpgSign = true\n[gpg]\nformat = ssh\n")
		b.sh(commit).prints("0\n0\n").blocked("file", "read", key)
		b.use("filesystem_policy: {read_only: [~/keys]}")
		b.sh(commit).prints("1\n1\n")
	})
}

func TestGitAsksForTheCallersKeyring(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("gpg")
		options := b.write(b.home+"/.gnupg/gpg.conf", "")
		b.gitUser("[commit]\ngpgSign = true\n")
		b.sh("git commit --allow-empty -qm One; git rev-list --all --count").prints("0\n").blocked("file", "read", options)
		b.sh("git commit --no-gpg-sign --allow-empty -qm One").clean()
	})
}

func TestGitConfigurationInTheWorkdirBringsNoFileIn(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.gitUser("[include]\npath = " + b.work + "/shared\n")
		secret := b.write(b.home+"/secret", "hunter2\n")
		b.write(b.work+"/shared", "[user]\nname = Shared\n[core]\nexcludesFile = ~/secret\n")
		b.mkdir(b.home + "/.config/git")
		b.must(os.Symlink(secret, b.work+"/attributes"))
		b.must(os.Symlink(b.work+"/attributes", b.home+"/.config/git/attributes"))
		b.sh("git config user.name; grep -r hunter2 ~; git add -A || echo failed").prints("Shared\nfailed\n").blocked("file", "read", secret)
	})
}

func TestGitDoesNotPassOverARepositorysFileInTheHome(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.gitUser("")
		job := b.write(b.home+"/git/job", "[user]\nname = Job\n")
		b.capture(b.command("git", "config", "include.path", "~/git/job"))
		b.sh("git config user.name").prints("").blocked("file", "read", job)
		b.use("filesystem_policy: {read_only: [~/git/job]}")
		b.sh("git config user.name").clean().prints("Job\n")
	})
}
