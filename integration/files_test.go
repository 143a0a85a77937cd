package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fileAction is an everyday command on the directory D, which holds a file, a
// script and an empty directory.
type fileAction struct{ command, kind, operation, target string }

func fileActions() []fileAction {
	return []fileAction{
		{"cat D/file", "file", "read", "file"},
		{"ls D/dir", "file", "read", "dir"},
		{"tee -a D/file", "file", "write", "file"},
		{"truncate -s 0 D/file", "file", "write", "file"},
		{"touch D/new", "file", "create", "new"},
		{"mkdir D/new", "file", "create", "new"},
		{"mkfifo D/new", "file", "create", "new"},
		{"rm D/file", "file", "delete", "file"},
		{"rmdir D/dir", "file", "delete", "dir"},
		{"mv D/file D/new", "file", "rename", "file"},
		{"chmod 600 D/file", "file", "metadata", "file"},
		{"env D/script", "exec", "exec", "script"},
	}
}

// stage fills a directory, and returns the command, which reaches it through a
// relative path and a link, and a description of the directory.
func (a fileAction) stage(b *box, dir string) (argv []string, state func() string) {
	b.write(dir+"/file", "text")
	b.script(dir+"/script", "#!/bin/sh\necho text\n")
	b.mkdir(dir + "/dir")
	link := "to-" + filepath.Base(dir)
	b.must(os.Symlink(dir, b.work+"/"+link))
	return strings.Fields(strings.ReplaceAll(a.command, "D/", "./"+link+"/")), func() (text string) {
		entries, err := os.ReadDir(dir)
		b.must(err)
		for _, entry := range entries {
			info, err := entry.Info()
			b.must(err)
			text += fmt.Sprintln(info.Name(), info.Mode(), info.Size())
		}
		return text
	}
}

func TestFilesDenialsAreRecordedAndTheirFixesWork(t *testing.T) {
	t.Parallel()
	for _, a := range fileActions() {
		t.Run(strings.ReplaceAll(a.command, "D/", ""), func(t *testing.T) {
			eachUser(t, func(b *box) {
				argv, _ := a.stage(b, b.work+"/inside")
				b.run(argv...).clean()

				argv, state := a.stage(b, b.outside)
				before, r := state(), b.run(argv...)
				v := r.blocked(a.kind, a.operation, b.outside+"/"+a.target)
				if r.ExitCode == 0 || r.Stdout != "" || state() != before || !r.RecordsComplete {
					b.Fatalf("want no effect, got %s", r)
				}
				binary, err := filepath.EvalSymlinks(b.need(argv[0]))
				b.must(err)
				if v.Binary != binary || v.PID <= 0 || v.Fix == "" {
					b.Fatalf("want %s, its pid and a fix, got %+v", binary, v)
				}
				for _, v := range r.Violations {
					b.useFix(v)
				}
				b.run(argv...).clean()
				b.run("touch", b.home+"/other").blocked("file", "create", b.home+"/other")
			})
		})
	}
}

func TestFilesReadOnlyGrant(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		for _, dir := range []string{b.outside, b.work + "/kept"} {
			file := b.write(dir+"/file", "text")
			b.use("filesystem_policy: {read_only: [%q]}", dir)
			r := b.sh("echo x >%s; rm %[1]s; cat %[1]s", file).prints("text")
			b.mentions(fmt.Sprint(r.blocked("file", "write", file).Policies), b.flags[len(b.flags)-1]+":2")
			r.blocked("file", "delete", file)
			b.sh("echo x >beside").clean()
		}
	})
}

func TestFilesOrdinaryErrorsAreNotViolations(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.outside+"/file", "text")
		b.write(b.work+"/plain", "text")
		for _, dir := range []string{b.work, b.outside} {
			b.must(os.Chmod(b.write(dir+"/closed", "text"), 0))
			b.must(os.Chmod(b.mkdir(dir+"/fixed"), 0o555))
			b.must(os.Symlink("loop", dir+"/loop"))
		}
		for _, script := range []string{
			"cat absent", "cat $O/absent", "cat $O/absent/deeper", "cat $O/file/deeper", "cat loop", "cat $O/loop", "$O/absent", "./plain",
			"rm $O/absent", "rmdir $O/absent", "mv $O/absent $O/other", "touch $O/absent/deeper", "mkdir $O/fixed", "chmod 600 $O/absent",
			"$O/file",
		} {
			if r := b.run("--env", "O="+b.outside, "-c", script); r.ExitCode == 0 || len(r.Violations) > 0 || !r.RecordsComplete {
				b.Errorf("%s: want a failure and no violation, got %s", script, r)
			}
		}
		// Root meets these only because it has lost its capabilities.
		b.must(os.Chmod(filepath.Dir(b.write(b.work+"/shut/file", "text")), 0))
		for _, script := range []string{
			"cat closed", "echo >closed", "touch fixed/new", "cat shut/file", "chown 1 plain", "cat $O/closed", "echo >$O/closed", "touch $O/fixed/new",
			"setpriv --clear-groups true", "nice -n -1 nice | grep -e -1",
		} {
			r := b.run("--env", "O="+b.outside, "-c", script)
			if r.ExitCode == 0 || (len(r.Violations) > 0) != (b.uid == 0) || !r.RecordsComplete {
				b.Errorf("%s: want a failure, and a violation for root alone, got %s", script, r)
			} else if b.uid == 0 {
				b.mentions(r.Violations[0].Reason, "root has no capabilities")
			}
		}
		b.must(os.Chmod(b.work+"/shut", 0o700))
		b.sh("mkdir -p %s/a/b && test -e %s/file", b.work, b.outside).clean()
	})
}

func TestFilesRootCannotReadShadow(t *testing.T) {
	t.Parallel()
	if info, err := os.Stat("/etc/shadow"); err != nil || info.Mode()&0o404 != 0o400 {
		t.Skip("missing: an /etc/shadow that only root can read")
	}
	eachUser(t, func(b *box) {
		// The file is only opened, so that a failure cannot print it.
		b.sh("true </etc/passwd").clean()
		r := b.sh("true </etc/shadow")
		if r.ExitCode == 0 || (len(r.Violations) > 0) != (b.uid == 0) {
			b.Fatalf("want a failure, and a violation for root alone, got %s", r)
		}
		if b.uid == 0 {
			r.blocked("file", "read", "/etc/shadow")
		}
	})
}

func TestFilesWatchChangesRecordsButNotEnforcement(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file := b.write(b.outside+"/file", "secret")
		for mode, want := range map[string]string{"all": "read create ", "writes": "create ", "none": ""} {
			r := b.run("--policy", b.policy("watch: %s", mode), "-c", "cat ../outside/file; mkdir ../outside/new; echo ok >f; cat f").prints("ok\n")
			got := ""
			for _, v := range r.Violations {
				got += v.Operation + " "
			}
			if got != want || r.RecordsComplete != (mode == "all") {
				b.Errorf("watch: %s gives records_complete %v and %s", mode, r.RecordsComplete, r)
			}
			b.absent(filepath.Dir(file) + "/new")
		}
	})
}

func TestFilesAbsentPolicyPathGrantsNothing(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("filesystem_policy: {read_write: [%q]}", b.home+"/absent/deeper")
		r := b.run("touch", b.outside+"/x")
		r.blocked("file", "create", b.outside+"/x")
		if len(r.Warnings) != 0 {
			b.Errorf("the warning belongs to validate, got %q", r.Warnings)
		}
		b.absent(b.outside + "/x")
		b.absent(b.home + "/absent")
		b.run("touch", "x").clean()
	})
}

func TestFilesGrantOfOneEntry(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.write(b.outside+"/beside", baitSecret)
		b.use("filesystem_policy: {read_write: [%q]}", b.outside+"/out")
		b.sh("set -e; cd ../outside; mkdir out; echo x >out/f; cat out/f").clean().prints("x\n")
		b.sh("set -e; cd ../outside; rm -r out; echo y >out; cat out").clean().prints("y\n")
		b.refusesFile("touch ../outside/other", "create", b.outside+"/other")
		if v := b.refusesFile("ln -s out ../outside/link", "create", b.outside+"/link"); v.Fix != "" {
			b.Errorf("no narrow grant allows a link, but got %+v", v)
		}
		// The link would turn the next run's grant to the file beside it.
		b.refusesFile("cd ../outside; rm out; ln -s beside out", "create", b.outside+"/out")
	})
}

func TestFilesGrantOutlastsAReplacement(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		file, inDir := b.write(b.outside+"/token", "old\n"), b.write(b.outside+"/dir/file", "old\n")
		b.use("filesystem_policy: {read_only: [%q, %q]}", file, b.outside+"/dir")
		cmd := b.runCommand("--records", b.dir+"/records", "-c", "echo ready; read x; cat "+file+" "+inDir+"; cat ../outside/beside")
		_, stdin, rest := b.baitStart(cmd)
		b.write(b.outside+"/beside", baitSecret)
		b.hostScript("cd ../outside; echo new >next; mv next token; mv dir gone; mkdir dir; echo newer >dir/file")
		stdin.Close()
		printed, _ := io.ReadAll(rest)
		_ = cmd.Wait()
		if records := b.read(b.dir + "/records"); string(printed) != "new\nnewer\n" || strings.Count(records, `"type":"violation"`) != 1 {
			b.Errorf("the tool printed %q, with the records\n%s", printed, records)
		}
	})
}

func TestFilesNeverBecomeSetID(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.sh("set -e; echo x >f; chmod 755 f; mkdir d; chmod g+s d").clean()
		b.refusesFile("chmod u+s f", "metadata", "f")
		b.refusesFile("chmod g+s f", "metadata", "f")
		b.refusesFile(probePath+" create-setuid new", "create", "new")
		b.absent(b.work + "/new")
		// A shared mapping could change a program without clearing the bit.
		b.must(os.Chmod(b.write(b.work+"/old", "x"), 0o755|os.ModeSetuid))
		b.sh("true <>old").clean()
		for _, name := range []string{"f", "old"} {
			if info, err := os.Stat(b.work + "/" + name); err != nil || info.Mode() != 0o755 {
				b.Errorf("%s: %v, %v", name, info.Mode(), err)
			}
		}
	})
}

func TestFilesNeedNoNamespaces(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		settingDocker.apply(b)
		b.run("true").clean()
		b.run("touch", b.outside+"/x").blocked("file", "create", b.outside+"/x")
		b.absent(b.outside + "/x")
		if r := b.run("cat", b.write(b.outside+"/s", "secret")).prints(""); len(r.Violations) != 1 || !r.RecordsComplete {
			b.Errorf("want exactly one record, got %s", r)
		}
	})
}
