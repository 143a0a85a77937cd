package report

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/records"
)

// deed is a group of activity records. Their targets always stay apart.
type deed struct {
	key
	Status        int   `json:"status,omitempty"`
	Count         int   `json:"count"`
	BytesSent     int64 `json:"bytes_sent,omitempty"`
	BytesReceived int64 `json:"bytes_received,omitempty"`
}

type deedKey struct {
	key
	status int
}

// deeds is the groups of one kind. Each kind has room of its own.
type deeds struct {
	list  *[]*deed
	byKey map[deedKey]*deed
	room  budget
}

func (r *Report) newDeeds() map[records.Kind]*deeds {
	lists := map[records.Kind]*[]*deed{records.Exec: &r.Programs, records.Network: &r.Connections, records.HTTP: &r.Requests, records.File: &r.Changes}
	all := map[records.Kind]*deeds{}
	for kind, list := range lists {
		*list = []*deed{}
		all[kind] = &deeds{list: list, byKey: map[deedKey]*deed{}, room: budget{maxDeeds, maxDeedBytes}}
	}
	return all
}

func (b *builder) addActivity(r *run, a *records.Activity) {
	ofKind := b.deeds[a.Kind]
	if ofKind == nil {
		b.Totals.UnknownRecords++
		return
	}
	b.Totals.Activities++
	if r.DryRun && a.Kind == records.File {
		return // the file is as it was
	}
	k := deedKey{b.keyOf(r, &records.Violation{Binary: a.Binary}), a.Status}
	k.Operation = clip(a.Operation, maxNameBytes)
	k.Target = clip(a.Target, maxTextBytes)
	if ofKind.byKey[k] == nil && !ofKind.room.take(k.size()) {
		b.Totals.FoldedRecords++
		k = deedKey{key: key{Folded: true}}
	}
	d := ofKind.byKey[k]
	if d == nil {
		d = &deed{key: k.key, Status: k.status}
		ofKind.byKey[k] = d
		*ofKind.list = append(*ofKind.list, d)
	}
	d.Count += min(max(a.Count, 0), maxRepeats)
	d.BytesSent += min(max(a.BytesSent, 0), maxTrafficBytes)
	d.BytesReceived += min(max(a.BytesReceived, 0), maxTrafficBytes)
}

// sortDeeds keeps a run's or an agent's together, in the order of the file, with the most frequent first.
func sortDeeds(list []*deed) {
	place := map[[2]string]int{}
	for i, d := range slices.Backward(list) {
		place[[2]string{d.Run, d.Agent}] = i
	}
	rank := func(d *deed) int {
		if d.Folded {
			return len(list)
		}
		return place[[2]string{d.Run, d.Agent}]
	}
	slices.SortStableFunc(list, func(x, y *deed) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(y.Count, x.Count))
	})
}

func (r *Report) activityTables() []table {
	return []table{
		r.deedTable("Programs", r.Programs, "program"),
		r.deedTable("Connections", r.Connections, "sent", "received", "host"),
		r.deedTable("Requests", r.Requests, "status", "method", "url"),
		r.deedTable("Changed files", r.Changes, "change", "path"),
	}
}

func (r *Report) deedTable(title string, list []*deed, ownColumns ...string) table {
	t := table{title: title, columns: slices.Concat([]string{"count"}, r.keysAmong("run", "agent", "tool", "binary"), ownColumns)}
	for _, d := range list {
		var line row
		for _, column := range t.columns {
			line.cells = append(line.cells, d.cell(column))
		}
		t.rows = append(t.rows, line)
	}
	return t
}

func (d *deed) cell(column string) string {
	switch column {
	case "count":
		return strconv.Itoa(d.Count)
	case "sent":
		return strconv.FormatInt(d.BytesSent, 10)
	case "received":
		return strconv.FormatInt(d.BytesReceived, 10)
	}
	if d.Folded {
		return "(others)"
	}
	switch column {
	case "run":
		return d.Run
	case "agent":
		return d.Agent
	case "tool":
		return d.Tool
	case "binary":
		return d.Binary
	case "method", "change":
		return d.Operation
	case "status":
		if d.Status == 0 {
			return ""
		}
		return strconv.Itoa(d.Status)
	}
	return d.Target
}
