package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/records"
)

type builder struct {
	Report
	groups   map[key]int32 // into Groups
	open     map[string]*run
	ended    endedRuns
	pending  map[[2]string]*approval // by run and id
	policies map[string]*policy
	members  int
	deeds    map[records.Kind]*deeds

	since     time.Time
	early     map[string]*earlyRun
	earlyRoom budget

	groupRoom, approvalRoom, policyRoom, plainRunRoom, notedRunRoom budget
}

// Build reads the files in order, "-" being standard input, and groups their
// violations and decisions by some of run, agent, tool, binary, target and decision.
// A nil by stands for all but agent and binary. Records before since are left out.
func Build(files, by []string, since time.Time) (*Report, error) {
	b, err := newBuilder(by)
	if err != nil {
		return nil, err
	}
	b.since = since
	for _, name := range files {
		if err := b.readFile(name); err != nil {
			return nil, fmt.Errorf("read records: %w", err)
		}
	}
	if b.Totals.Records+b.Totals.EarlierRecords == 0 {
		return nil, b.noRecords(files)
	}
	return b.finish(), nil
}

// noRecords stands in for a report of no violations, which would read as good news.
func (b *builder) noRecords(files []string) error {
	const hint = "hint: give what sandboxd run --records wrote, as JSON lines or a JSON array, plain or compressed with gzip"
	what := fmt.Sprintf("none of the %d files holds a record", len(files))
	if len(files) == 1 {
		what = fmt.Sprintf("%q holds no records", files[0])
	}
	if len(b.Skipped) > 0 {
		what += fmt.Sprintf(" (line %d: %s)", b.Skipped[0].Line, b.Skipped[0].Reason)
	}
	return errors.New(what + "\n" + hint)
}

func newBuilder(by []string) (*builder, error) {
	const hint = "hint: use some of run, agent, tool, binary, target and decision"
	if by == nil {
		by = []string{"run", "tool", "target", "decision"}
	}
	if len(by) == 0 {
		return nil, errors.New("--by needs a key\n" + hint)
	}
	b := &builder{
		Report: Report{Groups: []*group{}, Approvals: []*approval{}, Runs: []*run{}, Policies: []*policy{}, Skipped: []skipped{}},
		groups: map[key]int32{}, open: map[string]*run{}, pending: map[[2]string]*approval{}, policies: map[string]*policy{},
		ended: newEndedRuns(), early: map[string]*earlyRun{},

		earlyRoom:    budget{maxEarlyRuns, maxEarlyBytes},
		groupRoom:    budget{maxGroups, maxGroupBytes},
		approvalRoom: budget{maxApprovals, maxApprovalBytes},
		policyRoom:   budget{maxPolicies, maxPolicyBytes},
		plainRunRoom: budget{items: maxListedRuns},
		notedRunRoom: budget{items: maxListedRuns},
	}
	b.deeds = b.newDeeds()
	for _, name := range by {
		if !slices.Contains([]string{"run", "agent", "tool", "binary", "target", "decision"}, name) {
			return nil, fmt.Errorf("--by: unknown key %q\n%s", name, hint)
		}
		if !slices.Contains(b.By, name) {
			b.By = append(b.By, name)
		}
	}
	return b, nil
}

func (b *builder) readFile(name string) error {
	if name == "-" {
		return b.read(name, os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return b.read(name, file)
}

func (b *builder) read(name string, in io.Reader) error {
	for record, err := range records.Read(in) {
		if bad, ok := errors.AsType[*records.LineError](err); ok {
			b.Totals.SkippedLines++
			if len(b.Skipped) < maxSkipped {
				b.Skipped = append(b.Skipped, skipped{name, bad.Line, bad.Reason})
			}
			continue
		}
		if err != nil {
			return err
		}
		b.add(record)
	}
	return nil
}

func (b *builder) add(record records.Record) {
	record.RunID = clip(record.RunID, maxNameBytes)
	record.Session = clip(record.Session, maxNameBytes)
	if record.Time.Before(b.since) {
		b.passOver(record)
		return
	}
	b.Totals.Records++
	b.resume(record)
	switch {
	case record.Start != nil:
		b.start(record.Header, record.Start)
	case record.Violation != nil:
		r := b.ownerOf(record.Header)
		r.Violations++
		if r.hasEnded() {
			r.BackgroundViolations++
		}
		b.Totals.Violations++
		b.Totals.Occurrences++
		b.count(r, record.Violation, true)
	case record.Decision != nil:
		b.Totals.Decisions++
		b.count(b.ownerOf(record.Header), record.Decision, false)
	case record.Activity != nil:
		b.addActivity(b.ownerOf(record.Header), record.Activity)
	case record.Approval != nil:
		b.addApproval(b.ownerOf(record.Header), record.Approval)
	case record.Reload != nil:
		b.reload(b.ownerOf(record.Header), record.Reload)
	case record.End != nil:
		b.end(b.runOf(record.Header), record.End)
	default:
		b.Totals.UnknownRecords++
	}
}

func (b *builder) keyOf(r *run, v *records.Violation) (k key) {
	for _, name := range b.By {
		switch name {
		case "run":
			k.Run = r.ID
		case "agent":
			k.Agent = r.Agent
		case "tool":
			k.Tool = toolOf(r, v)
		case "binary":
			k.Binary = clip(v.Binary, maxTextBytes)
		case "target":
			k.Kind = clip(v.Kind, maxNameBytes)
			k.Operation = clip(v.Operation, maxNameBytes)
			k.Target = clip(v.Target, maxTextBytes)
		case "decision":
			k.Decision = clip(v.Decision, maxNameBytes)
		}
	}
	return k
}

func (b *builder) count(r *run, v *records.Violation, violation bool) {
	index := b.groupOf(b.keyOf(r, v), v)
	b.Groups[index].Count++
	b.Groups[index].Records++
	if r.hasEnded() {
		return // no run_end will count its repeats
	}
	if b.members == maxMembers {
		b.Totals.UntrackedRecords++
		return
	}
	b.members++
	r.members = append(r.members, member{v.Seq, index, violation})
}

func (b *builder) groupOf(k key, v *records.Violation) int32 {
	if index, ok := b.groups[k]; ok {
		return index
	}
	g := group{key: k}
	var listBytes int
	if slices.Contains(b.By, "target") {
		g.Reason = clip(v.Reason, maxTextBytes)
		// A fix that is cut short could grant more, as when it loses its rules.
		if len(v.Fix) <= maxTextBytes {
			g.Fix = v.Fix
		}
		g.Policies, listBytes = clipList(v.Policies)
	}
	if !b.groupRoom.take(listBytes + k.size() + len(g.Reason) + len(g.Fix)) {
		b.Totals.FoldedRecords++
		g = group{key: key{Folded: true}}
		// Only the known decisions stay apart, or these groups would have no bound.
		if slices.Contains([]records.Decision{records.Allow, records.Warn, records.Deny, records.RequiresApproval}, records.Decision(k.Decision)) {
			g.Decision = k.Decision
		}
		if index, ok := b.groups[g.key]; ok {
			return index
		}
	}
	b.groups[g.key] = int32(len(b.Groups))
	b.Groups = append(b.Groups, new(g))
	return b.groups[g.key]
}

func (b *builder) addApproval(r *run, record *records.Approval) {
	a := &approval{
		Run: r.ID, ID: clip(record.ID, maxNameBytes), Time: record.Time, Outcome: clip(record.Outcome, maxNameBytes),
		By: clip(record.By, maxNameBytes), Role: clip(record.Role, maxNameBytes), Expires: record.Expires,
		Shown: clip(record.Shown, maxTextBytes), Reason: clip(record.Reason, maxTextBytes), Action: record.Action,
	}
	if len(a.Action) > maxTextBytes {
		a.Action, _ = json.Marshal(clip(string(a.Action), maxTextBytes)) // a string always encodes
	}
	var bytes int
	a.Policies, bytes = clipList(record.Policies)
	id := [2]string{a.Run, a.ID}
	asked := b.pending[id]
	delete(b.pending, id)
	if record.Outcome != records.Pending {
		b.Totals.Approvals++
	}
	fits := b.approvalRoom.take(bytes + len(a.Shown) + len(a.Reason) + len(a.Action))
	switch {
	case asked != nil && fits:
		b.approvalRoom.items++ // it takes the request's place
		*asked = *a
		a = asked
	case asked != nil:
		// Even without room, a listed request must not be left looking unanswered.
		asked.Time = a.Time
		asked.Outcome = a.Outcome
		asked.By = a.By
		asked.Role = a.Role
		asked.Expires = a.Expires
		asked.Reason = ""
		a = asked
	case fits:
		b.Approvals = append(b.Approvals, a)
	default:
		b.Totals.UnlistedApprovals++
		return
	}
	if record.Outcome == records.Pending {
		b.pending[id] = a
	}
}

func (b *builder) finish() *Report {
	for _, r := range b.oldestOpen(len(b.open)) {
		b.unended(r, "never ended")
	}
	slices.SortFunc(b.Runs, func(x, y *run) int { return cmp.Compare(x.order, y.order) })
	// A run's groups stay together, and the runs in the order of the file.
	place := map[string]int{}
	for i, g := range slices.Backward(b.Groups) {
		place[g.Run] = i
	}
	rank := func(g *group) int {
		if g.Folded {
			return len(b.Groups)
		}
		return place[g.Run]
	}
	slices.SortStableFunc(b.Groups, func(x, y *group) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(y.Count, x.Count))
	})
	for _, ofKind := range b.deeds {
		sortDeeds(*ofKind.list)
	}
	b.Notes = b.Totals.notes()
	return &b.Report
}
