package report

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// file builds the text of a record file.
type file struct {
	strings.Builder
	session string // of the records that are added next
}

func (f *file) add(recordType, run string, seq int, fields string) *file {
	fmt.Fprintf(f, `{"v":1,"type":%q,"run_id":%q,"session":%q,"seq":%d,%s}`+"\n", recordType, run, f.session, seq, fields)
	return f
}

func (f *file) start(run string) *file {
	return f.add("run_start", run, 1, `"argv":["make"],"policy":{"version":1},"policy_sha256":"p1"`)
}

func (f *file) deny(run string, seq int, target string) *file {
	return f.add("violation", run, seq, fmt.Sprintf(`"decision":"deny","kind":"file","operation":"read","binary":"/bin/cat","target":%q`, target))
}

func (f *file) end(run string, violations int, repeats string) *file {
	return f.add("run_end", run, 99, fmt.Sprintf(`"reason":"exited","records_complete":true,"violation_count":%d,"repeats":{%s}`, violations, repeats))
}

func (f *file) report(t *testing.T, by ...string) *Report {
	t.Helper()
	b, err := newBuilder(by)
	if err == nil {
		err = b.read("f", strings.NewReader(f.String()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return b.finish()
}

func wantGroups(t *testing.T, r *Report, want string) {
	t.Helper()
	var got []string
	for _, row := range r.groupTable().rows {
		got = append(got, strings.Join(row.cells, " "))
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("by %v: got %q, want %q", r.By, got, want)
	}
}

func TestRepeatsFindTheirGroupAmongInterleavedRuns(t *testing.T) {
	f := new(file).start("a").add("run_start", "b", 1, `"tool":"note"`).deny("a", 2, "/x").deny("b", 2, "/y").deny("b", 3, "/x")
	f.end("b", 2, `"3":5,"7":9`).end("a", 1, `"2":-3`)
	wantGroups(t, f.report(t), "1 a deny /bin/cat read /x; 5 b deny note read /x; 1 b deny note read /y")
	wantGroups(t, f.report(t, "target"), "6 read /x; 1 read /y")
	wantGroups(t, f.report(t, "tool"), "6 note; 1 /bin/cat")
	wantGroups(t, f.report(t, "binary", "decision"), "7 deny /bin/cat")
}

func TestDecisionsAndApprovalsAreNotViolations(t *testing.T) {
	f := new(file).start("a").add("decision", "a", 2, `"decision":"requires_approval","kind":"tool","target":"push"`)
	f.add("approval", "a", 3, `"id":"1","outcome":"pending"`).add("approval", "a", 4, `"id":"2","outcome":"pending"`)
	r := f.add("approval", "a", 5, `"id":"1","outcome":"approved","by":"kim"`).add("later", "a", 6, `"x":1`).end("a", 0, `"2":3`).report(t, "tool", "decision")
	wantGroups(t, r, "3 requires_approval push")
	if want := (totals{Records: 7, Runs: 1, Decisions: 1, Approvals: 1, UnknownRecords: 1}); r.Totals != want {
		t.Errorf("got %+v", r.Totals)
	}
	if len(r.Approvals) != 2 || r.Approvals[0].By != "kim" || r.Approvals[1].Outcome != "pending" {
		t.Errorf("got %v", r.approvalTable())
	}
}

func TestRunsThatCannotBeTrustedAreNoted(t *testing.T) {
	for want, f := range map[string]*file{
		"":                               new(file).start("a").end("a", 0, ""),
		"never ended":                    new(file).start("a"),
		"its start is missing":           new(file).end("a", 0, ""),
		"wrote 1 violation, but 0 found": new(file).start("a").end("a", 1, ""),
		"records are incomplete":         new(file).start("a").add("run_end", "a", 2, `"records_complete":false`),
		"not enforced: signals":          new(file).add("run_start", "a", 1, `"enforcement":{"signals":"none","files":"kernel"}`).end("a", 0, ""),
		"had not ended when another run started with its id": new(file).start("a").start("a").end("a", 0, ""),
	} {
		if got := strings.Join(f.report(t).Runs[0].Notes, "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRecordsAfterACommandsEndBelongToIt(t *testing.T) {
	f := &file{session: "s"}
	f.add("run_start", "a", 1, `"tool":"shell"`).deny("a", 2, "/x").end("a", 1, `"2":3`).start("b").deny("a", 100, "/y")
	f.add("policy_reload", "a", 101, `"policy_sha256":"p2"`).end("b", 0, "").deny("a", 102, "/x")
	r := f.report(t, "tool", "target")
	wantGroups(t, r, "4 shell read /x; 1 shell read /y")
	if want := (totals{Records: 8, Runs: 2, Violations: 3, Occurrences: 5}); r.Totals != want {
		t.Errorf("got %+v", r.Totals)
	}
	if a := r.Runs[0]; a.Violations != 3 || a.BackgroundViolations != 2 || a.Notes != nil {
		t.Errorf("got %+v", a)
	}

	// A later run with the same id has its own.
	r = f.start("a").deny("a", 2, "/z").end("a", 1, "").deny("a", 100, "/z").report(t)
	if first, second := r.Runs[0], r.Runs[2]; first.Violations != 3 || second.Violations != 2 || len(r.Notes) > 0 {
		t.Errorf("got %+v, %+v and %q", first, second, r.Notes)
	}
	// Outside a session nothing outlives its run, so a record is missing.
	if r := new(file).start("a").end("a", 0, "").deny("a", 2, "/x").report(t); r.Totals.UnendedRuns != 1 {
		t.Errorf("got %+v", r.Totals)
	}
}

func TestAnUnlistedCommandKeepsItsLateRecords(t *testing.T) {
	const runs = maxListedRuns + maxEndedRuns + 1
	f := &file{session: "s"}
	for i := range runs {
		f.start(fmt.Sprint(i)).end(fmt.Sprint(i), 0, "")
	}
	for _, i := range []int{0, maxListedRuns, runs - 1} {
		f.deny(fmt.Sprint(i), 100, "/x")
	}
	if got := f.report(t).Totals; got.Runs != runs || got.Violations != 3 || got.UnendedRuns != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestEachPolicyIsShownOnce(t *testing.T) {
	f := new(file).start("a").start("b").add("policy_reload", "a", 2, `"policy_sha256":"p2","policy":{"watch":"none"}`)
	r := f.add("policy_reload", "a", 3, `"policy_sha256":"p2","error":"typo"`).report(t)
	var got []string
	for _, p := range r.Policies {
		got = append(append(got, p.title()), p.lines()...)
	}
	if !slices.Equal(got, []string{"p1 (2 starts, 0 reloads)", "version: 1", "p2 (0 starts, 1 reload)", "watch: none"}) ||
		!slices.Equal(r.Runs[0].Policies, []string{"p1", "p2"}) || !strings.Contains(r.Runs[0].Notes[0], "typo") {
		t.Errorf("got %q and %+v", got, r.Runs[0])
	}
}

func TestFoldingLosesNoCount(t *testing.T) {
	const runs = maxGroups + 5
	f := new(file)
	for i := range runs {
		f.start(fmt.Sprint(i)).deny(fmt.Sprint(i), 2, "/x").end(fmt.Sprint(i), 1, `"2":2`)
	}
	r := f.start("late").report(t)
	last := r.Groups[len(r.Groups)-1]
	if !last.Folded || last.Count != 10 || last.Decision != "deny" || r.Totals.Occurrences != 2*runs || !strings.Contains(r.Notes[1], "5 records folded") {
		t.Errorf("got %+v, %+v, %q", last, r.Totals, r.Notes)
	}
	if len(r.Runs) != maxListedRuns+1 || r.Runs[maxListedRuns].ID != "late" {
		t.Errorf("the run that never ended is not among the %d listed", len(r.Runs))
	}
}

func TestLongTargetsStayApart(t *testing.T) {
	long := strings.Repeat("x", 2*maxTextBytes)
	if r := new(file).deny("a", 2, long+"1").deny("a", 3, long+"2").report(t); len(r.Groups) != 2 || len(r.Groups[0].Target) > maxTextBytes+64 {
		t.Errorf("got %d groups", len(r.Groups))
	}
}

func TestHostileNamesStayText(t *testing.T) {
	quoted, _ := json.Marshal("</td></pre><script>\"'&\x1b[2J\r\nforged\u202e\u009b")
	var f file
	for _, recordType := range []string{"run_start", "violation", "decision", "approval", "policy_reload", "run_end"} {
		fields := `{"v":1,"type":"` + recordType + `","argv":[@],"policy":{@:[@]},"action":{@:@},"warnings":[@],"policies":[@],"enforcement":{@:"none"}`
		for name := range strings.FieldsSeq("run_id session tool policy_sha256 decision kind operation target binary reason fix id outcome by role shown error") {
			fields += `,"` + name + `":@`
		}
		f.WriteString(strings.ReplaceAll(fields, "@", string(quoted)) + "}\n")
	}
	r := f.report(t, "run", "tool", "binary", "target", "decision")
	var text, page strings.Builder
	if r.WriteText(&text) != nil || r.WriteHTML(&page) != nil || r.Totals.Records != 6 {
		t.Fatalf("got %+v", r.Totals)
	}
	for want, out := range map[string]string{`<script>"'&\x1b[2J\r\nforged\u202e`: text.String(), `&lt;script&gt;&#34;&#39;&amp;\x1b`: page.String()} {
		if !strings.Contains(out, want) || strings.Contains(out, "\nforged") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("got %q", out)
		}
	}
	ours := strings.Fields("html meta title style h1 h2 p section table thead tbody tr th td details summary pre")
	for _, tag := range regexp.MustCompile(`<(\w+)`).FindAllStringSubmatch(page.String(), -1) {
		if !slices.Contains(ours, tag[1]) {
			t.Errorf("the page has a %s element", tag[1])
		}
	}
}
