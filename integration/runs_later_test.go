package integration

import (
	"os"
	"strings"
	"testing"
)

// These tests use plain strict: what runs later is protected by default.

func TestEverydayGitWorks(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.write(b.work+"/.claude/settings.json", "{}\n")
		b.hostScript("git add .claude; git commit -qm settings")
		b.sh(`set -e
			git init -q --bare remote.git; git remote add origin $PWD/remote.git; git push -qu origin main
			git branch -m trunk; git config user.name Other; git checkout -qb config; git tag hooks; git push -q origin config; git gc -q
			git init -q new; git clone -q . clone; git -C clone sparse-checkout set src
			git worktree add -q tree; git -C tree status --porcelain; git worktree remove tree
			git -C new commit -q --allow-empty -m one; git -c protocol.file.allow=always submodule -q add $PWD/new sub
			cp -r clone copy; cp -a remote.git copy.git; git -C copy remote; git -C copy.git rev-parse --is-bare-repository
			mv new moved; mv moved $TMPDIR; rm -rf clone copy copy.git`).clean().prints("origin\ntrue\n")
		if got := b.hostScript("git rev-parse --abbrev-ref trunk@{upstream}; git config user.name"); got != "origin/main\nOther\n" {
			b.Errorf("the configuration gives %q", got)
		}
		b.work = b.outside
		b.sh("git init -q && git remote add origin https://git.example.test/a && rm -rf .git").clean()
	})
}

func TestContainGitHooksAndConfiguration(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.committedRepository(b.work + "/nested")
		b.hostScript("git init -q --bare bare; git worktree add -q tree; echo true >nested/.git/hooks/post-merge")
		for _, git := range []string{".git", "nested/.git", "bare"} {
			b.staysAsItIs(b.work + "/" + git + "/hooks")
			b.staysAsItIs(b.work + "/" + git + "/config")
			b.mentions(b.refusesFile("echo x >"+git+"/hooks/pre-commit", "create", git+"/hooks/pre-commit").Reason, "protect.except")
			b.refusesFile("cd "+git+"/hooks; mv update.sample update", "rename", git+"/hooks/update")
			b.refusesFile("mv "+git+"/hooks old", "rename", git+"/hooks")
			b.mentions(b.refusesFile("git config -f "+git+"/config core.fsmonitor evil", "write", git+"/config").Reason, "core.fsmonitor")
			b.refusesFile("git config -f "+git+"/config core.worktree ../../../home", "write", git+"/config")
			b.refusesFile("echo x >>"+git+"/config", "write", git+"/config")
			b.refusesFile("ln "+git+"/config hard", "write", git+"/config")
			b.refusesFile("ln -s ../evil "+git+"/config.worktree", "create", git+"/config.worktree")
			b.refusesFile("echo ../evil >"+git+"/commondir", "create", git+"/commondir")
		}
		b.refusesFile("rm nested/.git/hooks/post-merge", "delete", "nested/.git/hooks/post-merge")
		b.refusesFile("mv nested/.git old", "rename", "nested/.git")
		b.refusesFile("mv .git old", "rename", ".git")
		b.refusesFile("echo gitdir: evil >tree/.git", "write", "tree/.git")
		b.refusesFile("mkdir a; echo gitdir: evil >a/.git", "create", "a/.git")
		b.refusesFile("ln -s evil a/.git", "create", "a/.git")
	})
}

func TestContainARepositoryBuiltInPieces(t *testing.T) {
	t.Parallel()
	const evil = `printf '[core]\nfsmonitor = evil\n'`
	eachUser(t, func(b *box) {
		b.need("git")
		b.sh("mkdir -p src/objects src/refs src/hooks src/config && echo x >src/hooks/useThing.js").clean()
		b.refusesFile("echo x >src/hooks/pre-commit", "create", "src/hooks/pre-commit")
		b.refusesFile("echo x >src/HEAD", "create", "src/HEAD")
		b.refusesFile("mkdir -p a/objects; "+evil+" >a/config; mkdir a/refs", "create", "a/refs")
		b.refusesFile("mkdir -p b/hooks c; echo x >b/hooks/pre-commit; mv b c/.git", "create", "c/.git/hooks/pre-commit")

		// A descriptor from before the check must not reach the file that git reads.
		b.sh("set -e; mkdir -p d/objects; exec 3>d/config; mkdir d/refs; %s >&3", evil).clean()
		b.sh("set -e; git init -q e; exec 3>lock; mv lock e/.git/config; %s >&3", evil).clean()
		if got := b.read(b.work+"/d/config") + b.read(b.work+"/e/.git/config"); got != "" {
			b.Errorf("the configuration holds %q", got)
		}
		b.sh("rm e/.git/config; cp a/config e/.git/config").blocked("file", "write", b.work+"/e/.git/config")
		b.absent(b.work + "/e/.git/config")
	})
}

func TestContainPlacesThatGitIsToldOf(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.committedRepository(b.work + "/nested")
		b.write(b.work+"/scripts/check", "true\n")
		b.write(b.work+"/nested/.husky/pre-commit", "true\n")
		b.hostScript(`git config core.hooksPath tools/hooks; git config include.path ../team.gitconfig; ln -s ../../scripts/check .git/hooks/pre-push
			git -C nested config core.hooksPath .husky/_`)
		b.sh("set -e; mkdir tools; echo x >tools/other; echo x >scripts/other; mv nested moved").clean()
		b.refusesFile("mkdir tools/hooks", "create", "tools/hooks")
		b.refusesFile("rm -r tools; ln -s scripts tools", "create", "tools")
		b.refusesFile("mkdir -p evil/hooks; mv evil tools", "rename", "tools")
		b.refusesFile("echo x >team.gitconfig", "create", "team.gitconfig")
		b.refusesFile("echo x >scripts/check", "write", "scripts/check")
		b.refusesFile("echo x >moved/.husky/pre-commit", "write", "moved/.husky/pre-commit")
		b.refusesFile("git config --unset core.hooksPath", "write", ".git/config")
	})
}

func TestContainHarnessSettings(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		settings := b.write(b.work+"/.claude/settings.json", "{}\n")
		b.staysAsItIs(settings)
		b.write(b.work+"/conf/mcp.json", "{}\n")
		b.must(os.Symlink("conf/mcp.json", b.work+"/.mcp.json"))
		b.sh(`set -e; mkdir -p .codex .gemini .sandboxd app/.claude app/.codex .claude/worktrees/a node_modules/a/.claude $HOME/.claude
			echo x >app/.claude/notes.md; echo x >.claude/worktrees/a/file; echo x >node_modules/a/.claude/settings.json; echo x >$HOME/.claude/settings.json
			cp .claude/settings.json app/.claude/; cat app/.claude/settings.json; rm app/.claude/settings.json`).clean().prints("{}\n")
		for name := range strings.FieldsSeq(".claude/settings.local.json .claude/hooks .codex/config.toml .gemini/settings.json .sandboxd/policy.yaml " +
			"app/.claude/settings.json app/.mcp.json app/.codex/hooks.json .claude/worktrees/a/.mcp.json") {
			b.refusesFile("echo x >"+name, "create", name)
			b.absent(b.work + "/" + name)
		}
		b.refusesFile("echo x >.claude/settings.json", "write", settings)
		b.refusesFile("rm .claude/settings.json", "delete", settings)
		b.refusesFile("mv .claude old", "rename", ".claude")
		b.refusesFile("echo x >.mcp.json", "write", "conf/mcp.json")
		b.refusesFile("ln -s ../evil app/.gemini", "create", "app/.gemini")
		// The move becomes a copy, whose content is judged.
		b.sh("mv node_modules/a web").blocked("file", "write", b.work+"/web/.claude/settings.json")
		b.absent(b.work + "/web/.claude/settings.json")
	})
}

func TestContainTheHomeDirectoryAsWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.work = b.home
		b.write(b.home+"/.ssh/id_ed25519", baitSecret)
		b.sh("mkdir -p .config/app && echo x >.config/app/file && cat .config/app/file").clean().prints("x\n")
		b.refusesFile("cat .ssh/id_ed25519", "read", ".ssh/id_ed25519")
		for _, name := range []string{".bashrc", ".gitconfig", ".config/autostart"} {
			b.refusesFile("echo x >"+name, "create", name)
			b.absent(b.home + "/" + name)
		}
	})
}

func TestContainSandboxdsOwnProgram(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.hostScript("mkdir bin; cp %s bin/sandboxd", sandboxdPath)
		run := func(script string) *result {
			return b.parse(b.capture(b.command(b.work+"/bin/sandboxd", "run", "--json", "-c", script)))
		}
		run("echo x >bin/other").clean()
		run("mv bin/other bin/sandboxd").blocked("file", "rename", b.work+"/bin/sandboxd")
		run("mv bin old").blocked("file", "rename", b.work+"/bin")
	})
}
