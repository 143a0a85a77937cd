package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

// sink takes a number of writes, and then calls broken for each.
type sink struct {
	writes [][]byte
	takes  int
	broken func() error
}

func (s *sink) Write(data []byte) (int, error) {
	if s.broken != nil && len(s.writes) >= s.takes {
		return 0, s.broken()
	}
	s.writes = append(s.writes, bytes.Clone(data))
	return len(data), nil
}

func started(t *testing.T, out *sink) *Journal {
	t.Helper()
	j := New("id", out, func(err error) { t.Errorf("onError: %v", err) })
	if err := j.Start(records.RunStart{}); err != nil {
		t.Fatal(err)
	}
	return j
}

func finish(t *testing.T, j *Journal) (end records.RunEnd, violations []records.Violation) {
	t.Helper()
	violations, err := j.End(&end)
	if err != nil {
		t.Fatal(err)
	}
	return end, violations
}

func denied(kind records.Kind, target string) records.Violation {
	return records.Violation{Kind: kind, Operation: "read", Target: target}
}

func TestFirstIsWrittenAtOnceAndRepeatsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out sink
		j := started(t, &out)
		if j.Any() {
			t.Error("Any before the first violation")
		}
		for _, v := range []records.Violation{
			denied(records.File, "/a\n"),
			{Kind: records.File, Operation: "read", Target: "/a\n", PID: 7},
			{Kind: records.File, Operation: "write", Target: "/a\n"},
			{Kind: records.File, Operation: "read", Target: "/a\n", Binary: "/bin/cat"},
			denied(records.Exec, "/a\n"),
		} {
			j.Add(v)
		}
		synctest.Wait()
		if len(out.writes) != 5 || !j.Any() {
			t.Errorf("before the end: Any = %v, wrote %q", j.Any(), out.writes)
		}
		end, violations := finish(t, j)
		if !end.RecordsComplete || end.ViolationCount != 4 || !maps.Equal(end.Repeats, map[int]int{2: 2}) || violations[0].Count != 2 {
			t.Errorf("end = %+v, violations = %+v", end, violations)
		}
		for i, kind := range strings.Fields("run_start violation violation violation violation run_end") {
			var got records.Violation
			err := json.Unmarshal(out.writes[i], &got)
			want := records.Header{V: 1, Type: kind, Time: time.Now().UTC(), RunID: "id", Seq: i + 1}
			if err != nil || got.Header != want || bytes.IndexByte(out.writes[i], '\n') != len(out.writes[i])-1 ||
				kind == "violation" && (got.Decision != records.Deny || got.Policies == nil || got.Count != 0) {
				t.Errorf("write %d = %q, %v", i, out.writes[i], err)
			}
		}
	})
}

func TestFloodOfOneKindHidesNoOther(t *testing.T) {
	for _, tt := range []struct{ padding, sent, kept int }{
		{0, maxRecordsPerKind, maxRecordsPerKind},
		{0, maxRecordsPerKind + 1, maxRecordsPerKind},
		{maxBytesPerKind / 4, 5, 4},
	} {
		j, padding := started(t, &sink{}), strings.Repeat("x", tt.padding)
		for i := range tt.sent {
			j.Add(denied(records.File, padding+strconv.Itoa(i)))
		}
		j.Add(denied(records.File, padding+"0"))
		j.Add(denied(records.Network, "host:1"))
		end, got := finish(t, j)
		if len(got) != tt.kept+1 || got[tt.kept].Kind != records.Network || got[0].Count != 2 || end.RecordsComplete != (tt.sent == tt.kept) {
			t.Errorf("%+v: kept %d, end = %+v", tt, len(got), end)
		}
	}
}

func TestBrokenOutputIsReportedAndNeverBlocksAdd(t *testing.T) {
	kinds := []records.Kind{records.File, records.Exec, records.Network, records.Syscall, records.Process, records.Limit}
	all := len(kinds) * maxRecordsPerKind
	for _, tt := range []struct {
		name             string
		takes, callbacks int
		stalls           bool
	}{
		{"fails at the start", 0, 0, false},
		{"stalls at the start", 0, 0, true},
		{"fails at a violation", 1, 1, false},
		{"stalls at a violation", 1, 1, true},
		{"fails at the end", 1 + all, 0, false},
		{"stalls at the end", 1 + all, 0, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				callbacks := 0
				j := New("id", &sink{takes: tt.takes, broken: func() error {
					if tt.stalls {
						<-t.Context().Done()
					}
					return errors.New("disk full")
				}}, func(error) { callbacks++ })
				startErr := j.Start(records.RunStart{})
				// The fake clock moves only while everything is blocked.
				before := time.Now()
				for i := range all {
					j.Add(denied(kinds[i%len(kinds)], strconv.Itoa(i)))
				}
				if !time.Now().Equal(before) {
					t.Error("Add waited for the output")
				}
				var end records.RunEnd
				got, endErr := j.End(&end)
				if (startErr != nil) != (tt.takes == 0) || (endErr != nil) != (tt.takes > 0) || callbacks != tt.callbacks || end.RecordsComplete || len(got) != all {
					t.Errorf("Start: %v; End: %v; %d callbacks, %d violations, %+v", startErr, endErr, callbacks, len(got), end)
				}
			})
		})
	}
}

func TestConcurrentAndLateAdds(t *testing.T) {
	var out sink
	j := started(t, &out)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range 50 {
				j.Add(denied(records.File, strconv.Itoa(i)))
			}
		})
	}
	group.Wait()
	j.MarkIncomplete()
	end, got := finish(t, j)
	j.Add(denied(records.File, "late"))
	j.Add(denied(records.File, "0"))
	if len(out.writes) != 52 || end.RecordsComplete {
		t.Errorf("%d writes, end = %+v", len(out.writes), end)
	}
	for i, v := range got {
		if v.Seq != i+2 || v.Count != 8 {
			t.Errorf("violation %d = %+v", i, v)
		}
	}
}
