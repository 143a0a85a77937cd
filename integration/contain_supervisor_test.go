package integration

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// settingCgroup points at the delegated cgroup, where the tests were given one.
func (b *box) settingCgroup() {
	if parent := os.Getenv("SANDBOXD_TEST_CGROUP"); parent != "" && b.uid == os.Geteuid() {
		b.flags = append(b.flags, "--cgroup-parent", parent)
	}
}

func (b *box) baitRunDirs() []string {
	dirs, _ := filepath.Glob(b.dir + "/sandboxd-*/run-*")
	return dirs
}

// baitCgroups lists the cgroups that the box's one live run has made.
func (b *box) baitCgroups() (paths []string) {
	ledger, err := os.ReadFile(b.baitRunDirs()[0] + "/ledger")
	// A run that has made nothing has no ledger.
	if !errors.Is(err, os.ErrNotExist) {
		b.must(err)
	}
	for line := range strings.Lines(string(ledger)) {
		var path string
		if _, err := fmt.Sscanf(line, "cgroup %q", &path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func (b *box) baitAwait(what string, done func() bool) {
	b.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > hangLimit/4 {
			b.Fatal("never happened:", what)
		}
	}
}

func baitGone(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	return err != nil || strings.Contains(string(status), "zombie")
}

func TestContainKilledSupervisor(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("limits: {pids: 200}")
		b.settingCgroup()
		script := fmt.Sprintf("%s daemon linger; : >/dev/shm/sbx-test-$$; %[1]s linger | cat", probePath)
		start := time.Now()
		b.probe("nothing").clean()
		whole, random := time.Since(start), rand.New(rand.NewPCG(1, 2))
		for i := range 20 {
			cmd := b.runCommand("-c", script)
			stdout, err := cmd.StdoutPipe()
			b.must(err)
			b.must(cmd.Start())
			time.Sleep(time.Duration(random.Int64N(int64(2 * whole))))
			// Harnesses kill the process, or its whole group.
			b.must(unix.Kill(cmd.Process.Pid*(1-i%2*2), unix.SIGKILL))
			// Every process of the tree holds stdout.
			b.must(stdout.(*os.File).SetReadDeadline(time.Now().Add(hangLimit / 4)))
			_, err = io.ReadAll(stdout)
			b.must(err)
			_ = cmd.Wait()
		}
		b.probe("nothing").clean()
		b.baitAwait("the private directories went", func() bool { return len(b.baitRunDirs()) == 0 })
	})
}

func TestContainKilledGuardian(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.use("limits: {pids: 200}")
		b.settingCgroup()
		start := func() (supervisor *os.Process, guardian int, daemon, shared string) {
			cmd := b.runCommand("-c", fmt.Sprintf(`f=/dev/shm/sbx-test-$$; : >$f; %s daemon linger >pid; echo $PPID $(cat pid) $f; read x`, probePath))
			line, _, _ := b.baitStart(cmd)
			_, err := fmt.Sscan(line, &guardian, &daemon, &shared)
			b.must(err)
			return cmd.Process, guardian, daemon, shared
		}
		_, guardian, daemon, _ := start()
		b.must(unix.Kill(guardian, unix.SIGKILL))
		b.baitAwait("the supervisor ended the run", func() bool { return baitGone(daemon) && len(b.baitRunDirs()) == 0 })

		// With both gone at once, what is left falls to the next run.
		supervisor, guardian, daemon, shared := start()
		cgroups := b.baitCgroups()
		for _, sig := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
			b.must(unix.Kill(guardian, sig))
			b.must(supervisor.Signal(sig))
		}
		b.baitAwait("the supervisor died", func() bool { return baitGone(fmt.Sprint(supervisor.Pid)) })
		if len(cgroups) == 0 {
			var pid int
			_, _ = fmt.Sscan(daemon, &pid)
			b.must(unix.Kill(pid, unix.SIGKILL)) // without a cgroup, nothing can find it
		}
		b.baitAwait("the next run cleared up", func() bool { b.probe("nothing").clean(); return len(b.baitRunDirs()) == 0 })
		b.baitAwait("the daemon died", func() bool { return baitGone(daemon) })
		for _, path := range append(cgroups, shared) {
			if _, err := os.Stat(path); err == nil {
				b.Errorf("%s is left", path)
			}
		}
	})
}

func TestContainDoubleForkAndForkBomb(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		if daemon := strings.TrimSpace(b.probe("daemon", "linger").clean().Stdout); !baitGone(daemon) {
			b.Errorf("process %s outlived the run", daemon)
		}
		// Unchecked, this is 127 processes of several threads each.
		b.use("limits: {pids: 40}\non_violation: kill")
		b.settingCgroup()
		out := b.capture(b.runCommand("-c", probePath+" bomb 6 & read x <&- ; exec "+probePath+" linger"))
		if out.status != 126 || !strings.Contains(out.stderr, "blocked pids") {
			b.Errorf("got %.2000v", out)
		}
	})
}

func TestContainLeavingTheCgroup(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.settingCgroup()
	b.use("filesystem_policy: {read_write: [/sys/fs/cgroup]}\nlimits: {pids: 50}")
	cmd := b.runCommand("-c", `echo ready; read dir; for f in $dir/pids.max $dir/../cgroup.procs; do echo $$ >$f && echo wrote $f; done; mkdir $dir/sub`)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	_, stdin, rest := b.baitStart(cmd)
	cgroups := b.baitCgroups()
	if len(cgroups) == 0 {
		t.Skip("missing: a cgroup")
	}
	for _, dir := range cgroups {
		if _, err := os.Stat(dir + "/pids.max"); err == nil {
			b.must(unix.Access(dir+"/pids.max", unix.W_OK))
			fmt.Fprintln(stdin, dir)
		}
	}
	printed, _ := io.ReadAll(rest)
	if _ = cmd.Wait(); len(printed) > 0 || strings.Count(stderr.String(), "blocked") != 3 {
		t.Errorf("want three refusals, got %s%s", printed, &stderr)
	}
}

func TestContainFloods(t *testing.T) {
	t.Parallel()
	for attempt, count := range map[string]int{"flood-denials": 1_000_000, "flood-sockets": 20_000, "flood-names": 20_000, "flood-watches": 500} {
		t.Run(attempt, func(t *testing.T) {
			count = max(count/byDepth(200, 4, 1), 150)
			b := newBox(t, os.Geteuid())
			var peakMiB func() float64
			if !settingInVM() { // BusyBox's time misreports it
				peakMiB = b.measureMemory()
			}
			cmd := b.runCommand("--json", "-c", fmt.Sprintf("%s %s %d %s && ! %[1]s send tcp last.test:1", probePath, attempt, count, b.outside))
			r := b.parse(b.capture(cmd)).ends(0, "exited")
			// A flood of one kind hides no other.
			r.blocked("network", "connect", "last.test:1")
			if flooded := attempt == "flood-denials"; r.RecordsComplete == flooded || len(r.Violations) > 1001 {
				t.Errorf("%d records, complete: %v", len(r.Violations), r.RecordsComplete)
			}
			if peakMiB != nil && peakMiB() > 100 {
				t.Errorf("the supervisor grew to %.0f MiB", peakMiB())
			}
		})
	}
}

func TestContainBlockedFIFO(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		settingSealed.apply(b)
		b.sh(`mkfifo r w both; cat r & echo x >w & cat both & echo met >both; wait $!; echo free`).clean().prints("met\nfree\n")
		b.run("--timeout", "1s", "-c", "cat r").ends(124, "timeout")
	})
}

func TestContainUnwritableRecords(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	t.Run("full", func(*testing.T) {
		b.run("--records", "/dev/full", "--", probePath, "overwrite", "ran").ends(125, "error")
		if _, err := os.Stat(b.work + "/ran"); err == nil {
			t.Error("the tool ran without records")
		}
	})
	for name, want := range map[string]int{"stalled": 125, "stalled-with-timeout": 124, "closed": 125} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, os.Geteuid())
			if want == 124 {
				b.use("limits: {timeout: 2s}")
			}
			reader, writer, err := os.Pipe()
			b.must(err)
			defer reader.Close()
			cmd := b.runCommand("--records", "/dev/fd/3", "-c", fmt.Sprintf("echo ready; read x; %s flood-denials 900 %s; exec %[1]s linger", probePath, b.outside))
			cmd.ExtraFiles = []*os.File{writer}
			_, stdin, _ := b.baitStart(cmd)
			if writer.Close(); name == "closed" {
				reader.Close()
			}
			stdin.Close()
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != want {
				t.Errorf("exit %d, want %d", cmd.ProcessState.ExitCode(), want)
			}
		})
	}
}
