package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// eachSeed runs a test in workdirs that are full of random files. The seed fixes
// what each process tries, and the scheduler how their calls interleave.
func eachSeed(t *testing.T, seeds int, test func(b *box, seed int), variables ...string) {
	eachUndoer(t, func(parent *box) {
		for seed := range seeds {
			parent.Run(fmt.Sprint(seed), func(t *testing.T) {
				b := newBox(t, parent.uid)
				b.Cleanup(func() { b.capture(b.command("chmod", "-R", "u+rwX", b.dir)) })
				for _, variable := range variables {
					b.env = append(b.env, variable)
					b.flags = append(b.flags, "--env", variable)
				}
				fill := b.command(probePath, "churn-alone", fmt.Sprint(seed), "400", "99")
				fill.Env = append(fill.Env, "TMPDIR=.")
				b.succeed(fill)
				test(b, seed)
			})
		}
	})
}

func (b *box) churn(seed int) string {
	b.Helper()
	return b.change("%s churn %d 150 3", probePath, seed)
}

func TestUndoRandomChanges(t *testing.T) {
	eachSeed(t, byDepth(2, 5, 200), func(b *box, seed int) {
		before := b.treeState()
		b.undoesAndRedoes(before, b.churn(seed))
	})
}

func TestUndoRandomChangesOfSeveralRuns(t *testing.T) {
	eachSeed(t, byDepth(1, 2, 100), func(b *box, seed int) {
		var states []treeState
		var runs []string
		for i := range 3 {
			states = append(states, b.treeState())
			runs = append(runs, b.churn(1000*i+seed))
		}
		b.undoesAndRedoes(states[1], "--since", runs[1])
		// This takes back those two undos as well.
		b.undoesAndRedoes(states[0], "--since", runs[0])
		for i := 2; i >= 0; i-- {
			b.undo(runs[i])
			b.hasTree(fmt.Sprint("after undoing run ", i, " alone"), states[i])
		}
	})
}

func TestUndoRandomChangesWithTheStoreElsewhere(t *testing.T) {
	eachSeed(t, byDepth(1, 2, 100), func(b *box, seed int) {
		elsewhere, err := os.MkdirTemp("/dev/shm", "sbx-store-")
		b.must(err)
		b.Cleanup(func() { _ = os.RemoveAll(elsewhere) })
		b.own(elsewhere)
		b.env = append(b.env, "SANDBOXD_STATE_PARENT="+elsewhere)
		before := b.treeState()
		b.undoesAndRedoes(before, b.churn(seed))
	})
}

// moment picks a time up to a limit.
func moment(seed int, limit time.Duration) time.Duration {
	return time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).Int64N(int64(limit)))
}

func TestUndoAfterAKilledTool(t *testing.T) {
	eachSeed(t, byDepth(1, 2, 100), func(b *box, seed int) {
		before := b.treeState()
		life := moment(seed, 100*time.Millisecond).Microseconds()
		r := b.runChanging("-c", fmt.Sprintf("echo >first; exec %s churn %d 1000000 3 %d", probePath, seed, life))
		if r.ExitCode != 128+9 || !r.Complete {
			b.Fatalf("want a killed run that can be undone, got %s", r.result)
		}
		b.undoesAndRedoes(before)
	})
}

// keepReadable is for tests that kill sandboxd. It opens up an unreadable file for a
// moment to look into it, and a kill just then leaves that mode behind.
const keepReadable = "KEEP_READABLE=1"

func TestUndoAfterAKilledSupervisor(t *testing.T) {
	eachSeed(t, byDepth(1, 3, 100), func(b *box, seed int) {
		before := b.treeState()
		cmd := b.runCommand("-c", fmt.Sprintf("echo >first; exec %s churn %d 1000000 3", probePath, seed))
		_, _, stdout := b.baitStart(cmd)
		time.Sleep(moment(seed, 100*time.Millisecond))
		b.must(cmd.Process.Kill())
		_, _ = io.Copy(io.Discard, stdout)
		_ = cmd.Wait()
		b.baitAwait("the guardian cleared up", func() bool { return len(b.baitRunDirs()) == 0 })
		b.undoesAndRedoes(before)
	}, keepReadable)
}

func TestUndoCompletesAKilledUndo(t *testing.T) {
	eachSeed(t, byDepth(1, 4, 200), func(b *box, seed int) {
		before := b.treeState()
		run := b.churn(seed)
		after := b.treeState()
		// The first kill may come before the undo has a plan, and the others come once it has.
		b.killUndo(run, moment(seed, 30*time.Millisecond), func() bool { return true })
		for i := range 2 {
			b.killUndo(run, moment(1000*i+seed, 15*time.Millisecond), b.hasUnfinishedUndo)
		}
		b.undo(run)
		b.hasTree("after the undo was completed", before)
		b.undo()
		b.hasTree("after undoing the undo", after)
	}, keepReadable)
}

func (b *box) hasUnfinishedUndo() bool {
	found, _ := filepath.Glob(b.historyDir() + "/*/unfinishe[d]")
	return len(found) > 0
}

// killUndo starts an undo and kills it some time after it has begun, unless it ends first.
func (b *box) killUndo(run string, delay time.Duration, hasBegun func() bool) {
	cmd := b.sandboxd("undo", run)
	b.must(cmd.Start())
	ended := make(chan bool, 1)
	go func() { ended <- cmd.Wait() == nil }()
	for len(ended) == 0 && !hasBegun() {
		time.Sleep(200 * time.Microsecond)
	}
	time.Sleep(delay)
	_ = cmd.Process.Kill()
	<-ended
}
