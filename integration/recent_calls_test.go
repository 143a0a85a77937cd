package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOpenat2ResolvesAsTheKernelDoes(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		root := b.work + "/root"
		b.write(root+"/dir/file", "inner")
		b.write(root+"/above", "inner")
		b.write(b.work+"/above", "outer")
		b.write(root+"/only-in-the-root/file", "inner")
		for name, target := range map[string]string{
			"near": "dir/file", "up": "../above", "absolute": root + "/dir/file", "rooted": "/only-in-the-root", "loop": "loop",
			"dir/back": "../dir/../near", "dir/far": "../../root/dir", "dangling": "dir/new", "dangling-up": "../new", "dir/dangling": "../new",
		} {
			b.must(os.Symlink(target, root+"/"+name))
		}
		args := append([]string{"resolve-all", root}, strings.Fields(
			". dir dir/ dir/file dir/file/ dir/../dir/file .. ../above ../root/dir/file near up absolute rooted/file loop dir/back dir/far/file "+
				"dir/new ../new dangling dangling-up dir/dangling absent/file /only-in-the-root/file /proc/self/cwd/above "+root+"/near")...)
		bare := b.capture(b.command(append([]string{probePath}, args...)...))
		want := strings.Split(bare.stdout, "\n")
		inside := b.capture(b.runCommand(append([]string{"--", probePath}, args...)...))
		got := strings.Split(inside.stdout, "\n")
		if len(got) != len(want) || !strings.Contains(bare.stdout, "near 0x0 0x8: "+root+"/dir/file\n") {
			b.Fatalf("got %d answers, and %d without the sandbox: %s %s", len(got), len(want), inside.stderr, bare.stderr)
		}
		for i := range want {
			if got[i] != want[i] {
				b.Errorf("got %s, want %s", got[i], want[i])
			}
		}
	})
}

func TestOpenat2KeepsToThePolicy(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("presets: [protect-secrets]")
		own := b.write(b.work+"/own", "")
		b.probe("open-how", own, fmt.Sprint(unix.O_RDWR)).clean()
		for _, path := range []string{b.write(b.outside+"/file", ""), b.write(b.work+"/.env", "KEY=1")} {
			b.probe("open-how", path, fmt.Sprint(unix.O_RDONLY)).ends(1, "exited").blocked("file", "read", path)
			// Landlock asks no right of this access mode.
			b.probe("open-how", path, fmt.Sprint(unix.O_ACCMODE)).ends(1, "exited").blocked("file", "write", path)
			r := b.probe("open-how", path, fmt.Sprint(unix.O_PATH))
			if !strings.Contains(r.Stderr, unix.ENOSYS.Error()) || len(r.Violations) > 0 {
				b.Errorf("want the caller sent back to openat, got %s", r)
			}
		}
	})
}

func TestAccessAgreesWithOpen(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{
		"watched":       "watch: all",
		"reads-skipped": "watch: writes\nfilesystem_policy: {read_only: [/proc, /etc]}",
		"hidden-files":  "presets: [protect-secrets]",
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.use("%s", policy)
				readOnly := b.write(b.dir+"/shelf/file", "")
				b.use("filesystem_policy: {read_only: [%q]}", b.dir+"/shelf")
				b.must(os.Symlink(b.write(b.outside+"/file", ""), b.work+"/link"))
				b.probe("ask-access", b.write(b.work+"/own", ""), b.work, "/dev/null").clean().prints(strings.Repeat("true true ", 3))
				b.probe("ask-access", readOnly, b.dir+"/shelf", b.write(b.work+"/.mcp.json", "{}")).prints(strings.Repeat("true false ", 3))
				b.probe("ask-access", b.outside+"/file", b.outside, "link", "absent").prints(strings.Repeat("false false ", 4))
				b.probe("ask-access", b.write(b.work+"/.env", "KEY=1"), "/proc/self/status", "/dev/shm", "/etc/passwd").ends(0, "exited")
			})
		})
	}
}

func TestAccessIsRecordedOnlyToExplainAFailure(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for i := range 10 {
			b.write(fmt.Sprint(b.outside, "/file", i), "")
		}
		skipAll := fmt.Sprintf("for i in 0 1 2 3 4 5 6 7 8 9; do test -r %s/file$i || echo -n .; done", b.outside)
		b.sh("%s", skipAll).clean().prints("..........")
		if r := b.sh("%s; exit 1", skipAll); len(r.Violations) != 3 {
			b.Errorf("want the last three probes, got %s", r)
		}
		// sort asks first, and gives up.
		r := b.run("--", b.need("sort"), b.outside+"/file0").ends(2, "exited")
		if v := r.blocked("file", "read", b.outside+"/file0"); v.Fix == "" || !strings.HasSuffix(v.Binary, "/sort") {
			b.Errorf("want a fix and the program, got %+v", v)
		}
	})
}

// agreesWithBare runs a probe that an older kernel may fail, but only as it does outside.
func (b *box) agreesWithBare(args ...string) (works bool) {
	b.Helper()
	bare := b.capture(b.command(append([]string{probePath}, args...)...))
	if bare.status != 0 {
		b.Logf("this kernel cannot do %s: %s", args[0], bare.stderr)
		return false
	}
	b.probe(args...).clean().prints(bare.stdout)
	return true
}

func TestRecentCallsOnItselfWork(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.eachSetting(func(b *box) {
			if len(b.wrap) > 0 {
				return // another filter decides
			}
			b.agreesWithBare("mseal")
			b.agreesWithBare("signal-self")
		})
	})
}

func TestRecentCallsOnFilesKeepToThePolicy(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		own := b.write(b.work+"/own", "")
		if b.agreesWithBare("setxattrat", own) {
			b.agreesWithBare("getxattrat", own)
			b.probe("removexattrat", own).clean()
			b.probe("getxattrat", own).ends(1, "exited")
			b.probe("setxattrat", own).clean()
			b.probe("getxattrat", own).clean()
		}
		b.agreesWithBare("file_setattr", own)

		path, state := b.baitFile(b.outside + "/file")
		before := state()
		for _, call := range []string{"setxattrat", "removexattrat", "file_setattr"} {
			b.probe(call, path).ends(1, "exited").blocked("file", "metadata", path)
		}
		b.probe("getxattrat", path).ends(1, "exited").prints("")
		if state() != before {
			b.Error("the file outside has changed")
		}
	})
}

func TestRecentCallsOnTheHostAreRefused(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for name, number := range map[string]string{"lsm_set_self_attr": "460", "open_tree_attr": "467", "fchroot": "472"} {
			b.probe("call", number).ends(1, "exited").blocked("syscall", name, name)
		}
	})
}
