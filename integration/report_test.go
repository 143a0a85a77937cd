package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

type recordReport struct {
	Totals map[string]int `json:"totals"`
	Groups []struct {
		Target string `json:"target"`
		Count  int    `json:"count"`
	} `json:"groups"`
	Policies []json.RawMessage `json:"policies"`
	Skipped  []struct {
		Line int `json:"line"`
	} `json:"skipped"`
}

func (b *box) recordReport(args ...string) (r recordReport) {
	b.Helper()
	out := b.capture(b.sandboxd(append([]string{"report", "--json"}, args...)...))
	if err := json.Unmarshal([]byte(out.stdout), &r); err != nil || out.status != 0 {
		b.Fatalf("want a report (%v), got %+v", err, out)
	}
	return r
}

func TestReportOfConcurrentRuns(t *testing.T) {
	const runs = 24
	b := newBox(t, os.Geteuid())
	file, secret := b.dir+"/records", b.write(b.outside+"/secret", "")
	var started []*exec.Cmd
	for range runs {
		// The padding makes a record of many pages, which a split write would tear.
		cmd := b.runCommand("--records", file, "--", "/bin/sh", "-c", `cat "$0" "$0" "$0"; true`, secret, strings.Repeat("x", 100_000))
		b.must(cmd.Start())
		started = append(started, cmd)
	}
	for _, cmd := range started {
		b.must(cmd.Wait())
	}
	for line := range strings.Lines(b.read(file)) {
		if !json.Valid([]byte(line)) {
			t.Fatalf("not a whole line: %.200s", line)
		}
	}
	r := b.recordReport("--by", "target", file)
	if r.Totals["runs"] != runs || r.Totals["records"]-r.Totals["activities"] != 3*runs || len(r.Policies) != 1 ||
		len(r.Groups) != 1 || r.Groups[0].Target != secret || r.Groups[0].Count != 3*runs {
		t.Errorf("got %+v, %+v", r.Totals, r.Groups)
	}
}

func TestReportAfterACrash(t *testing.T) {
	b := newBox(t, os.Geteuid())
	file, secret := b.dir+"/records", b.write(b.outside+"/<b>\x1b[2J", "")
	b.run("--records", file, "--", "true").clean()
	text := b.read(file)
	b.write(file, text[:len(text)-20])
	b.run("--records", file, "--", "cat", secret).blocked("file", "read", secret)

	r := b.recordReport(file)
	if r.Totals["runs"] != 2 || r.Totals["unended_runs"] != 1 || r.Totals["incomplete_runs"] != 0 ||
		len(r.Skipped) != 1 || r.Skipped[0].Line != 3 || len(r.Groups) != 1 || r.Groups[0].Target != secret {
		t.Errorf("got %+v", r)
	}
	for flag, want := range map[string]string{"--html=false": `/<b>\x1b[2J`, "--html": `/&lt;b&gt;\x1b[2J`} {
		cmd := b.sandboxd("report", flag, "-")
		cmd.Stdin = strings.NewReader(b.read(file))
		if out := b.capture(cmd); out.status != 0 || !strings.Contains(out.stdout, want) || strings.Contains(out.stdout, "\x1b") {
			t.Errorf("%s: got %+v", flag, out)
		}
	}
}

func TestReportRefusesBadInput(t *testing.T) {
	b := newBox(t, os.Geteuid())
	empty := b.write(b.work+"/empty", "")
	for want, args := range map[string][]string{
		`empty" holds no records`:                      {empty},
		"holds no records (line 1: torn, or not JSON)": {b.write(b.work+"/policy.yaml", "version: 1\n")},
		"no such file":                                 {empty, "missing"},
		"is a directory":                               {b.work},
		"unknown key":                                  {"--by", "host", empty},
		"needs a key":                                  {"--by", "", empty},
	} {
		if out := b.capture(b.sandboxd(append([]string{"report"}, args...)...)); out.status != 125 || out.stdout != "" || !strings.Contains(out.stderr, want) {
			t.Errorf("%q: got %+v", args, out)
		}
	}
}

// writeMillionRecords spreads a million records over runs. The sizes are those
// of real records under strict.
func writeMillionRecords(out io.Writer, runs, targets int, ended bool) {
	const header = `{"v":1,"type":%q,"time":"2026-01-02T03:04:05.123456789Z","run_id":"%016d","seq":%d,`
	policy := `{"version":1,"filesystem_policy":{"read_only":[` + strings.Repeat(`"/proc/filesystems",`, 34) + `"/usr"]}}`
	violations, written := 1_000_000-runs, 0
	if ended {
		violations -= runs
	}
	for run := range runs {
		fmt.Fprintf(out, header+`"argv":["make","test"],"workdir":"/home/kim/app","policy":%s,"policy_sha256":"%064d","warnings":[],`+
			`"enforcement":{"files":"kernel","network":"kernel","signals":"kernel","syscalls":"kernel"}}`+"\n", "run_start", run, 1, policy, run%10)
		count := violations*(run+1)/runs - written
		for i := range count {
			fmt.Fprintf(out, header+`"decision":"deny","kind":"file","operation":"read","target":"/home/kim/data/%[4]d","binary":"/usr/bin/cat","pid":4242,`+
				`"policies":["filesystem_policy"],"reason":"\"/home/kim/data/%[4]d\" is outside the paths that the policy lets this tool read.",`+
				`"fix":"version: 1\nfilesystem_policy:\n  read_only: [/home/kim/data/%[4]d]\n"}`+"\n", "violation", run, i+2, (written+i)%targets)
		}
		if written += count; ended {
			fmt.Fprintf(out, header+`"exit_code":1,"reason":"exited","usage":{"wall_ms":12,"cpu_ms":3,"peak_memory_bytes":4194304},`+
				`"violation_count":%d,"repeats":{"2":3},"records_complete":true}`+"\n", "run_end", run, count+2, count)
		}
	}
}

func BenchmarkMillionRecords(b *testing.B) {
	for _, c := range []struct {
		name          string
		runs, targets int
		ended         bool
	}{
		{"repeated", 1000, 5, true},
		{"distinct", 1000, 1_000_000, true},
		{"300000_runs", 300_000, 1_000_000, true},
		{"300000_unended_runs", 300_000, 1_000_000, false},
		{"1000_unended_runs", 1000, 1_000_000, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			file, err := os.Create(b.TempDir() + "/records")
			if err != nil {
				b.Fatal(err)
			}
			defer file.Close()
			out := bufio.NewWriter(file)
			writeMillionRecords(out, c.runs, c.targets, c.ended)
			if err := out.Flush(); err != nil {
				b.Fatal(err)
			}
			var peakKiB int64
			var cpuSeconds float64
			for b.Loop() {
				// Our own wait status would not do: a child's peak starts at its parent's size.
				cmd := exec.Command("time", "--format", "%M", sandboxdPath, "report", "--json", file.Name())
				var peak strings.Builder
				cmd.Stderr = &peak
				data, err := cmd.Output()
				var r recordReport
				if err != nil || json.Unmarshal(data, &r) != nil || r.Totals["records"] != 1_000_000 {
					b.Fatalf("got %v, %v", r.Totals, err)
				}
				var kib int64
				if _, err := fmt.Sscan(peak.String(), &kib); err != nil {
					b.Fatal(err)
				}
				peakKiB = max(peakKiB, kib)
				cpuSeconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			}
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
			b.ReportMetric(cpuSeconds/float64(b.N), "cpu-s/op")
		})
	}
}
