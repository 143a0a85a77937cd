package journal

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

func activitiesIn(t *testing.T, lines [][]byte) (all []records.Activity) {
	t.Helper()
	seq := 0
	for record, err := range records.Read(bytes.NewReader(bytes.Join(lines, nil))) {
		seq++
		if err != nil || record.Seq != seq {
			t.Fatalf("record %d: %+v, %v", seq, record.Header, err)
		}
		if record.Activity != nil {
			all = append(all, *record.Activity)
		}
	}
	return all
}

func TestALoopCostsTwoActivityRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(sink)
		j := started(t, out)
		for pid := range 100 {
			j.Did(records.Activity{Kind: records.Network, Target: "a.test:443", PID: pid + 1, Count: 1, BytesSent: 2, BytesReceived: 3})
			time.Sleep(foldFor/4 + time.Millisecond)
		}
		synctest.Wait()
		if early := activitiesIn(t, out.writes); len(early) != 1 {
			t.Errorf("while the run goes on, there are %+v", early)
		}
		end, _ := finish(t, j)
		var got []string
		for _, a := range activitiesIn(t, out.writes) {
			got = append(got, fmt.Sprint(a.PID, a.Count, a.BytesSent, a.BytesReceived))
		}
		if strings.Join(got, "; ") != "1 4 8 12; 5 96 192 288" || !end.ActivityComplete {
			t.Errorf("got %q, %+v", got, end)
		}
	})
}

func TestAFloodOfActivityHidesNothingElse(t *testing.T) {
	out := new(sink)
	j := started(t, out)
	for i := range maxActivitiesPerKind + 1 {
		j.Did(records.Activity{Kind: records.Exec, Target: strconv.Itoa(i), Count: 1})
	}
	j.Did(records.Activity{Kind: records.Exec, Target: "0", Count: 1})
	j.Did(records.Activity{Kind: records.Network, Target: "a.test:443", Count: 1})
	j.Add(records.Violation{Kind: records.Exec, Target: "/bin/refused"})
	end, violations := finish(t, j)
	all := activitiesIn(t, out.writes)
	if end.ActivityComplete || !end.RecordsComplete || len(violations) != 1 {
		t.Errorf("got %+v, %+v", end, violations)
	}
	if len(all) != maxActivitiesPerKind+1 || all[0].Count != 2 || all[len(all)-1].Kind != records.Network {
		t.Errorf("%d records, from %+v to %+v", len(all), all[0], all[len(all)-1])
	}
}

func TestArgumentsAreMaskedBeforeTheyAreCut(t *testing.T) {
	for padding := maxArgvBytes - 60; padding < maxArgvBytes; padding++ {
		out := new(sink)
		j := started(t, out)
		j.Did(records.Activity{Kind: records.Exec, Argv: []string{strings.Repeat("x", padding), "ghp_" + strings.Repeat("hush1", 8), strings.Repeat("y", 100)}})
		finish(t, j)
		a := activitiesIn(t, out.writes)[0]
		if words := strings.Join(a.Argv, " "); strings.Contains(words, "_h") || len(words) > maxArgvBytes || !a.ArgvTruncated {
			t.Fatalf("after %d bytes: %q", padding, a.Argv[1:])
		}
	}
}

func TestTheTrailGetsEveryRecordWithoutAnOutput(t *testing.T) {
	var kept [][]byte
	j := New("id", nil, nil)
	j.SetTrail(func(lines []byte) { kept = append(kept, lines) })
	if err := j.Start(records.RunStart{Task: "use --token hush", Policy: []byte(`{"version":1}`)}); err != nil {
		t.Fatal(err)
	}
	j.Add(records.Violation{Kind: records.File})
	j.Decided(records.Violation{Kind: records.Tool})
	j.Did(records.Activity{Kind: records.Exec, Target: "first"})
	sequel := j.Sequel()
	sequel.Did(records.Activity{Kind: records.Exec, Target: "late"})
	sequel.Add(records.Violation{Kind: records.File})
	finish(t, j)
	sequel.Follow()
	sequel.Close()
	all := string(bytes.Join(kept, nil))
	if len(activitiesIn(t, kept)) != 2 || strings.Count(all, "\n") != 7 || strings.Contains(all, "hush") || strings.Contains(all, "version") {
		t.Errorf("the trail is\n%s", all)
	}
}

// BenchmarkDistinctProgram is what the journal spends on each of a build's commands.
func BenchmarkDistinctProgram(b *testing.B) {
	const perRun = 1000
	for i := 0; i < b.N; i += perRun {
		j := New("id", nil, nil)
		j.SetTrail(func([]byte) {})
		_ = j.Start(records.RunStart{}) // only an output can fail
		for n := range perRun {
			name := "file" + strconv.Itoa(n)
			j.Did(records.Activity{Kind: records.Exec, Operation: "exec", Target: "/usr/bin/cc", Binary: "/usr/bin/make", Argv: []string{"cc", "-c", "-O2", name + ".c", "-o", name + ".o"}})
		}
		_, _ = j.End(new(records.RunEnd))
	}
}
