package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const loadClients = 64

// loadPolicies differ in which parts of the launcher they use.
func loadPolicies() []string {
	return []string{
		"", "limits: {memory: 256MiB, pids: 64}", "limits: {cpu_time: 1m, timeout: 5m, output: 1MiB}",
		`protect: {hidden: ["**/.env"]}`, "protect: {read_only: [kept]}", "exec: {allow: [/bin/sh]}",
		"tool_policy: {rules: {name: r, text: 'permit (principal, action, resource);'}}",
		"network_policies: {n: {name: n, binaries: [{path: /bin/sh}], endpoints: [{host: a.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}]}}",
	}
}

// serverLoad is a server under load. Each run is refused a file named after it,
// so that a record in the wrong run shows.
type serverLoad struct {
	*daemon
	dir     string
	started atomic.Int64
}

func newServerLoad(tb testing.TB) *serverLoad {
	noteSources()
	dir, err := os.MkdirTemp(testRoot, "")
	for _, name := range []string{"work", "outside", "policies"} {
		err = errors.Join(err, os.Mkdir(dir+"/"+name, 0o755))
	}
	for i, text := range loadPolicies() {
		err = errors.Join(err, os.WriteFile(fmt.Sprintf("%s/policies/%d.yaml", dir, i), fmt.Appendf(nil, "version: 1\nenvironment: {set: {P: p%d}}\n%s\n", i, text), 0o644))
	}
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(sandboxdPath, "serve", "--socket", dir+"/s", "--policies", dir+"/policies", "--root", dir+"/work", "--max-runs", fmt.Sprint(loadClients))
	if parent := os.Getenv("SANDBOXD_TEST_CGROUP"); parent != "" {
		cmd.Args = append(cmd.Args, "--cgroup-parent", parent)
	}
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "SANDBOXD_STATE_PARENT=" + dir}
	return &serverLoad{daemon: startDaemon(tb, cmd, dir+"/s"), dir: dir}
}

// one makes the nth run. Every third is streamed, and some
// of those are dropped while they run.
func (l *serverLoad) one(n int) error {
	policy, streamed, dropped := n%len(loadPolicies()), n%3 == 0, n%51 == 0
	refused := fmt.Sprintf("%s/outside/%d", l.dir, n)
	script := fmt.Sprintf("read -r n; echo $P $n; true >%s", refused)
	if n%7 == 0 {
		// So many calls earn a command threads of its own, which must end with it.
		script = "i=0; while [ $i -lt 200 ]; do : </etc/passwd; i=$((i+1)); done; " + script
	}
	if dropped {
		script += "; kill -STOP $$"
	}
	response, err := l.send("POST /v1/runs", shellRequest(fmt.Sprint(policy), script, fmt.Sprintf(`"stdin": "%d\n", "stream": %t`, n, streamed)))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	id := response.Header.Get("Sandboxd-Run-Id")
	var seen bytes.Buffer
	var r result
	decoder := json.NewDecoder(io.TeeReader(response.Body, &seen))
	if !streamed {
		err = decoder.Decode(&r)
	}
	for streamed && err == nil && r.RunID == "" {
		var line streamLine
		switch err = decoder.Decode(&line); {
		case line.RunID != id || line.Type == "violation" && line.Target != refused:
			err = errors.Join(err, errors.New("a line of another run"))
		case line.Type == "violation" && dropped:
			return nil
		case line.Type == "stdout":
			r.Stdout += line.Data
		case line.Type == "result":
			err = json.Unmarshal(line.Result, &r)
		}
	}
	_, _ = io.Copy(io.Discard, response.Body)
	if err != nil || r.RunID != id || r.Reason != "exited" || r.Stdout != fmt.Sprintf("p%d %d\n", policy, n) || !r.RecordsComplete ||
		len(r.Violations) != 1 || r.Violations[0].Target != refused || r.Violations[0].Count != 1 || strings.Contains(fmt.Sprint(r.Warnings), "clear up") {
		return errors.Join(err, fmt.Errorf("run %d: %s", n, &seen))
	}
	return nil
}

// batch makes runs from all the clients at once, and checks that none left anything.
func (l *serverLoad) batch(runs int) {
	var clients sync.WaitGroup
	// The host may have other supervisors. Theirs were there before, or are in use.
	before := runCgroups()
	ofOthers := func(dir string) bool {
		members, err := os.ReadFile(dir + "/cgroup.procs")
		return err != nil || len(members) > 0 || slices.Contains(before, dir)
	}
	last := l.started.Load() + int64(runs)
	for range loadClients {
		clients.Go(func() {
			for n := l.started.Add(1); n <= last && !l.tb.Failed(); n = l.started.Add(1) {
				if err := l.one(int(n)); err != nil {
					l.tb.Error(err)
				}
			}
		})
	}
	clients.Wait()
	if l.started.Store(last); l.tb.Failed() {
		l.tb.FailNow()
	}
	l.settles("runs", 0, func() int {
		var health struct{ Running, Queued int }
		response, err := l.send("GET /v1/health", "")
		if err != nil {
			l.tb.Fatal(err)
		}
		defer response.Body.Close()
		if err := json.NewDecoder(response.Body).Decode(&health); err != nil {
			l.tb.Fatal(err)
		}
		return health.Running + health.Queued
	})
	l.settles("run directories", 0, func() int { return countMatches(l.dir + "/sandboxd-*/run-*") })
	l.settles("processes", 0, l.processes)
	l.settles("cgroups", 0, func() int { return len(slices.DeleteFunc(runCgroups(), ofOthers)) })
}

func runCgroups() (dirs []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "sandboxd-") {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func countMatches(pattern string) int {
	matches, _ := filepath.Glob(pattern)
	return len(matches)
}

// settles waits for a count to fall, as a dropped run ends after its client has gone.
func (l *serverLoad) settles(what string, most int, count func() int) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		l.client.CloseIdleConnections()
		if n := count(); n <= most {
			return
		} else if time.Since(start) > hangLimit/10 {
			l.tb.Fatalf("%d %s remain, of at most %d", n, what, most)
		}
	}
}

// processes counts the server's children, zombies included, and orphans in its workdir.
func (l *serverLoad) processes() (n int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if cwd, _ := os.Readlink(dir + "/cwd"); cwd == l.dir+"/work" || statusNumber(dir, "PPid") == l.cmd.Process.Pid {
			n++
		}
	}
	return n
}

func statusNumber(dir, key string) (n int) {
	status, _ := os.ReadFile(dir + "/status")
	_, rest, _ := strings.Cut(string(status), "\n"+key+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

type loadFigures struct{ descriptors, threads, residentKiB int }

// sustain makes the runs in batches, and returns the figures after each.
func (l *serverLoad) sustain(batches, runs int) (after []loadFigures) {
	dir := fmt.Sprint("/proc/", l.cmd.Process.Pid)
	descriptors := func() int { return countMatches(dir + "/fd/*") }
	idle := descriptors()
	for range batches {
		l.batch(runs)
		l.settles("descriptors", idle, descriptors)
		after = append(after, loadFigures{descriptors(), statusNumber(dir, "Threads"), statusNumber(dir, "RssAnon")})
	}
	l.tb.Logf("descriptors, threads and resident KiB after each %d runs: %v", runs, after)
	// Go keeps its idle threads, so they follow the busiest moment, and must not follow the runs.
	if most := 4 * loadClients; after[batches-1].threads > most {
		l.tb.Errorf("%d threads remain, of at most %d", after[batches-1].threads, most)
	}
	return after
}

func TestServeUnderLoadLeaksNothing(t *testing.T) { newServerLoad(t).sustain(2, 200) }

func BenchmarkServeLoad(b *testing.B) {
	const batches, runs = 10, 1000
	for b.Loop() {
		l, start := newServerLoad(b), time.Now()
		after := l.sustain(batches, runs)
		// Peaks, as any one sample depends on when the collector last ran.
		early := max(after[0].residentKiB, after[1].residentKiB, after[2].residentKiB)
		late := max(after[7].residentKiB, after[8].residentKiB, after[9].residentKiB)
		if late > early+early/4 {
			b.Errorf("memory grew from %d KiB to %d KiB", early, late)
		}
		b.ReportMetric(batches*runs/time.Since(start).Seconds(), "runs/s")
		b.ReportMetric(float64(early)/1024, "early-MiB")
		b.ReportMetric(float64(late)/1024, "late-MiB")
		b.ReportMetric(float64(after[batches-1].threads), "threads")
	}
}
