package runindex

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// someRuns returns ten records for each: a start, seven of activity, a violation and an end.
func someRuns(first, count int) []byte {
	var out bytes.Buffer
	policy := `{"version":1,"filesystem_policy":{"read_only":["` + strings.Repeat("/usr/share/some/path", 50) + `"]}}`
	for i := first; i < first+count; i++ {
		seq := 0
		line := func(recordType, rest string) {
			seq++
			at := time.Unix(1_700_000_000+int64(i), int64(seq)).UTC().Format(time.RFC3339Nano)
			fmt.Fprintf(&out, `{"v":1,"type":%q,"time":%q,"run_id":"run%d","seq":%d,%s}`+"\n", recordType, at, i, seq, rest)
		}
		line("run_start", fmt.Sprintf(`"agent":"agent%d","argv":["make","target%d"],"workdir":"/work","policy":%s,"policy_sha256":"%d"`, i%2, i, policy, i/100))
		for j := range 7 {
			line("activity", fmt.Sprintf(`"kind":"file","operation":"created","target":"/work/out/%d/%d.o","binary":"/usr/bin/cc","pid":7,"count":1`, i, j))
		}
		line("violation", fmt.Sprintf(`"decision":"deny","kind":"network","operation":"connect","target":"host%d.example.com:443","binary":"/usr/bin/curl","pid":8,"policies":[],"reason":"No."`, i%3))
		line("run_end", `"exit_code":2,"reason":"exited","usage":{"wall_ms":5}`)
	}
	return out.Bytes()
}

func indexOf(tb testing.TB, data []byte) (*Index, string) {
	file := tb.TempDir() + "/records.jsonl"
	must(tb, os.WriteFile(file, data, 0o600))
	x := New(tb.TempDir(), []string{file})
	x.Refresh()
	return x, file
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestAFileGivesTheSameHoweverItWasSaved(t *testing.T) {
	plain := someRuns(0, 3)
	var zipped, indented bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	array := "[" + strings.Join(strings.Split(strings.TrimSpace(string(plain)), "\n"), ",") + "]"
	must(t, json.Indent(&indented, []byte(array), "", "  "))

	for name, data := range map[string][]byte{
		"plain": plain, "gzip": zipped.Bytes(), "an indented array": indented.Bytes(),
		"CRLF": bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n")), "a BOM": append([]byte("\ufeff"), plain...),
	} {
		x, _ := indexOf(t, data)
		page := x.Search(Filter{Text: "OUT/1/ host1"}, 0, 10)
		if x.Status().Records != 30 || page.Total != 1 || len(x.Status().Notes) > 0 {
			t.Fatalf("%s: %+v, %+v", name, x.Status(), page)
		}
		found, err := x.Find(page.Runs[0].Key)
		must(t, err)
		d, err := found.Detail()
		if err != nil || d.Command != "make target1" || d.Changes != 7 || d.ExitCode != 2 || len(d.Violations) != 1 || d.Records != 10 {
			t.Errorf("%s: %+v, %v", name, d, err)
		}
	}
}

func TestAFileIsFollowedAsItGrowsAndIsRotated(t *testing.T) {
	second := someRuns(1, 1)
	x, file := indexOf(t, append(someRuns(0, 1), second[:50]...))
	has := func(want int) {
		t.Helper()
		x.Refresh()
		if page := x.Search(Filter{}, 0, 10); page.Total != want {
			t.Fatalf("%d runs, and not %d", page.Total, want)
		}
	}
	has(1)
	log, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	_, err = log.Write(append(second[50:], "not a record\n"...))
	must(t, err)
	has(2)
	if notes := x.Status().Notes; len(notes) != 1 || !strings.Contains(notes[0], "1 lines") {
		t.Errorf("notes: %q", notes)
	}

	must(t, os.Rename(file, file+".1"))
	must(t, os.WriteFile(file, someRuns(2, 2), 0o600))
	has(4)
	must(t, os.WriteFile(file, someRuns(4, 1), 0o600)) // as logrotate's copytruncate does
	has(3)
}

func TestOverviewCountsDenialsAndFindsPolicyChanges(t *testing.T) {
	x, _ := indexOf(t, someRuns(0, 150))
	o := x.Overview(Filter{Agent: "agent1"}, time.Unix(1_700_000_200, 0))
	charted := 0
	for _, bucket := range o.Buckets {
		charted += bucket.Network
	}
	if o.Runs != 75 || charted != 75 || len(o.Hosts) != 3 || o.Hosts[0].Count != 25 || len(o.PolicyChanges) != 1 || o.PolicyChanges[0].Time.Unix() != 1_700_000_101 {
		t.Errorf("%+v", o)
	}
}

func FuzzAnyFileCanBeShown(f *testing.F) {
	f.Add(someRuns(0, 1)[1000:])
	f.Add([]byte(`{"v":1,"type":"violation","run_id":"a","time":"9999-01-01T00:00:00Z","kind":7,"target":{}}` + "\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		x, _ := indexOf(t, data)
		answers := []any{x.Overview(Filter{}, time.Now())}
		for _, run := range x.Search(Filter{}, 0, 10).Runs {
			found, err := x.Find(run.Key)
			must(t, err)
			d, err := found.Detail()
			must(t, err)
			answers = append(answers, d)
		}
		_, err := json.Marshal(answers)
		must(t, err)
	})
}

// docs/performance.md has the figures.
func BenchmarkAMillionRecords(b *testing.B) {

	x, file := indexOf(b, someRuns(0, 100_000))
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	for name, work := range map[string]func(){
		"index":    func() { New(b.TempDir(), []string{file}).Refresh() },
		"list":     func() { x.Search(Filter{}, 0, 50) },
		"search":   func() { x.Search(Filter{Text: "out/99999/3.o"}, 0, 50) },
		"overview": func() { x.Overview(Filter{}, time.Now()) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
			b.ReportMetric(float64(memory.HeapAlloc>>20), "MiB-held")
		})
	}
}
