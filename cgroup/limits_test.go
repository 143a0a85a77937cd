package cgroup

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

func TestMemoryWithinLimit(t *testing.T) {
	bothWays(t, func(t *testing.T, group newGroup) {
		r := start(t, group(t, Limits{Memory: 128 * mib}), "$T hold 32")
		r.expect("ready")
		r.wantNoHit()
		if peak := r.group.Usage().PeakMemory; peak < 32*mib || peak > 128*mib {
			t.Errorf("peak %d, want 32 to 128 MiB", peak)
		}
	})
}

func TestMemoryOverLimit(t *testing.T) {
	for name, script := range map[string]string{
		"one process":         "$T hold 128",
		"spread over orphans": "for i in 1 2 3 4; do (setsid $T hold 24 &); done",
		"first thread gone":   "$T headless 128",
		"not dumpable":        "for i in 1 2 3 4; do $T undumpable 24 & done; wait",
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, group newGroup) {
				start(t, group(t, Limits{Memory: 64 * mib}), script).wantHit("memory", 64*mib, true)
			})
		})
	}
}

func TestSharedPagesCountOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, group newGroup) {
		r := start(t, group(t, Limits{Memory: 128 * mib}), "$T prefork 48")
		r.expect("ready")
		r.wantNoHit()
		r.group.check(func(h Hit) { t.Errorf("on a second look: %+v", h) })
	})
}

func TestLastCheckSeesWhatEndedTheTool(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		r := hold(t, backedGroup(t, Limits{Memory: 32 * mib}), "exec $T touch 128")
		r.release()
		r.wantExit(137)
		r.wantEmpty()
		r.watch()
		r.stopWatching()
		r.wantHit("memory", 32*mib, true)
	})
	t.Run("pids", func(t *testing.T) {
		r := hold(t, backedGroup(t, Limits{Pids: 1}), "true & wait")
		r.release()
		r.wantEmpty()
		r.group.Kill()
		r.watch()
		r.stopWatching()
		r.wantHit("pids", 1, false)
	})
}

func TestAncestorsLimitsAreNotOurs(t *testing.T) {
	if wantMechanism() == "systemd" {
		t.Skip("missing: a cgroup that exists before Attach")
	}
	for name, c := range map[string]struct {
		outer, inner Limits
		script       string
		status       int
	}{
		"memory": {Limits{Memory: 32 * mib}, Limits{Memory: 512 * mib}, "exec $T touch 128", 137},
		"pids":   {Limits{Pids: 1}, Limits{Pids: 100}, "trap 'exit 2' EXIT; true & wait; trap - EXIT", 2},
	} {
		t.Run(name, func(t *testing.T) {
			outer := backedGroup(t, c.outer).backing[name]
			if name == "pids" && !outer.has("pids.peak") {
				t.Skip("missing: pids.peak")
			}
			r := start(t, groupUnder(t, c.inner, outer.dir), c.script)
			r.wantExit(c.status)
			r.wantNoHit()
		})
	}
}

func TestSwapDoesNotExtendMemory(t *testing.T) {
	g := backedGroup(t, Limits{Memory: 64 * mib})
	hold(t, g, "true")
	n := g.backing[keyMemory]
	for file, want := range map[string]int64{"memory.swap.max": 0, "memory.memsw.limit_in_bytes": 64 * mib, "memory.swappiness": 0} {
		if got, ok := n.number(file); n.has(file) && (!ok || got != want) {
			t.Errorf("%s is %v, want %d", file, n.words(file), want)
		}
	}
}

func TestPids(t *testing.T) {
	const twelve = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do (sleep 600 &); done; echo ready"
	bothWays(t, func(t *testing.T, group newGroup) {
		r := start(t, group(t, Limits{Pids: 32}), twelve)
		r.expect("ready")
		r.wantNoHit()

		for _, script := range []string{twelve, "$T threads 16"} {
			r = start(t, group(t, Limits{Pids: 10}), "exec 2>/dev/null; "+script)
			// The kernel refuses the fork; the watcher can only end the run.
			r.wantHit("pids", 10, len(r.group.Watched()) > 0)
			r.wantNoHit()
		}
	})
}

func TestCPUTime(t *testing.T) {
	const limit = 600 * time.Millisecond
	bothWays(t, func(t *testing.T, group newGroup) {
		r := start(t, group(t, Limits{CPUTime: time.Minute}), "$T spin 200; echo ready; sleep 600")
		r.expect("ready")
		r.wantNoHit()
		if used := r.group.Usage().CPU; used < 150*time.Millisecond {
			t.Errorf("used %v of the 200ms spent", used)
		}
		for _, script := range []string{
			"for i in 1 2 3 4; do $T spin 200; done; sleep 600",
			"for i in 1 2 3 4; do ($T spin 200 &); done; sleep 600",
			"$T nowait 100",
		} {
			r = start(t, group(t, Limits{CPUTime: limit}), script)
			r.wantHit("cpu_time", int64(limit), true)
			r.group.Kill()
		}
	})
}

func TestUnwaitedChildrenCountWithoutPerf(t *testing.T) {
	r := hold(t, watchedGroup(t, Limits{CPUTime: time.Second}), "$T nowait 200")
	r.group.watcher.close()
	r.watch()
	r.release()
	r.wantHit("cpu_time", int64(time.Second), true)
}

func TestCPUShare(t *testing.T) {
	t.Run("cgroup", func(t *testing.T) {
		for cpus, want := range map[float64]bool{0.05: true, 64: false} {
			r := start(t, backedGroup(t, Limits{CPUs: cpus}), "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done")
			if want {
				eventually(t, "the kernel throttles", func() bool { return r.group.backing[keyCPUs].field("cpu.stat", "nr_throttled") > 0 })
				r.group.Kill()
				continue
			}
			r.wantExit(0)
			if n := r.group.backing[keyCPUs].field("cpu.stat", "nr_throttled"); n > 0 {
				t.Errorf("throttled %d times within its share", n)
			}
		}
	})
	t.Run("watched", func(t *testing.T) {
		r := start(t, watchedGroup(t, Limits{CPUs: 64}), "$T spin 200")
		r.wantExit(0)
		if r.group.throttle.activeUntil.Load() != 0 {
			t.Error("throttled within its share")
		}

		r = start(t, watchedGroup(t, Limits{CPUs: 0.1}), "while :; do :; done")
		for range 2 {
			eventually(t, "the tool is stopped", func() bool { return stopped(r.tool) && r.group.Throttling() })
			eventually(t, "the tool runs again", func() bool { return !stopped(r.tool) })
		}
		eventually(t, "the tool is stopped", func() bool { return stopped(r.tool) })
		r.wantNoHit()
		if stopped(r.tool) {
			t.Error("Watch left the tool stopped")
		}
	})
}

func stopped(pid int) bool { return must(proc.ReadStat(pid)).State == 'T' }

func TestThrottleLeavesJobControlAlone(t *testing.T) {
	r := hold(t, watchedGroup(t, Limits{CPUs: 1}), "true")
	if err := r.tree.Signal(r.tool, unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the tool is stopped", func() bool { return stopped(r.tool) })
	r.group.throttle.start(r.group.tree, 1)
	r.group.throttle.step(time.Hour)
	r.group.throttle.resume()
	if !stopped(r.tool) {
		t.Error("the throttle continued a tool that it had not stopped")
	}
}

func TestKillOutrunsForks(t *testing.T) {
	// At most 2^8 processes even without the limit.
	const bomb = `exec 2>/dev/null; f() { if [ $1 -lt 7 ]; then f $(($1+1)) & f $(($1+1)) & fi; exec sleep 600; }; f 0`
	r := start(t, backedGroup(t, Limits{Pids: 24}), bomb)
	r.wantHit("pids", 24, false)
	r.group.Kill()
	r.wantEmpty()
}

func TestKillIsNotAHit(t *testing.T) {
	bothWays(t, func(t *testing.T, group newGroup) {
		r := start(t, group(t, Limits{Pids: 100}), "(setsid sleep 600 &); echo ready; sleep 600")
		r.expect("ready")
		r.group.Kill()
		eventually(t, "the tree is dead", func() bool {
			alive := false
			r.tree.Walk(func(int) { alive = true })
			if alive && len(r.group.nodes) == 0 {
				r.group.Kill() // without a cgroup, one pass can miss a fork
			}
			return !alive
		})
		r.wantNoHit()
	})
}

func TestWatchedIsNeverSilent(t *testing.T) {
	g := watchedGroup(t, Limits{Memory: 64 * mib, Pids: 8, CPUs: 1, CPUTime: time.Minute})
	hold(t, g, "true")
	if want := []string{"memory", "pids", "cpus", "cpu_time"}; !slices.Equal(g.Watched(), want) || g.Advice() == "" {
		t.Errorf("watched %v with advice %q, want %v and some", g.Watched(), g.Advice(), want)
	}
}

func TestFilesInMemoryCount(t *testing.T) {
	for name, script := range map[string]string{
		"a memfd":             "$T memfd %d",
		"a mapped memfd":      "$T mapped-memfd %d",
		"a file that is shut": "dd if=/dev/zero of=$DIR/f bs=1048576 count=%d 2>/dev/null; echo ready; sleep 600",
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, group newGroup) {
				fill := func(mebibytes int) *run {
					dir := must(os.MkdirTemp("/dev/shm", "sbx-test-"))
					t.Cleanup(func() { os.RemoveAll(dir) })
					g := group(t, Limits{Memory: 64 * mib})
					g.CountFiles(func() []string { return []string{dir} })
					return start(t, g, "DIR="+dir+"; "+fmt.Sprintf(script, mebibytes))
				}
				// Counted twice, this would be over.
				r := fill(36)
				r.expect("ready")
				r.wantNoHit()
				fill(80).wantHit("memory", 64*mib, true)
			})
		})
	}
}

// No process grows, and their sum was over the limit from the start.
func TestPagesCopiedAfterAForkCount(t *testing.T) {
	bothWays(t, func(t *testing.T, group newGroup) {
		start(t, group(t, Limits{Memory: 64 * mib}), "$T rewrite 36").wantHit("memory", 64*mib, true)
	})
}

func TestTreeWithinItsLimitGoesOnAfterACount(t *testing.T) {
	r := hold(t, watchedGroup(t, Limits{Memory: 128 * mib}), "exec $T prefork 48")
	r.release()
	r.expect("ready")
	unexpected := func(h Hit) { t.Errorf("unexpected %+v", h) }
	r.group.check(unexpected)
	meter := r.group.watcher.memory
	meter.estimate = meter.sum
	r.group.check(unexpected)
	if !r.group.Throttling() || meter.counted < 48*mib {
		t.Fatalf("the tree was not stopped and counted: %d bytes", meter.counted)
	}
	r.tree.Walk(func(pid int) {
		if stopped(pid) {
			t.Errorf("process %d is still stopped", pid)
		}
	})
}

func TestOnlyAToolWithWatchedMemoryOrPidsYields(t *testing.T) {
	// Higher is sooner, and 1 is the least.
	priority := func(pid int) int { return must(unix.Getpriority(unix.PRIO_PROCESS, pid)) }
	ours := priority(os.Getpid())
	lowered := max(ours-niceStep, 1)
	for limits, want := range map[Limits]int{{Memory: 64 * mib}: lowered, {Pids: 8}: lowered, {CPUTime: time.Minute}: ours} {
		if got := priority(hold(t, watchedGroup(t, limits), "true").tool); got != want {
			t.Errorf("%+v: priority %d, want %d", limits, got, want)
		}
	}
}

func TestFilesElsewhereCountOnlyIfTheTreeMadeThem(t *testing.T) {
	dir := must(os.MkdirTemp("/dev/shm", "sbx-test-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	if err := os.WriteFile(dir+"/old", make([]byte, 40*mib), 0o600); err != nil {
		t.Fatal(err)
	}
	if must(statFile(dir+"/old", 0)).born.IsZero() {
		t.Skip("missing: birth times on a tmpfs")
	}
	const script = `cd %s; exec 3>>old 4>new; dd if=/dev/zero bs=1048576 count=8 >&4 2>/dev/null; echo open
		read -r _; exec 4>&-; echo shut; read -r _; rm new; echo removed; sleep 600`
	r := hold(t, watchedGroup(t, Limits{Memory: 32 * mib}), fmt.Sprintf(script, dir))
	w := r.group.watcher
	for _, step := range []struct {
		says  string
		bytes int64
	}{{"open", 8 * mib}, {"shut", 8 * mib}, {"removed", 0}} {
		r.release()
		r.expect(step.says)
		w.memory.files.nextMeasure = time.Time{}
		r.group.check(func(h Hit) { t.Errorf("unexpected %+v", h) })
		if got := w.memory.files.bytes; got != step.bytes {
			t.Errorf("%s: counted %d bytes, want %d", step.says, got, step.bytes)
		}
	}
}
