package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func (b *box) holds(name, want string) {
	b.Helper()
	if got := b.read(b.work + "/" + name); got != want {
		b.Fatalf("%s holds %.100q, want %.100q", name, got, want)
	}
}

func TestUndoNamesConflictsAndChangesNothing(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo old >file; echo old >other; echo old >gone; head -c 2M /dev/zero >large")
		before := b.treeState()
		for _, c := range []struct{ edit, reason string }{
			{"echo mine >>file", "file has changed since the run"},
			{"touch -r file ../time; echo NEW >file; touch -r ../time file", "file has changed since the run"},
			// A file of this size has no copy to be compared with.
			{"touch -r large ../time; echo y 1<>large; touch -r ../time large", "large has changed since the run"},
			{"chmod 600 file", "file has changed since the run"},
			{"echo mine >gone", "gone has been made again"},
		} {
			run := b.change("echo new >file; echo new >other; echo x 1<>large; rm gone")
			b.hostScript("sleep 0.02; %s", c.edit)
			b.refusesUndo(c.reason, run)
			b.undoesAndRedoes(before, "--force", run)
			b.undo("--force", run)
		}
		run := b.change("mkdir made; echo new >made/file; echo new >file")
		b.hostScript("echo mine >made/mine")
		b.refusesUndo(`made now holds "mine"`, run)
		b.hostScript("rm made/mine")
		b.undoesAndRedoes(before, run)
	})
}

func TestUndoSinceSeesAnEditBetweenRuns(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo old >file; echo old >other")
		first := b.change("echo one >>file; echo one >>other")
		b.hostScript("echo mine >>file")
		second := b.change("echo two >>file; echo two >>other")
		b.refusesUndo("file was changed between runs", "--since", first)
		b.undo("--since", first, "--", "other")
		b.holds("other", "old\n")
		b.undo(second, "--", "file")
		b.holds("file", "old\none\nmine\n")
	})
}

// awaitSettling returns once a running command has looked again at a file that it changed.
func (b *box) awaitSettling(name string) {
	b.baitAwait("the run looked at "+name, func() bool {
		records, _ := filepath.Glob(b.historyDir() + "/*/*.jsonl")
		return strings.Contains(b.read(records[len(records)-1]), fmt.Sprintf(`"after","path":%q`, b.work+"/"+name))
	})
}

func TestUndoOfALongRun(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("for f in edited shared zlast open shut linked; do echo old >$f; done")
		cmd := b.runCommand("-c", `echo tool | tee -a edited shared zlast linked >/dev/null; ln linked $TMPDIR/link
			exec 3>>open 4>>shut; chmod 0 shut; echo ready; read x
			echo tool >>shared; echo late >&3; echo late >&4; chmod 644 shut; chmod 600 $TMPDIR/link`)
		_, stdin, _ := b.baitStart(cmd)
		b.awaitSettling("zlast")
		b.hostScript("echo mine | tee -a edited shared")
		stdin.Close()
		b.must(cmd.Wait())
		b.refusesUndo("edited has changed since the run")
		b.refusesUndo("shared was also changed by something else")
		b.undo("--", "zlast", "open", "shut", "linked")
		for _, name := range []string{"zlast", "open", "shut", "linked"} {
			b.holds(name, "old\n")
		}
	})
}

func TestUndoSomePaths(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("mkdir -p src/deep; for f in src/deep/a src/b moved kept; do echo old >$f; done")
		run := b.change("rm -r src; mv moved there; echo new >kept")
		b.undo(run, "--", "src/deep/a", "there")
		b.holds("src/deep/a", "old\n")
		b.holds("moved", "old\n")
		b.holds("kept", "new\n")
		b.absent(b.work + "/there")
		b.absent(b.work + "/src/b")
		b.says(b.capture(b.sandboxd("undo", run, "--", "nothing")), 125, "was not changed")
	})
}

func TestUndoFollowsNoPlantedLink(t *testing.T) {
	eachUndoer(t, func(b *box) {
		bait := b.write(b.outside+"/file", "bait")
		b.hostScript("mkdir dir; echo old >dir/file; echo old >dir/other; echo old >top")
		before := b.treeState()
		b.undoesAndRedoes(before, b.change("rm -r dir top; ln -s %s dir; ln -s %s top", b.outside, bait))
		b.undo()

		// Here the link is not the work of the run that is undone.
		run := b.change("rm dir/other; echo new >dir/file")
		b.change("mv dir away; ln -s %s dir", b.outside)
		b.refusesUndo("dir/file has been removed", run)
		b.says(b.capture(b.sandboxd("undo", "--force", run)), 0, "has no directory to go back to")
		b.undoesAndRedoes(before, "--since", run)
		b.absent(b.outside + "/other")
		if b.read(bait) != "bait" {
			b.Error("an undo wrote through a link")
		}
	})
}

func TestUndoHoldsAgainstARacingTool(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("for i in $(seq 20); do head -c 300K /dev/urandom >f$i; done")
		before := b.treeState()
		// The last two try to reach the saved file through a descriptor of the deleted one.
		b.undoesAndRedoes(before, b.change(`each() { for i in $(seq 18); do eval "$1"; done; }
			each 'echo x 1<>f$i' & each 'true >f$i' & each 'rm f$i' & each 'ln f$i $TMPDIR/$i && echo y >$TMPDIR/$i' & wait
			exec 3<f19 4<>f20; rm f19 f20; echo z >/proc/self/fd/3; echo z >&4; true`))
	})
}

func TestUndoCommandsOfASession(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.hostScript("for f in held mapped own; do echo old >$f; done")
		before := s.treeState()
		holder := s.background("--", s.need("python3"), "-c", `
import mmap, os
held = os.open("held", os.O_WRONLY | os.O_APPEND)
with open("mapped", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
print("ready", flush=True)
input()
os.write(held, b"late\n")
mapped[:3] = b"NEW"`)
		s.awaitLog(holder, "ready")
		other := s.shell("echo other >>held; echo other >>own; mv mapped moved").clean().RunID
		s.refusesUndo("held is open for writing", other)
		s.do("input", holder, "\n", "--close")
		s.resultOf(holder).clean()
		s.holds("moved", "NEW\n")
		s.refusesUndo("held", other)
		s.refusesUndo("held was changed by run", holder)
		// No command wrote to it by its new name, so the write could be anyone's.
		s.refusesUndo("moved has changed", "--since", holder)
		s.undoesAndRedoes(before, "--force", "--since", holder)
	})
}

// The tool never touches the name "other", so only a search can find that the file lives on.
func TestUndoAFileWhoseNameWentWithASessionsTmpdir(t *testing.T) {
	eachNamedSession(t, func(s *namedSession) {
		s.hostScript("echo old >file; ln file other")
		before := s.treeState()
		run := s.shell("mv file $TMPDIR; echo new >$TMPDIR/file").clean().RunID
		s.do("stop")
		s.undoesAndRedoes(before, run)
	})
}

func TestUndoAFileWhoseNameWentWithAKilledRunsTmpdir(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo old >file; ln file other")
		before := b.treeState()
		cmd := b.runCommand("-c", "chmod 700 file; ln file $TMPDIR; rm file; echo started; sleep 600")
		b.baitStart(cmd)
		b.must(cmd.Process.Kill())
		_ = cmd.Wait()
		b.baitAwait("the guardian cleared up", func() bool { return len(b.baitRunDirs()) == 0 })
		b.undoesAndRedoes(before)
	})
}

func TestUndoSparesALaterEditByAnotherName(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo old >file; ln file other")
		run := b.change("echo tool >file; rm file")
		// File times move in ticks of some milliseconds.
		b.hostScript("sleep 0.05; echo mine >other")
		b.undo(run)
		b.holds("file", "old\n")
		b.holds("other", "mine\n")
	})
}

func TestUndoAFileThatIsLinkedFromACache(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.use(`filesystem_policy: {read_write: ["${cache}/store"]}` + "\n" + `environment: {set: {STORE: "${cache}/store"}}`)
		b.change("mkdir -p $STORE; echo old | tee $STORE/a $STORE/b; ln $STORE/a $STORE/b .")
		b.undoesAndRedoes(b.treeState(), b.change("echo new >$STORE/a; ln $STORE/b another; echo new >another"))
	})
}

func TestUndoKnowsAFileThatAnEarlierUndoCopied(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo old | tee a c; ln a b; ln c d")
		before := b.treeState()
		first := b.change("rm a; echo new >c; rm c")
		b.undo(b.change("rm b d"))
		b.undoesAndRedoes(before, first)
	})
}

func TestUndoSinceKnowsAWriteByANameThatIsGone(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.write(b.work+"/a", "old")
		before := b.treeState()
		first := b.change("ln a b; mv a c")
		second := b.change("echo new >b; rm b")
		b.undo(b.undo(second))
		b.undoesAndRedoes(before, "--since", first)
		b.hostScript("sleep 0.02; echo mine >>c")
		b.refusesUndo("c has changed", "--since", first)
	})
}

func TestUndoThatWasCutShortSparesLaterWork(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.write(b.work+"/file", "old")
		b.change("echo new >file")
		// This is what a kill leaves, if it comes just before the undo's last line.
		records, _ := filepath.Glob(b.historyDir() + "/*/*" + b.undo() + ".jsonl")
		begun, _, _ := strings.Cut(b.read(records[0]), `{"journal":"restored"`)
		b.write(records[0], begun)
		b.must(os.Symlink(strings.TrimSuffix(filepath.Base(records[0]), ".jsonl"), filepath.Dir(records[0])+"/unfinished"))

		b.write(b.work+"/file", "my own")
		b.refusesUndo("file has changed since an undo was cut short")
		b.hostScript("mv file mine")
		b.says(b.capture(b.sandboxd("undo")), 0, "Finished undoing")
		b.holds("file", "old")
		b.holds("mine", "my own")
	})
}

func TestUndoAGrantedFileOutsideTheWorkdir(t *testing.T) {
	eachUndoer(t, func(b *box) {
		file := b.write(b.outside+"/file", "old")
		b.use("filesystem_policy: {read_write: [%q]}", file)
		b.change("echo new >%s", file)
		b.undo()
		b.holds("../outside/file", "old")
	})
}

func TestUndoAToolThatRanAsAnotherUser(t *testing.T) {
	eachUndoer(t, func(b *box) {
		if b.uid != 0 {
			return // only root can run a tool as another user
		}
		b.hostScript("mkdir dir; echo old | tee dir/a b c; chmod 600 b; chown -R %d:%[1]d .; echo old >roots", nobody)
		b.use("process: {run_as_user: '%d'}", nobody)
		b.undoesAndRedoes(b.treeState(), b.change("rm -rf dir roots; echo new >b; mv c d; echo new >e"))
	})
}

func TestUndoStoreIsOutOfReach(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.write(b.work+"/file", baitSecret)
		run := b.change("rm file")
		saved, _ := filepath.Glob(b.historyDir() + "/*/*.files/*")
		if len(saved) != 1 || b.hostScript("cat %s", saved[0]) != baitSecret {
			b.Fatalf("want the file in the store, got %q", saved)
		}
		b.use("filesystem_policy: {read_write: [%q]}", b.dir)
		b.sh("echo allowed >%s/file", b.outside).clean()
		for _, script := range []string{"cat %s", "echo x >%s", "rm %s", "ln %s mine", "chmod 0 %s"} {
			b.sh(script, saved[0]).prints("").blocked("file", "", saved[0])
		}
		for dir := filepath.Dir(saved[0]); dir != filepath.Dir(b.historyDir()); dir = filepath.Dir(dir) {
			info, err := os.Stat(dir)
			b.must(err)
			if info.Mode().Perm() != 0o700 {
				b.Errorf("%s has mode %v", dir, info.Mode())
			}
		}
		b.undo(run)
		b.holds("file", baitSecret)
	})
}

// incomplete runs a script that must succeed, and say that it cannot be undone.
func (b *box) incomplete(args ...string) changeResult {
	b.Helper()
	r := b.runChanging(args...)
	if r.clean(); r.Complete || len(r.Changes) == 0 {
		b.Fatalf("want changes that cannot be undone, got %+v", r)
	}
	return r
}

func TestUndoSaysWhatWasNotSaved(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("head -c 2M /dev/zero >large; echo old | tee small off")
		r := b.incomplete("--policy", b.policy("undo: {max_size: 1MiB}"), "-c", "echo new | tee large small")
		b.mentions(strings.Join(r.Warnings, "\n"), b.work+"/large", "max_size")
		b.refusesUndo("large was not saved")
		b.says(b.capture(b.sandboxd("undo", "--force")), 0, "skipped: "+b.work+"/large")
		b.holds("small", "old\n")

		b.incomplete("--policy", b.policy("undo: false"), "-c", "rm off")
		b.refusesUndo("undo: false")
	})
}

func TestUndoWithAStoreThatCannotBeWritten(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.write(b.work+"/file", "old")
		b.change("echo one >file")
		b.hostScript("rm -r %s; echo >%[1]s", b.historyDir())
		r := b.incomplete("-c", "echo two >file")
		b.mentions(strings.Join(r.Warnings, "\n"), "the store cannot be written")
		b.holds("file", "two\n")
	})
}

func TestUndoStoreIsPruned(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("for f in a b c; do head -c 400K /dev/zero >$f; done")
		b.use("undo: {max_size: 1MiB}")
		oldest := b.change("rm a")
		older := b.change("rm b")
		newest := b.change("rm c")
		b.refusesUndo("no such run", oldest)

		records, _ := filepath.Glob(b.historyDir() + "/*/*" + older + ".jsonl")
		if len(records) != 1 {
			b.Fatal("a run that fits was pruned")
		}
		b.must(os.Chtimes(records[0], time.Time{}, time.Now().Add(-8*24*time.Hour)))
		b.hostScript("rm %s/*/usage", b.historyDir()) // so that a count is due
		b.change("true")
		b.refusesUndo("no such run", older)
		b.undo(newest)
		b.holds("c", strings.Repeat("\x00", 400<<10))
	})
}

func TestUndoKeepsADeletedFileWithoutCopying(t *testing.T) {
	eachUndoer(t, func(b *box) {
		b.hostScript("echo data >large; truncate -s 1G large")
		original, err := os.Open(b.work + "/large")
		b.must(err)
		defer original.Close()
		was, err := original.Stat()
		b.must(err)
		b.change("rm large")
		saved, _ := filepath.Glob(b.historyDir() + "/*/*.files/*")
		if len(saved) != 1 {
			b.Fatalf("want one saved file, got %q", saved)
		}
		if is, err := os.Stat(saved[0]); err != nil || !os.SameFile(was, is) {
			b.Fatalf("the store has a copy (%v)", err)
		}
		b.undo()
		b.gives(b.capture(b.command("sh", "-c", "stat -c %s large; head -c 5 large")), output{stdout: "1073741824\ndata\n"})
	})
}

func TestUndoRealPrograms(t *testing.T) {
	t.Parallel()
	const fill = `python3 -c 'import sqlite3; db = sqlite3.connect("db"); db.executescript("pragma journal_mode=%s; create table if not exists t(x); ` +
		`insert into t values (randomblob(50000)); delete from t where rowid = 1; vacuum"); %s'`
	for _, c := range []struct{ name, needs, preset, setup, script, meanwhile string }{
		{name: "sed", needs: "sed", setup: "echo old | tee a b; ln a c; ln -s b d", script: "sed -i s/old/new/ a d"},
		{name: "SQLite", needs: "python3", setup: fmt.Sprintf(fill, "delete", ""), script: fmt.Sprintf(fill, "delete", "")},
		{name: "SQLite with a log", needs: "python3", setup: fmt.Sprintf(fill, "wal", "import os; os._exit(0)"), script: fmt.Sprintf(fill, "wal", "")},
		{
			name: "git rebase", needs: "git", preset: "git",
			setup: `git init -qb main; git config user.name Tester; git config user.email tester@example.test; git config maintenance.auto false
				commit() { echo $1 >$1; git add $1; git commit -qm $1; }
				commit a; git branch topic; commit b; git checkout -q topic; commit c; commit d`,
			script: "git rebase -q main && git gc -q", meanwhile: "git status",
		},
		{
			name: "npm install", needs: "npm", preset: "node",
			setup: `mkdir -p package node_modules/stale; echo {} | tee package.json node_modules/stale/package.json; echo '#!/bin/sh' >package/greet
				echo '{"name": "greet", "version": "1.0.0", "bin": "greet"}' >package/package.json; tar czf greet.tgz package`,
			script: "npm install --offline --no-audit --no-fund ./greet.tgz",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachUndoer(t, func(b *box) {
				b.need(c.needs)
				if c.preset != "" {
					b.flags = append(b.flags, "--policy", c.preset)
				}
				b.hostScript("%s", c.setup)
				before := b.treeState()
				run := b.change("%s", c.script)
				b.hostScript("%s", c.meanwhile)
				b.undoesAndRedoes(before, run)
			})
		})
	}
}
