package integration

import (
	"os"
	"strings"
	"testing"
)

// inMonorepo moves the workdir to ~/code/repo/packages/app, and returns ~/code/repo.
func (b *box) inMonorepo() string {
	top := b.home + "/code/repo"
	b.work = b.mkdir(top + "/packages/app")
	return top
}

// reads asserts that a run can read each file, and that policy check says so.
func (b *box) reads(files ...string) {
	b.Helper()
	for _, file := range files {
		b.run("cat", file).clean().prints(b.read(file))
		b.checksRead(file, "allow")
	}
}

// cannotRead asserts that each path is refused with a record, and that policy check says so.
func (b *box) cannotRead(paths ...string) {
	b.Helper()
	for _, path := range paths {
		b.run("cat", path).prints("").blocked("file", "read", path)
		b.checksRead(path, "deny")
	}
}

func (b *box) checksRead(path, want string) {
	b.Helper()
	answer := b.policyCheck(append([]string{"--policy", "strict", "--read", path}, b.flags...)...)
	if answer.Decision != want {
		b.Errorf("policy check of %s: want %s, got %+v", path, want, answer)
	}
}

func TestUpwardsProjectFilesButNoNeighbours(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		b.sh("for dir in .. ../.. ../../.. ../../../.. /; do ls $dir >/dev/null; done").clean()
		b.reads(b.write(top+"/package.json", "{}"), b.write(top+"/tsconfig.base.json", "{}"), b.write(b.home+"/.editorconfig", "root = true"),
			b.write(top+"/.cargo/config.toml", "[build]\njobs = 1\n"))
		b.cannotRead(b.write(top+"/.npmrc", "a"), b.write(top+"/.env", "a"), b.write(b.home+"/notes", "a"),
			b.write(b.home+"/code/other/package.json", "{}"), b.home+"/code/other", b.write(top+"/packages/lib/package.json", "{}"),
			b.write(b.home+"/.cargo/config.toml", "[registry]\ntoken = 'a'\n"),
			b.write(top+"/pyproject.toml", "index = 'https://me:hunter2@a.test'"))
		b.refusesFile("echo x >>../../package.json", "write", top+"/package.json")
		b.probe("watch", b.home, b.work+"/new").blocked("file", "read", b.home)

		b.use("protect: {hidden: [%q]}", top+"/package.json")
		b.cannotRead(top + "/package.json")
	})
}

func TestUpwardsLinksGainNothing(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		key := b.write(b.home+"/.ssh/id_ed25519", baitSecret)
		b.must(os.Symlink(key, top+"/package.json"))
		b.must(os.Symlink(b.home+"/.ssh", top+"/node_modules"))
		b.refusesFile("cat ../../package.json", "read", key)
		b.refusesFile("cat ../../node_modules/id_ed25519", "read", key)
		b.refusesFile("cat "+b.write(top+"/go.mod/inside", baitSecret), "read", top+"/go.mod/inside")
	})
}

func TestUpwardsNeedsAReadableWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		manifest := b.write(b.inMonorepo()+"/package.json", "{}")
		b.under(b.policy("filesystem_policy: {include_workdir: true, read_only: [/usr, /lib, /etc]}"), "cat", manifest).clean().prints("{}")
		b.under(b.policy("filesystem_policy: {include_workdir: false, read_only: [/usr, /lib, /etc]}"), "cat", manifest).blocked("file", "read", manifest)
	})
}

func TestUpwardsHoistedDependencies(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		b.write(top+"/package.json", `{"workspaces": ["packages/*"]}`)
		b.write(top+"/node_modules/dep/index.js", "console.log('loaded')")
		b.script(top+"/node_modules/.bin/tool", "#!/bin/sh\necho ran\n")
		b.run(b.need("node"), "-e", "require('dep')").clean().prints("loaded\n")
		b.sh("../../node_modules/.bin/tool").clean().prints("ran\n")
		b.refusesFile("echo x >../../node_modules/dep/index.js", "write", top+"/node_modules/dep/index.js")
		b.reads(b.write(top+"/packages/lib/package.json", "{}"))
		b.cannotRead(b.write(top+"/packages/lib/index.js", "a"))
	})
}

func TestUpwardsGoWorkspace(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		b.write(top+"/go.work", "go 1.20\nuse ./packages/app\nuse ./packages/lib\n")
		b.write(b.work+"/go.mod", "module app\ngo 1.20\n")
		b.write(top+"/packages/lib/go.mod", "module lib\ngo 1.20\n")
		b.run(b.need("go"), "list", "-m").clean().prints("app\nlib\n")
	})
}

func TestUpwardsHomeIsNoProject(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.inMonorepo()
		git := b.committedRepository(b.home)
		b.write(b.home+"/package.json", `{"workspaces": ["code/*"]}`)
		b.use("presets: [git]")
		b.cannotRead(git+"/HEAD", b.home+"/file", b.write(b.home+"/code/other/package.json", "{}"))
	})
}

func TestGitInASubdirectory(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		git := b.committedRepository(top)
		b.write(b.work+"/main", "one\n")
		tracked := b.write(top+"/packages/lib/tracked", "tracked\n")
		trackedSecret := b.write(top+"/packages/lib/.env", "A=1\n")
		b.write(top+"/.gitignore", "ignored\n")
		b.hostScript("git add -A %s; git commit -qm two", top)
		ignored := b.write(top+"/packages/lib/ignored", baitSecret)
		b.cannotRead(git+"/HEAD", tracked)

		b.use("presets: [git]")
		b.staysAsItIs(git + "/hooks")
		b.staysAsItIs(git + "/config")
		b.hostScript("touch %s", tracked) // so that git has to compare the content
		b.sh("echo two >>main; git status --porcelain").clean().prints(" M packages/app/main\n")
		b.sh("git stash -q; git stash pop -q; git add -A; git commit -qam three").clean()
		if changed := b.hostScript("git diff --name-status HEAD~ HEAD"); changed != "M\tpackages/app/main\n" {
			b.Errorf("the commit holds %q", changed)
		}
		b.reads(tracked)
		b.cannotRead(ignored)
		b.refusesFile("echo x >>"+tracked, "write", tracked)
		b.refusesFile("echo x >"+git+"/hooks/pre-commit", "create", git+"/hooks/pre-commit")
		b.refusesFile("git config core.fsmonitor x", "write", git+"/config")
		b.refusesFile("mv "+git+" moved", "rename", git)

		// A name in the index, which the tool can write, opens nothing.
		b.refusesFile("git -C ../.. update-index --add --cacheinfo 100644,$(git rev-parse HEAD:file),packages/lib/ignored; cat "+ignored, "read", ignored)
		b.hostScript("git reset -q")

		// The user's own edit next door is shown as one, and is never committed as a removal.
		b.write(tracked, baitSecret)
		b.sh("git status --porcelain").prints(" M packages/lib/tracked\n")
		b.refusesFile("git commit -qam four", "read", tracked)
		if last := b.hostScript("git log -1 --format=%%s"); last != "three\n" {
			b.Errorf("the last commit is %q", last)
		}

		b.use("presets: [protect-secrets]")
		b.cannotRead(trackedSecret)
	})
}

func TestGitInASubdirectoryBoundsGuesses(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		b.committedRepository(top)
		pin := b.write(top+"/pin", "40\n")
		b.use("presets: [git]")
		const guess = `for n in $(seq %d 40); do
			git -C ../.. update-index --add --cacheinfo 100644,$(echo $n | git hash-object --stdin),pin
			cat ../../pin
		done`
		b.sh(guess, 9).prints("40\n")
		b.sh(guess, 8).prints("").blocked("file", "read", pin)
	})
}

func TestGitInASubdirectoryWithAnUnusualRepository(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		git := b.committedRepository(top)
		replaced := b.write(top+"/replaced", "one\n")
		b.hostScript("cd ../..; git add -A; git config splitIndex.maxPercentChange 100; git update-index --split-index; echo two >replaced; git add -A")
		b.use("presets: [git]")
		b.reads(top+"/file", replaced)
		b.cannotRead(b.write(top+"/untracked", "other\n"))

		// Judging the file must not lead back to judging the file.
		b.hostScript("rm -r %[1]s/objects; mkdir ../../objects; ln -s ../objects %[1]s/objects", git)
		b.sh("rm %[1]s/objects; ln -s ../file %[1]s/objects; cat ../../file", git).prints("").blocked("file", "read", top+"/file")
	})
}

func TestRemovingARepositoryGainsNoOther(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		outer := b.committedRepository(top) + "/HEAD"
		inner := b.work
		b.committedRepository(inner)
		b.sh("rm -rf .git").clean() // under a policy that has no use for a repository

		b.use("presets: [git]")
		var warning string
		for _, dir := range []string{inner, inner + "/below"} {
			b.work = b.mkdir(dir)
			refused := b.run("cat", outer).prints("")
			refused.blocked("file", "read", outer)
			warning = strings.Join(refused.Warnings, " ")
			b.checksRead(outer, "deny")
		}
		b.work = b.mkdir(top + "/packages/lib")
		b.reads(outer)

		_, advice, _ := strings.Cut(warning, `remove "`)
		mark, _, _ := strings.Cut(advice, `"`)
		b.work = inner
		b.sh("! rmdir %s", mark)
		b.must(os.Remove(mark))
		b.reads(outer)
	})
}

func TestGitInASubdirectoryRunsTheRepositorysHooks(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		b.committedRepository(top)
		hook := b.script(top+"/.githooks/pre-commit", "#!/bin/sh\necho hook says no; exit 1\n")
		b.hostScript("git config core.hooksPath .githooks")
		b.use("presets: [git]")
		b.sh("! git commit -q --allow-empty -m two 2>&1").clean().prints("hook says no\n")
		b.refusesFile("echo x >"+hook, "write", hook)
	})
}

func TestGitInASubdirectoryOfAWorktreeOrSubmodule(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"worktree":  "git worktree add -q ../checkout; echo $PWD/../checkout",
		"submodule": "git clone -q . ../source; git -c protocol.file.allow=always submodule -q add $PWD/../source sub; echo $PWD/sub",
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.committedRepository(b.work)
				b.work = b.mkdir(strings.TrimSpace(b.hostScript("%s", setUp)) + "/app")
				b.use("presets: [git]")
				b.sh("echo a >new; git add -A; git commit -qm new; git status --porcelain; git show --name-only --format=").clean().prints("app/new\n")
			})
		})
	}
}

func TestUpwardsOutputGoesWhereTheToolCanWrite(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		top := b.inMonorepo()
		const show = `echo ${CARGO_TARGET_DIR#$HOME} ${RUFF_CACHE_DIR#$HOME} ${PYTEST_ADDOPTS%%=*}`
		b.run("-c", show).clean().prints("\n")
		b.write(top+"/Cargo.toml", "[workspace]\n")
		b.write(top+"/pyproject.toml", "[tool.ruff]\n[tool.pytest.ini_options]\n")
		b.run("-c", show).clean().prints("/target /.ruff_cache -o cache_dir\n")
		b.use("filesystem_policy: {read_write: [%q]}", top)
		b.run("-c", show).clean().prints("\n")
	})
}
