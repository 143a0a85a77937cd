package report

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func wantRows(t *testing.T, tables []table, want string) {
	t.Helper()
	var got []string
	for _, table := range tables {
		for _, row := range table.rows {
			got = append(got, strings.Join(row.cells, " "))
		}
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestActivityAddsUpByAgent(t *testing.T) {
	f := new(file)
	for run, agent := range []string{"ann", "bob", "ann"} {
		id := fmt.Sprint(run)
		f.add("run_start", id, 1, fmt.Sprintf(`"user":"me","agent":%q`, agent))
		f.add("activity", id, 2, `"kind":"network","operation":"connect","target":"a.test:443","count":2,"bytes_sent":1`)
		f.add("activity", id, 3, `"kind":"network","operation":"connect","target":"a.test:443","count":0,"bytes_received":10`)
		f.add("run_end", id, 4, fmt.Sprintf(`"records_complete":true,"activity_complete":%t`, run > 0))
	}
	r := f.report(t, "agent")
	wantRows(t, r.activityTables(), "4 ann 2 20 a.test:443; 2 bob 1 10 a.test:443")
	if r.Totals.IncompleteTrails != 1 || r.Totals.IncompleteRuns != 0 {
		t.Errorf("got %+v", r.Totals)
	}
}

func TestSinceKeepsTheLaterPartOfARun(t *testing.T) {
	const before, after = `"time":"2026-01-01T00:00:00Z",`, `"time":"2026-01-03T00:00:00Z",`
	f := &file{session: "s"}
	for _, id := range []string{"over", "long", "left"} {
		f.add("run_start", id, 1, before+`"agent":"`+id+`"`).add("violation", id, 2, before+`"target":"/old"`)
	}
	const ending = `"records_complete":true,"violation_count":`
	f.add("run_end", "over", 3, before+ending+"1").add("run_end", "left", 3, before+ending+"1")
	f.add("violation", "long", 3, after+`"target":"/new"`).add("run_end", "long", 4, after+ending+"2")
	f.add("violation", "left", 4, after+`"target":"/late"`)
	b, _ := newBuilder([]string{"agent", "target"})
	b.since = time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	if err := b.read("f", strings.NewReader(f.String())); err != nil {
		t.Fatal(err)
	}
	r := b.finish()
	wantGroups(t, r, "1 long /new; 1 left /late")
	if len(r.Runs) != 1 || len(r.Notes) != 0 {
		t.Errorf("got %+v, %q", r.Runs, r.Notes)
	}
}

func TestSinceAsPeopleTypeIt(t *testing.T) {
	now := time.Date(2026, 3, 20, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "03-20 09:30", " 7D": "03-13 11:00", "2w": "03-06 11:00", "2026-03-01": "02-28 23:00",
		"2026-03-01 09:00": "03-01 08:00", "2026-03-01t09:00:00z": "03-01 09:00", "": "", "-1h": "", "7": "", "soon": "",
	} {
		moment, err := ParseSince(text, now)
		if (err != nil) != (want == "") || err == nil && moment.UTC().Format("01-02 15:04") != want {
			t.Errorf("%q gives %v, %v", text, moment, err)
		}
	}
}
