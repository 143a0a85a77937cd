package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// dryRun runs a script with --dry-run, and asserts that the workdir stays as it was.
func (b *box) dryRun(script string) *result {
	b.Helper()
	before := b.describeWorkdir()
	r := b.run("--dry-run", "-c", script)
	b.workdirIs(before)
	return r
}

// describeWorkdir lists each path's mode, number of names, and content or target.
func (b *box) describeWorkdir() string {
	b.Helper()
	var text strings.Builder
	b.must(filepath.Walk(b.work, func(path string, info fs.FileInfo, err error) error {
		b.must(err)
		held, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			held = fmt.Sprint(info.Sys().(*syscall.Stat_t).Nlink, " ", b.read(path))
		}
		fmt.Fprintf(&text, "%s %s %q\n", path[len(b.work):], info.Mode(), held)
		return nil
	}))
	return text.String()
}

func (b *box) workdirIs(want string) {
	b.Helper()
	if got := b.describeWorkdir(); got != want {
		b.Fatalf("the workdir holds\n%s\nwant\n%s", got, want)
	}
}

func (b *box) dryRunCopies() []string {
	b.Helper()
	var copies []string
	_ = filepath.WalkDir(b.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "copy" {
			copies = append(copies, path)
		}
		return nil // a guardian may be removing things meanwhile
	})
	return copies
}

func TestDryRunAndApplyEqualARealRun(t *testing.T) {
	t.Parallel()
	const setUp = `mkdir -p src/deep gone empty; for f in a b c d e f g src/deep/h gone/i; do echo $f >$f; done
		ln a a2; ln -s $PWD/b absolute; ln -s ../outside/x up; touch -d 2001-01-01 c; chmod 750 src`
	const script = `set -e; test a -ef a2; test $(date -r c +%Y) = 2001; echo more >>a; echo through >>absolute; chmod 755 c
		mv d t; mv e d; mv t e; ln f f2; sed -i s/g/G/ g; mv src lib; echo edit >>lib/deep/h; rm -r gone; echo file >gone
		rmdir empty; mkdir -p new/empty; : >new/zero; ln -s $PWD/c link; mv up up2; mkfifo pipe; chmod 500 new`
	eachUser(t, func(b *box) {
		b.run("-c", setUp).clean()
		before := b.describeWorkdir()
		b.run("-c", script).clean()
		want := b.describeWorkdir()
		b.succeed(b.sandboxd("undo"))

		dry := b.dryRun(script).clean()
		if copies := b.dryRunCopies(); copies != nil {
			b.Errorf("left %v", copies)
		}
		b.mentions(b.succeed(b.sandboxd("undo", dry.RunID)), "was a dry run")
		for range 2 {
			b.mentions(b.succeed(b.sandboxd("apply")), "Applied "+dry.RunID)
			b.workdirIs(want)
			b.mentions(b.succeed(b.sandboxd("apply", dry.RunID)), "Nothing to apply")
			b.dryRun("echo later >later").clean() // which is not what undo takes back
			b.succeed(b.sandboxd("undo"))
			b.workdirIs(before)
			dry = b.dryRun(script).clean()
		}
	})
}

func TestDryRunNamesTheRealPaths(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.write(b.work+"/file", "old\n")
		out := b.succeed(b.runCommand("--json", "--dry-run", "--", "rm", file))
		b.mentions(out, `"dry_run":true`, `{"path":"`+file+`","change":"deleted"}`)
		b.mentions(b.read(file), "old")
		b.mentions(b.succeed(b.sandboxd("log")), "(dry run)", "deleted")
		b.mentions(b.succeed(b.sandboxd("diff")), "--- a/file", "-old")
		b.succeed(b.sandboxd("apply"))
		b.mentions(b.succeed(b.sandboxd("log")), "Apply of ")
		b.mentions(strings.Join(b.dryRun("pwd >where").Warnings, ""), b.work+"/where", "path of the dry run's copy")
		b.mentions(b.run("--dry-run", "--session", "s", "--", "true").ends(125, "error").Error, "--session")
	})
}

func TestApplyNamesConflictsAndChangesNothing(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.work+"/edited", "old\n")
		b.write(b.work+"/dir/old", "old\n")
		b.mkdir(b.work + "/swapped")
		for _, c := range []struct {
			script, path string
			meanwhile    func()
		}{
			{"echo tool >edited", "edited", func() { b.write(b.work+"/edited", "own\n") }},
			{"echo tool >new", "new", func() { b.write(b.work+"/new", "mine\n") }},
			{"rm -r dir", "dir", func() { b.write(b.work+"/dir/mine", "mine\n") }},
			{"echo tool >swapped/x", "swapped/x", func() {
				b.must(os.Remove(b.work + "/swapped"))
				b.must(os.Symlink(b.outside, b.work+"/swapped"))
			}},
		} {
			b.dryRun(c.script + "; echo also >other").clean()
			c.meanwhile()
			before := b.describeWorkdir()
			out := b.capture(b.sandboxd("apply"))
			if out.status != 1 || !strings.Contains(out.stderr, "conflict: "+b.work+"/"+c.path) {
				b.Errorf("%s: got %+v", c.script, out)
			}
			b.workdirIs(before)
		}
	})
}

func TestDryRunWritesNothingElse(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.write(b.work+"/file", "old\n")
		other := b.write(b.outside+"/file", "old\n")
		b.use("filesystem_policy: {read_write: [%s, '${cache}']}\nenvironment: {set: {CACHE: '${cache}'}}", b.outside)
		for _, script := range []string{"echo x >>%s", "ln -s %s link; echo x >link", "ln %s link && echo x >link", "rm %s", "chmod 600 %s", "mv %s moved"} {
			for _, path := range []string{file, other} {
				if r := b.dryRun(fmt.Sprintf(script, path)); r.ExitCode == 0 || b.read(other) != "old\n" {
					b.Errorf("%s: got %s", script, r)
				}
			}
		}
		b.mentions(b.dryRun("echo x >"+other).blocked("file", "write", other).Reason, "dry run")
		b.dryRun("mktemp -p /tmp").blocked("file", "create", "")
		b.dryRun("cat " + other + " && touch $HOME/x $TMPDIR/x $CACHE/x").clean().prints("old\n")
		b.sh("ls $CACHE; echo x >%s", other).clean().prints("")
	})
}

func TestDryRunKeepsTheWorkdirsRules(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, name := range []string{"dir/.env", "relative", "absolute", "deep/above", "kept", "plain"} {
			b.write(b.work+"/"+name, "content of "+name)
		}
		b.use("protect: {hidden: [relative, '**/.env', %[1]s/absolute, '%[2]s/**/above'], read_only: [%[1]s/kept]}", b.work, b.dir)
		b.flags = append(b.flags, "--policy", b.write(b.work+"/agent.yaml", "version: 1\n"))
		b.succeed(b.command(b.need("git"), "init", "-q"))
		b.succeed(b.command(b.need("git"), "config", "core.hooksPath", b.work+"/myhooks"))
		b.mkdir(b.work + "/myhooks")
		for _, name := range []string{"dir/.env", "relative", "absolute", "deep/above"} {
			b.dryRun("cat "+name).prints("").blocked("file", "read", b.work+"/"+name)
		}
		for _, name := range []string{"kept", "agent.yaml", ".git/hooks/pre-commit", "myhooks/pre-commit", ".mcp.json"} {
			b.dryRun("echo x >"+name).blocked("file", "", b.work+"/"+name)
		}
		b.dryRun("cat plain kept && git add plain && git -c user.name=a -c user.email=a@a.test commit -qm dry").clean()
		b.succeed(b.sandboxd("apply"))
		b.mentions(b.succeed(b.command(b.need("git"), "log")), "dry")

		b.dryRun("mv dir moved").clean()
		b.succeed(b.sandboxd("apply"))
		b.mentions(b.read(b.work+"/moved/.env"), "content of dir/.env")
	})
}

func TestDryRunKeepsTheRulesForPrograms(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, name := range []string{"listed", "unlisted", "forbidden"} {
			b.must(os.Chmod(b.write(b.work+"/"+name, "#!/bin/sh\necho ran\n"), 0o755))
		}
		b.use("exec: {allow: [/bin/sh, %[1]s/listed, %[1]s/forbidden]}", b.work)
		b.write(b.work+"/.sandboxd/guardrails/no.cedar", fmt.Sprintf("forbid(principal, action, resource) when { resource has binary && resource.binary == %q };", b.work+"/forbidden"))
		b.dryRun("./listed").clean().prints("ran\n")
		b.dryRun("./unlisted").prints("").blocked("exec", "", b.work+"/unlisted")
		b.dryRun("./forbidden").prints("").blocked("exec", "", b.work+"/forbidden")
	})
}

func TestDryRunOnlyReadsFromServers(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		var posts atomic.Int32
		server := b.mockHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				posts.Add(1)
			}
			fmt.Fprint(w, "hello")
		}))
		b.pin("a.test", "raw.test")
		b.use("network_policies: {a: {binaries: [{path: %s}], endpoints: [{host: a.test, port: %s}, {host: raw.test, port: %[2]s, tls: skip}]}}", b.need("curl"), server.port)
		at := server.at("a.test")
		b.dryRun("curl -s " + at).clean().prints("hello")
		b.mentions(b.dryRun("curl -s -d x "+at).blocked("http", "POST", "").Reason, "dry run")
		b.mentions(b.dryRun("curl -s "+server.at("raw.test")).blocked("network", "connect", "").Reason, "dry run")
		b.mentions(b.dryRun("curl -s -X 'not HTTP at all' "+at).blocked("network", "connect", at).Reason, "dry run")
		b.sh("curl -s -d x %s", at).clean()
		if posts.Load() != 1 {
			b.Errorf("the server got %d posts, want only that of the real run", posts.Load())
		}
	})
}

func TestKilledDryRunLeavesNothing(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		cmd := b.runCommand("--dry-run", "--run-id", "killed", "-c", "touch made; echo up; sleep 60")
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.must(cmd.Start())
		_, err = out.Read(make([]byte, 3))
		b.must(err)
		hadCopy := len(b.dryRunCopies()) == 1
		b.must(cmd.Process.Kill())
		_ = cmd.Wait()
		for giveUp := time.Now().Add(30 * time.Second); b.dryRunCopies() != nil && time.Now().Before(giveUp); {
			time.Sleep(20 * time.Millisecond)
		}
		applied := b.capture(b.sandboxd("apply", "killed"))
		if !hadCopy || b.dryRunCopies() != nil || applied.status != 1 || slices.Contains(strings.Fields(b.describeWorkdir()), "/made") {
			b.Errorf("had a copy: %t; left %v; apply gave %+v", hadCopy, b.dryRunCopies(), applied)
		}
	})
}
