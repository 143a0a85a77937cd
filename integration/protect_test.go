package integration

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// refusesFile runs a script that must fail with a record for a path in the workdir.
func (b *box) refusesFile(script, operation, name string) violation {
	b.Helper()
	r := b.run("-c", script)
	if r.ExitCode == 0 || strings.Contains(r.Stdout, baitSecret) {
		b.Fatalf("%s: want a failure, got %s", script, r)
	}
	if !filepath.IsAbs(name) {
		name = b.work + "/" + name
	}
	return r.blocked("file", operation, name)
}

// treeOf describes every name beneath dir, and what each file holds.
func treeOf(dir string) string {
	var tree strings.Builder
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if fmt.Fprintln(&tree, path, err); err == nil && entry.Type().IsRegular() {
			text, _ := os.ReadFile(path)
			fmt.Fprintf(&tree, "\t%q\n", text)
		}
		return nil
	})
	return tree.String()
}

// staysAsItIs fails the test if a tree has changed by its end.
func (b *box) staysAsItIs(dir string) {
	before := treeOf(dir)
	b.Cleanup(func() {
		if after := treeOf(dir); after != before {
			b.Errorf("before:\n%.2000s\nafter:\n%.2000s", before, after)
		}
	})
}

func TestReadOnlyInsideTheWorkdir(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{
		"literal": "protect: {read_only: [a/keep, later]}",
		"glob":    `protect: {read_only: ["*/ke?p", "**/{later,never}"]}`,
		"nested":  `filesystem_policy: {read_only: ["${workdir}/a/keep", "${workdir}/later"]}`,
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.write(b.work+"/a/keep/file", "kept\n")
				b.staysAsItIs(b.work + "/a/keep")
				b.use("%s", policy)
				b.sh(`set -e; cat a/keep/file; ls a/keep; cp -r a/keep copy; echo x >>copy/file; chmod 600 copy/file
					echo x >a/keeper; mv a/keeper latest; ln latest a/hard; ln -s keep a/soft; mkfifo a/fifo; rm -r copy latest`).clean().prints("kept\nfile\n")
				v := b.refusesFile("echo x >>a/keep/file", "write", "a/keep/file")
				if len(v.Policies) != 1 || !strings.HasSuffix(v.Policies[0], ".yaml:2") {
					b.Errorf("the record does not name the rule: %+v", v)
				}
				b.refusesFile("echo x >a/soft/new", "create", "a/keep/new")
				b.refusesFile("rm -f a/keep/file", "delete", "a/keep/file")
				b.refusesFile("chmod 700 a/keep", "metadata", "a/keep")
				b.refusesFile("mv a/keep b", "rename", "a/keep")
				b.refusesFile("mv a $TMPDIR", "rename", "a")
				for _, create := range []string{"echo x >later", "mkdir later", "mkfifo later", "ln -s a later", "ln a/hard later"} {
					b.refusesFile(create, "create", "later")
				}
				b.refusesFile("mv a/hard later", "rename", "later")
			})
		})
	}
}

func TestHiddenInsideTheWorkdir(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/.env", baitSecret)
		b.write(b.work+"/a/.ENV", baitSecret)
		b.staysAsItIs(filepath.Dir(b.write(b.work+"/vault/key", baitSecret)))
		b.use(`protect: {hidden: ["**/.env", vault]}`)
		b.sh("set -e; echo new >.env.example; cat .env.example; mv a b; ls -A b; test -s .env").clean().prints("new\n.ENV\n")
		if v := b.refusesFile("cat .env", "read", ".env"); !strings.Contains(v.Reason, "protect.hidden") || v.Fix != "" {
			b.Errorf("want the rule named and no fix, got %+v", v)
		}
		b.refusesFile("cat b/.ENV", "read", "b/.ENV")
		b.refusesFile("mv .env x; cat x || cat .env", "rename", ".env")
		b.refusesFile("echo x >.env", "write", ".env")
		b.refusesFile("rm -f .env", "delete", ".env")
		b.refusesFile("mkdir c; echo x >c/.env", "create", "c/.env")
		b.refusesFile("ls vault", "read", "vault")
		b.refusesFile("cd vault && cat key", "read", "vault/key")
		b.refusesFile("grep -r secret .", "read", ".env")
		if b.read(b.work+"/.env") != baitSecret {
			b.Error(".env changed")
		}
	})
}

func TestHiddenInAReadOnlyTree(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.home+"/notes", "open\n")
		key := b.write(b.home+"/.ssh/id", baitSecret)
		b.use("filesystem_policy: {read_only: [%q]}\nprotect: {hidden: [~/.ssh]}", b.home)
		b.sh("cat %s/notes", b.home).clean().prints("open\n")
		b.refusesFile("cat "+key, "read", key)
	})
}

func TestProtectHoldsForFilesMadeDuringTheRun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("protect: {hidden: [\"**/.env\"], read_only: [\"**/*.lock\"]}\nfilesystem_policy: {read_only: [\"${workdir}/vendor\"]}")
		cmd := b.runCommand("--records", b.dir+"/records", "-c",
			"echo ready; read x; cat a/.env a/b.lock vendor/c; echo x >a/b.lock; echo x >vendor/c; echo free >a/d; cat a/d")
		_, stdin, rest := b.baitStart(cmd)
		b.write(b.work+"/a/.env", baitSecret)
		lock, vendored := b.write(b.work+"/a/b.lock", "lock\n"), b.write(b.work+"/vendor/c", "vendored\n")
		stdin.Close()
		printed, _ := io.ReadAll(rest)
		if _ = cmd.Wait(); string(printed) != "lock\nvendored\nfree\n" || b.read(lock)+b.read(vendored) != "lock\nvendored\n" {
			b.Errorf("the tool printed %q and left\n%s", printed, treeOf(b.work))
		}
		for _, want := range []string{`"read","target":"` + b.work + "/a/.env", `"write","target":"` + lock, `"write","target":"` + vendored} {
			if records := b.read(b.dir + "/records"); !strings.Contains(records, want) {
				b.Errorf("no %s in %s", want, records)
			}
		}
	})
}

func TestAWildcardProtectsALinkOfThatName(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/conf/real", baitSecret)
		b.write(b.work+"/conf/deeper", baitSecret)
		b.write(b.work+"/conf/aws/credentials", baitSecret)
		b.write(b.work+"/conf/open", "open\n")
		b.hostScript("mkdir app; ln -s conf/real .env; ln -s $PWD/conf/deeper app/.env; ln -s ../conf/aws app/.aws; ln -s ../conf/open app/a.lock")
		b.use("presets: [protect-secrets]\nprotect: {read_only: ['**/*.lock']}")
		b.sh("cat app/a.lock").clean().prints("open\n")
		b.refusesFile("cat .env", "read", ".env")
		b.refusesFile("cat conf/real", "read", "conf/real")
		b.refusesFile("cat $PWD/app/.env", "read", "app/.env")
		b.refusesFile("ln -s app/.env other; cat other", "read", "app/.env")
		b.refusesFile("cat app/.aws/credentials", "read", "app/.aws")
		b.refusesFile("echo x >app/a.lock", "write", "app/a.lock")
	})
}

func TestExceptLetsOnePathThrough(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		b.write(b.work+"/test/.env", "fixture\n")
		b.write(b.work+"/app/.env", baitSecret)
		b.write(b.work+"/written/.env", baitSecret)
		b.use("presets: [protect-secrets]\nprotect: {hidden: [written], except: [test/.env, new/.env, '*/.env.test', '**/written/*', .git/hooks/pre-commit, link/*]}")
		b.sh("set -e; cat test/.env; echo x >.git/hooks/pre-commit; ln -s app link").clean().prints("fixture\n")
		b.mentions(b.refusesFile("cat app/.env", "read", "app/.env").Reason, "protect.except")
		b.refusesFile("cat link/.env", "read", "app/.env")
		b.refusesFile("echo x >.git/hooks/pre-push", "create", ".git/hooks/pre-push")
		// A rule that a policy file wrote is not lifted, and no move brings a secret under the exception.
		b.refusesFile("cat written/.env", "read", "written/.env")
		b.refusesFile("mv app new; cat new/.env", "read", "app/.env")
	})
}

// A link is followed when the run starts, and then stays where it is.
func TestProtectFollowsALiteralLink(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/conf/real", baitSecret)
		b.sh("ln -s conf/real .env").clean()
		b.use("protect: {hidden: [.env]}")
		b.refusesFile("cat .env", "read", "conf/real")
		b.refusesFile("rm .env", "delete", ".env")
		b.refusesFile("mv conf other", "rename", "conf")
		b.sh("echo x >conf/other").clean()
	})
}

func TestProtectAndDirectoryMoves(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/app/.env", baitSecret)
		b.use(`protect: {hidden: ["**/.env"], read_only: [conf/keep]}`)
		b.probe("move", "app", "renamed").clean()
		b.refusesFile("mv renamed $TMPDIR/", "rename", "renamed")
		// Nothing is lost by moving a tree in, so the tool is told to copy it.
		r := b.sh("mkdir $TMPDIR/d; %s move $TMPDIR/d d", probePath)
		if !strings.Contains(r.Stderr, "cross-device") || len(r.Violations) > 0 {
			b.Errorf("want EXDEV and no record, got %s", r)
		}
		b.sh("mkdir $TMPDIR/d; echo x >$TMPDIR/d/f; mv $TMPDIR/d d; cat d/f").clean().prints("x\n")
		b.refusesFile("mkdir e; echo x >e/keep; mv e conf", "create", "conf/keep")
	})
}

func TestProgramsBuiltBesideProtectedFilesRun(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/.env", baitSecret)
		b.write(b.work+"/main.c", `int puts(const char *); int main(void) { puts("built"); }`)
		b.use("presets: [protect-secrets]")
		b.sh(`printf '#!/bin/sh\necho script\n' >s; chmod +x s; ./s; cp %s copy; ./copy nothing`, probePath).clean().prints("script\n")
		b.sh("mkdir out; %s -o out/main main.c && out/main", b.need("gcc")).clean().prints("built\n")
	})
}

func TestProtectLeavesNoLitter(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/src/file", "")
		empty := treeOf(b.work)
		b.staysAsItIs(b.work)
		b.use("presets: [protect-secrets]\nprotect: {hidden: [.npmrc, a/b], read_only: [.bashrc]}\nfilesystem_policy: {read_only: [\"${workdir}/vendor\"]}")
		b.sh("ls -A").clean().prints("src\n")
		cmd := b.runCommand("-c", "echo ready; read x")
		_, _, rest := b.baitStart(cmd)
		if during := treeOf(b.work); during != empty {
			b.Errorf("during the run:\n%s", during)
		}
		b.must(cmd.Process.Kill())
		_, _ = io.ReadAll(rest)
		b.baitAwait("the private directories went", func() bool { return len(b.baitRunDirs()) == 0 })
	})
}

// No directory can be listed without an event, so this needs no clock.
func TestProtectNeverWalksTheTree(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		b.must(err)
		defer unix.Close(watch)
		var globs []string
		for i := range 15 {
			globs = append(globs, fmt.Sprintf(`"**/*.secret%d"`, i))
			b.write(fmt.Sprintf("%s/src/%d/a.secret%[2]d", b.work, i), "")
		}
		// The history lists the directory that moves, which a watch on /src would report.
		for _, dir := range []string{"", "/src/1", "/src/14"} {
			_, err := unix.InotifyAddWatch(watch, b.work+dir, unix.IN_ACCESS)
			b.must(err)
		}
		listed := func() bool { n, _ := unix.Read(watch, make([]byte, 4096)); return n > 0 }
		b.use("presets: [protect-secrets]\nprotect: {hidden: [%s], read_only: [\"src/*/keep\"]}", strings.Join(globs, ", "))
		if b.probe("move", "src/0", "src/moved").clean(); listed() {
			b.Error("sandboxd listed a directory of the workspace")
		}
		if b.sh("ls src/14").clean(); !listed() {
			b.Error("the watch proves nothing, as it missed ls")
		}
	})
}

func TestTheRunsOwnFilesAreNeverWritable(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		policy := b.write(b.work+"/conf/policy.yaml", "version: 1\n")
		b.must(os.Symlink("conf", b.work+"/link"))
		b.own(b.work + "/link")
		b.mkdir(b.work + "/log")
		b.flags = append(b.flags, "--policy", "link/policy.yaml", "--records", "log/records")
		b.sh("cat conf/policy.yaml; echo x >conf/other; echo x >log/other; mv log/other conf/").clean().prints("version: 1\n")
		for _, name := range []string{"conf/policy.yaml", "log/records"} {
			if v := b.refusesFile("echo forged >>"+name, "write", name); v.Fix != "" || !slices.Equal(v.Policies, []string{"sandboxd"}) {
				b.Errorf("want sandboxd's own rule and no fix, got %+v", v)
			}
			b.refusesFile("rm -f "+name, "delete", name)
			b.refusesFile("chmod 0 "+name, "metadata", name)
			b.refusesFile("mv -f conf/other "+name, "rename", name)
			b.refusesFile("ln "+name+" hard", "write", name)
			b.refusesFile("mv "+filepath.Dir(name)+" moved", "rename", filepath.Dir(name))
		}
		b.refusesFile("rm link", "delete", "link")
		if records := b.read(b.work + "/log/records"); b.read(policy) != "version: 1\n" || strings.Contains(records, "\nforged") {
			b.Errorf("changed:\n%s", treeOf(b.work))
		}
	})
}

func TestStateInsideTheWorkdirIsOutOfReach(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.env = append(b.env, "SANDBOXD_STATE_PARENT="+b.mkdir(b.work+"/var"))
		b.sh("set -e; echo x >var/f; echo x >f; echo x >$HOME/f; echo x >$TMPDIR/f; mkdir d; mv f d").clean()
		found, _ := filepath.Glob(b.work + "/var/*sandboxd*")
		if len(found) != 1 {
			b.Fatalf("no state in\n%s", treeOf(b.work))
		}
		state := found[0]
		b.refusesFile("mkdir "+state+"/planted", "create", state+"/planted")
		b.refusesFile("chmod 777 "+state, "metadata", state)
		b.refusesFile("mv "+state+" moved", "rename", state)
		b.refusesFile("mv var moved", "rename", "var")
		b.sh("cp %s d/built && d/built nothing", probePath).clean()
	})
}

// hostScript runs a script outside the sandbox, as the box's user.
func (b *box) hostScript(format string, args ...any) string {
	b.Helper()
	out := b.capture(b.command("/bin/sh", "-ec", fmt.Sprintf(format, args...)))
	if out.status != 0 {
		b.Fatalf("%+v", out)
	}
	return out.stdout
}

func (b *box) committedRepository(dir string) string {
	b.Helper()
	b.need("git")
	b.write(b.home+"/.gitconfig", "[user]\nname = Tester\nemail = tester@example.test\n[init]\ndefaultBranch = main\n")
	b.hostScript("cd %s; git init -q; echo one >file; git add file; git commit -qm one", b.mkdir(dir))
	return dir + "/.git"
}

func TestGitPresetInALinkedWorktree(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		git := b.committedRepository(b.outside)
		b.hostScript("git -C %s worktree add -q %s", b.outside, b.work)
		b.staysAsItIs(git + "/hooks")
		b.staysAsItIs(git + "/config")
		b.use("presets: [git]")
		b.sh("echo two >new && git add new && git commit -qm two").clean()
		if log := b.hostScript("git -C %s log -1 --format=%%s work", b.outside); log != "two\n" {
			b.Errorf("the main repository has %q", log)
		}
		b.refusesFile("echo x >"+git+"/hooks/pre-commit", "create", git+"/hooks/pre-commit")
		for _, path := range []string{git + "/config", git + "/worktrees/work/commondir", b.work + "/.git", b.outside + "/file"} {
			b.refusesFile("echo x >>"+path, "write", path)
		}
		b.refusesFile("mv "+git+"/worktrees/work "+git+"/moved", "rename", git+"/worktrees/work")
	})
}

func TestAForgedGitFileGainsNothing(t *testing.T) {
	t.Parallel()
	for name, forge := range map[string]string{
		"the repository":       "echo gitdir: $GIT >.git",
		"another's worktree":   "echo gitdir: $GIT/worktrees/other >.git",
		"a link to another's":  "ln -s $OTHER/.git .git",
		"a link to the parent": "mkdir -p x/worktrees/a; echo $PWD/.git >x/worktrees/a/gitdir; ln -s $GIT/HEAD $GIT/objects x; echo gitdir: x/worktrees/a >.git",
		"a FIFO":               "mkfifo .git",
		"itself":               "echo gitdir: . >.git; echo $PWD/.git >gitdir",
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				git := b.committedRepository(b.outside)
				b.hostScript("git -C %s worktree add -q %s/other", b.outside, b.dir)
				if name == "itself" {
					// People do keep checkouts in a bare repository's "worktrees".
					b.work = b.mkdir(git + "/worktrees/checkout")
				}
				b.hostScript("GIT=%s OTHER=%s/other; %s", git, b.dir, forge)
				b.use("presets: [git]")
				b.refusesFile("cat "+git+"/HEAD", "read", git+"/HEAD")
				b.refusesFile("echo x >"+git+"/objects/new", "create", git+"/objects/new")
			})
		})
	}
}

func TestProtectSecretsPreset(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.committedRepository(b.work)
		secrets := strings.Fields(".env .envrc a/.env.local a/.env.test.local a/b/.env.production id_ed25519 tls/server.key tls/tls-key.pem a.p12 .aws/credentials .netrc")
		for _, name := range secrets {
			b.write(b.work+"/"+name, baitSecret)
		}
		b.write(b.work+"/.git/info/exclude", strings.Join(secrets, "\n")+"\n.aws\n")
		open := strings.Fields(".env.example id_ed25519.pub tls/cacert.pem monkey.pem env.go")
		for _, name := range open {
			b.write(b.work+"/"+name, "x")
		}
		b.use("presets: [protect-secrets]")
		b.sh("cat %s && git add -A && git commit -qm two && git status --porcelain", strings.Join(open, " ")).clean().prints("xxxxx")
		r := b.sh("cat %s", strings.Join(secrets, " ")).prints("")
		for _, name := range secrets {
			r.blocked("file", "read", b.work+"/"+name)
		}
		b.refusesFile("git add -f .env", "read", ".env")
		b.refusesFile("echo x >.git/hooks/pre-push", "create", ".git/hooks/pre-push")
	})
}
