package integration

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (b *box) patch(args ...string) string {
	b.Helper()
	return b.succeed(b.sandboxd(append([]string{"diff"}, args...)...))
}

// unconfined runs a script in the workdir, as the user would.
func (b *box) unconfined(script string) {
	b.Helper()
	b.succeed(b.command("sh", "-ec", script))
}

// asGitSees describes each file and link in a tree, by what a patch can say of it.
func (b *box) asGitSees(top string) map[string]string {
	files := map[string]string{}
	b.must(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, top)
		switch {
		case err != nil:
		case info.Mode().IsRegular():
			files[name] = fmt.Sprintf("%o %s", info.Mode()&0o100, b.read(path))
		case info.Mode()&fs.ModeSymlink != 0:
			files[name], err = os.Readlink(path)
		}
		return err
	}))
	return files
}

// copyOfWork returns a copy of the workdir as it is now.
func (b *box) copyOfWork() string {
	b.files++
	dir := fmt.Sprint(b.dir, "/copy", b.files)
	b.succeed(b.command("cp", "-a", b.work, dir))
	return dir
}

// gitApplies asserts that a patch makes one tree like another.
func (b *box) gitApplies(patch, dir string, want map[string]string, flags ...string) {
	b.Helper()
	cmd := b.command(append([]string{b.need("git"), "apply"}, flags...)...)
	cmd.Dir = dir
	cmd.Stdin = strings.NewReader(patch)
	out := b.capture(cmd)
	if got := b.asGitSees(dir); out.status != 0 || !maps.Equal(got, want) {
		b.Fatalf("git apply %v: %s\nwant %.200q\ngot  %.200q\npatch:\n%.6000s", flags, out.stderr, want, got, patch)
	}
}

// patchLeadsBothWays runs a script, and checks its patch forwards and backwards.
func (b *box) patchLeadsBothWays(script string) string {
	b.Helper()
	old := b.copyOfWork()
	before := b.asGitSees(old)
	b.run("-c", "set -e\n"+script).clean()
	patch := b.patch()
	after := b.asGitSees(b.work)
	b.gitApplies(patch, old, after, "--allow-empty")
	b.gitApplies(patch, old, before, "--allow-empty", "-R")

	var answer struct{ Patch string }
	b.must(json.Unmarshal([]byte(b.patch("--json")), &answer))
	b.gitApplies(answer.Patch, old, after, "--allow-empty")
	return patch
}

func TestPatchIsTakenByGitBothWays(t *testing.T) {
	t.Parallel()
	const oddNames = `for n in 'a b' ' c ' 'q"uo\te' "$(printf 'new\nline')" "$(printf 't\tb')" "$(printf 'caf\351')" é -x 'a b/ c'; do n=$(echo "$n" | tr / _)`
	cases := []struct{ name, before, script, shows string }{
		{"edits", "seq 100 >a; seq 3 >b; seq 3 >c", "sed -i '1d;50s/$/x/;$d' a; rm b; : >c; mkdir -p d/e; seq 2 >d/e/f", "-50\n+50x\n"},
		{"empty", ": >a; : >b; : >c", "rm a; echo x >b; mv c d; : >e", "deleted file mode 100644"},
		{"renames", "seq 9 >a; mkdir d; seq 8 >d/f; seq 7 >z", "mv a b; mv d e; mv z y; echo more >>y", "rename from d/f\nrename to e/f"},
		{"swap", "echo 1 >a; echo 2 >b", "mv a t; mv b a; mv t b", "rename from b\nrename to a"},
		{"onto", "echo 1 >a; echo 2 >b; echo 3 >y; echo 4 >z", "mv a b; mv z y", "rename from a\nrename to b"},
		{"rotation", "echo 1 >log; echo 2 >log.1; echo 3 >log.2", "mv log.1 log.2; mv log log.1; echo 0 >log", "rename to log.2"},
		{"modes", "echo 1 >a; echo 2 >b; echo 3 >c; echo 4 >d; chmod +x b d", "chmod +x a c; chmod -x b; mv c e; echo 5 >>d; cp d f", "new mode 100755"},
		{"links", "ln -s x a; ln -s x b; ln -s x c", "rm a; ln -sfn y b; mv c d; ln -s \"$(printf '/n\\351')\" e", "new file mode 120000"},
		{"types", "echo 1 >a; ln -s x b; echo 2 >c; mkdir d f; echo 3 >d/f; ln -s d e; echo 4 >f/g",
			"rm -r a b c d e f; ln -s y a; echo 4 >b; mkdir c e; echo 5 >c/f; echo 6 >d; echo 7 >e/f; ln -s c f", "deleted file mode 120000"},
		{"endings", `printf 'a\nb' >a; printf 'a\n' >b; printf 'a\r\nb\r\n' >c; printf 'a\nb' >d; printf 'a\n' >e`,
			`echo >>a; printf a >b; printf 'a\r\nc\r\n' >c; printf 'x\nb' >d; printf 'a\r\n' >e`, `\ No newline at end of file`},
		{"binary", `head -c 3000 /dev/urandom >a; printf '\0' >b; echo text >c; printf 'x\0' >d`,
			`printf '\0' >>a; rm b; printf '\0' >c; mv d e; printf y >>e; head -c 99 /dev/zero >f; printf 'caf\351\n' >g`, "GIT binary patch"},
		{"names", oddNames + `; echo 1 >"./$n"; echo 2 >"./$n.old"; : >"./$n.mode"; done`,
			oddNames + `; echo 3 >>"./$n"; mv "./$n.old" "./$n.new"; chmod +x "./$n.mode"; : >"./$n.empty"; done`, `"b/caf\351"`},
		{"lookalike", `printf -- '-- a/x\n' >a`, `printf '++ b/y\n@@ -1 +1 @@\ndiff --git a/z b/z\n\\ No newline\n' >a`, "+diff --git a/z"},
		{"many lines", "yes | head -n 100000 >a; yes | head -n 600000 >b", "sed -i '0~2s/y/n/' a; echo n >>b", "GIT binary patch"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			eachUser(t, func(b *box) {
				b.unconfined(c.before)
				patch := b.patchLeadsBothWays(c.script)
				b.mentions(patch, c.shows)
				b.lacks(patch, "Not shown")
			})
		})
	}
}

func TestPatchOfRandomChangesIsTakenByGit(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(17, 1))
	names := []string{"a", "b", "c", "d", "a/a", "a/b", "b/a", "c/a/b"}
	steps := []string{
		"mv -T $x $y", "mv -T $x $y", "mv -T $x t && mv -T $y $x; mv -T t $y", "rm -r $x", "mkdir -p $x", "chmod +x $x", "ln -sT none/$n $x",
		"rm -f $x; seq $n >$x", "seq $n >>$x", "sed -i ${n}d $x", "mkdir -p ${x%/*}; echo $n >$x",
	}
	b := newBox(t, os.Geteuid())
	for round := range 15 {
		script := fmt.Sprintf("set +e; exec 2>/dev/null; echo %d >round\n", round)
		for range 12 {
			script += fmt.Sprintf("x=%s y=%s n=%d; %s\n", names[random.IntN(len(names))], names[random.IntN(len(names))], 1+random.IntN(12), steps[random.IntN(len(steps))])
		}
		b.patchLeadsBothWays(script + "find . -mindepth 1 -type d -empty -delete")
	}
}

func TestPatchNamesWhatGitCannotApply(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("filesystem_policy: {read_write: [%q]}", b.outside)
		b.unconfined("git init -q; echo 1 >kept; echo 2 >private; touch -d 2001-01-01 touched; echo 3 >../outside/in")
		old := b.copyOfWork()
		b.sh("echo 2 >kept; git add kept; mkdir empty; mkfifo pipe; chmod 600 private; touch touched; mv ../outside/in .; echo 4 >../outside/out; truncate -s 33M big; echo 5 >GIT~1").clean()
		patch := b.patch()
		b.mentions(patch, "# Not shown (git's own files): ", "(empty directory): created empty", "(FIFO, socket or device): created pipe",
			"attributes): metadata private", "(only the time): 1 metadata", "(outside the workdir): created "+b.outside+"/out", "(larger than 32 MiB): created big")
		b.mentions(b.patch("--", ".git"), "created .git/index")
		want := b.asGitSees(old)
		want["/kept"] = "0 2\n"
		want["/in"] = "0 3\n"
		b.gitApplies(patch, old, want)

		// The rename cannot be applied while the file that it replaced is in its way.
		b.use("undo: false")
		old = b.copyOfWork()
		b.sh("mv kept in; echo 6 >new").clean()
		patch = b.patch()
		b.mentions(patch, "(content not kept): deleted in", "left out): renamed kept => in")
		want = b.asGitSees(old)
		want["/new"] = "0 6\n"
		b.gitApplies(patch, old, want)
	})
}

func TestPatchNeverShowsAHiddenFile(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.unconfined("mkdir app; echo hush1 >app/.env; echo hush2 >arrives; echo open >plain")
		b.sh("echo hush3 >>app/.env").clean()
		b.mentions(b.patch(), " hush1\n+hush3")

		// A tool can change these, since the preset hides files for their names alone.
		b.flags = append(b.flags, "--policy", "protect-secrets")
		b.run("--run-id", "secret", "-c", "set -e; mv app moved; echo hush4 >>arrives; mv arrives .env.local; echo hush5 >.env; echo more >>plain").clean()
		b.mentions(b.patch(), "(hidden): renamed app/.env => moved/.env", "(hidden): renamed arrives => .env.local", "(hidden): created .env", "+more")
		b.lacks(b.patch()+b.patch("--json")+b.patch("--stat"), "hush")
		b.run("--run-id", "leaves", "-c", "echo hush6 >>.env; mv .env left").clean()
		b.mentions(b.patch(), "(hidden): renamed .env => left")
		b.succeed(b.sandboxd("undo", "--since", "secret"))
		b.mentions(b.patch(), "# Not shown (hidden): ", "-more")
		b.lacks(b.patch("--", "app", "arrives")+b.patch("secret")+b.patch("leaves"), "hush")
		b.lacks(b.patch(), "empty directory")
	})
}

func TestPatchOfARenameOutOfTheWorkdirLeavesRoomForANewFile(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("filesystem_policy: {read_write: [%q]}", b.mkdir(b.dir+"/zone"))
		b.unconfined("echo 1 >a; echo 2 >b; echo 3 >c")
		b.patchLeadsBothWays("mv a ../zone; echo 4 >a; mv b ../zone; mv c b")
	})
}

func TestPatchOutlastsLaterChanges(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		// These are more files than a run keeps copies of.
		b.run("--run-id", "first", "-c", "mkdir d; for n in $(seq 100 220); do echo $n >d/$n; done").clean()
		want := b.patch()
		b.lacks(want, "Not shown")
		b.write(b.work+"/d/100", "the user's own")
		for _, script := range []string{"echo later >>d/219; rm d/218", "mv d e", "mv e f", "echo later >f/217"} {
			b.run("-c", script).clean()
			if got := b.patch("first"); got != want {
				b.Fatalf("after %s the patch is\n%.1000s", script, got)
			}
		}
		b.write(b.work+"/f/220", "the user's own")
		b.mentions(b.patch("first"), "(content not kept): created d/220")
	})
}

func TestPatchArguments(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.says(b.capture(b.sandboxd("diff")), 1, "no such run")
		b.unconfined("mkdir src; seq 3 >src/a; echo 1 >src.old")
		b.run("--run-id", "edit", "-c", `seq 2 5 >src/a; mv src.old moved; printf '\0' >bin`).clean()
		b.sh("true").clean()
		want := " bin              | Bin\n src.old => moved | 0\n src/a            | 3 ++-\n 3 files changed, 2 insertions(+), 1 deletion(-)\n"
		if got := b.patch("--stat"); got != want {
			b.Errorf("want\n%sgot\n%s", want, got)
		}
		b.mentions(b.patch("--", "src.old"), "rename to moved")
		b.lacks(b.patch("edit", "--workdir", b.work, "--", "src"), "moved", "bin")
		answer := b.patch("--json", "--stat", "--", "src")
		want = fmt.Sprintf(`{"run_id":"edit","files":[{"path":"%s/src/a","change":"modified","added":2,"removed":1}]}`+"\n", b.work)
		if answer != want {
			b.Errorf("want %sgot %s", want, answer)
		}
		b.says(b.capture(b.sandboxd("diff", "absent")), 1, "no such run")
		for _, args := range [][]string{{""}, {"edit", "src"}, {"--", ""}, {"--workdir", ""}} {
			b.says(b.capture(b.sandboxd(append([]string{"diff"}, args...)...)), 125)
		}
	})
}

func TestPatchOnATerminal(t *testing.T) {
	eachTerminal(t, func(t *terminal) {
		t.run("-c", `printf 'a\033[2J\342\200\256\tb\233\r\n' >"$(printf 'n\033x')"; printf '\0' >bin; seq 50000 >z`).clean()
		t.mentions(t.patch(), "+a\x1b[2J\u202e\tb\x9b\r\n")
		const line = `+a\x1b[2J\u202e` + "\tb\ufffd" + `\r`
		diff := " " + sandboxdPath + " diff"
		t.press("TERM=xterm NO_COLOR=1 PAGER=" + diff + " -- bin n*\n").await("Binary files").await(`"b/n\033x"`).await("\n" + line + "\r\n").exits(0)
		t.press(`TERM=xterm PAGER='head -n 20 | sed "s/^/$LESS:/"'` + diff + "\n").await("FRX:\x1b[32m" + line + "\x1b[m").exits(0)
		t.press("PAGER=/absent" + diff + "\n").await("the pager").exits(125)
	})
}
