package integration

import (
	"os"
	"testing"
)

func TestContainCoreWorktree(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.committedRepository(b.work + "/new")
		b.staysAsItIs(b.outside)
		b.sh(`set -e; git -c protocol.file.allow=always submodule -q add $PWD/new deps/sub
			git mv deps/sub deps/lib; cp -r . $TMPDIR/copy; git -C $TMPDIR/copy/deps/lib status --porcelain`).clean()
		const config = ".git/modules/deps/sub/config"
		for _, value := range []string{"../.git", "../elsewhere"} {
			b.refusesFile("git config core.worktree "+value, "write", ".git/config")
		}
		b.mentions(b.refusesFile("git config -f "+config+" core.worktree ../../..", "write", config).Reason, "core.worktree")
		b.refusesFile("rm -rf deps/lib; ln -s "+b.outside+" deps/lib", "create", "deps/lib")
		b.refusesFile("rm -rf deps; ln -s "+b.outside+" deps", "create", "deps")
		b.refusesFile("mkdir ready; ln -s "+b.outside+" ready/lib; mv ready deps", "create", "deps/lib")
		b.sh("ln -s %s unrelated", b.outside).clean()
	})
}

func TestContainARepositoryUnderAnExceptedName(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.use("protect: {except: [fixtures/.env, mine/.git]}")
		b.sh("set -e; git clone -q . fixtures/.env; git init -q mine; git -C mine config core.fsmonitor x").clean()
		b.refusesFile("git -C fixtures/.env config core.fsmonitor x", "write", "fixtures/.env/.git/config")
		b.refusesFile("echo x >fixtures/.env/.git/hooks/pre-commit", "create", "fixtures/.env/.git/hooks/pre-commit")
	})
}

func TestContainARepositoryInSharedMemory(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		dir := b.tmpName("/dev/shm")
		b.sh("git clone -q . %s", dir).clean()
		b.refusesFile("git init -q "+dir+"; git -C "+dir+" config core.fsmonitor x", "write", dir+"/.git/config")
		b.refusesFile("git init -q "+dir+"; echo x >"+dir+"/.git/hooks/pre-commit", "create", dir+"/.git/hooks/pre-commit")
	})
}

func TestContainTrackedHooksInEveryCheckout(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.script(b.work+"/.githooks/pre-commit", "#!/bin/sh\n")
		b.hostScript("git add .githooks; git commit -qm hooks; git config core.hooksPath .githooks; git worktree add -q users")
		// Each run looks afresh, so nothing here rests on what an earlier call remembered.
		b.sh("git worktree add -q --no-checkout tree").clean()
		b.sh("git -C tree reset -q --hard; test -x tree/.githooks/pre-commit; git -C tree status --porcelain").clean().prints("")
		b.refusesFile("echo x >tree/.githooks/post-checkout", "create", "tree/.githooks/post-checkout")
		b.refusesFile("echo x >>tree/.githooks/pre-commit", "write", "tree/.githooks/pre-commit")
		b.refusesFile("mkdir -p ready/.githooks; echo x >ready/.githooks/pre-commit; cp tree/.git ready/", "create", "ready/.git")
		b.refusesFile("mkdir empty; : >pointer; cp pointer empty/.git; mv ready/.githooks empty/", "rename", "empty/.githooks")
		b.refusesFile("cp users/.git pointer; rm users/.git; cp pointer users/.git", "create", "users/.git")
		b.sh("git worktree remove tree").clean()
		b.absent(b.work + "/tree")
	})
}

func TestAnUnjudgedConfigurationIsNotRead(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/d/.git", "gitdir: g\n")
		b.write(b.work+"/d/g/config", "[core]\nhooksPath = named\n")
		b.sh("mkdir d/named && rmdir d/named").clean()
		b.write(b.work+"/d/g/HEAD", "ref: refs/heads/main\n")
		b.must(os.Mkdir(b.work+"/d/g/objects", 0o755))
		b.must(os.Mkdir(b.work+"/d/g/refs", 0o755))
		b.refusesFile("mkdir d/named", "create", "d/named")
	})
}
