package runindex

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// mostListed bounds each list of a Detail. The timeline has the rest.
const mostListed = 500

// ErrNoRun means that no run has that key.
var ErrNoRun = errors.New("there is no such run; it may have been pruned")

// Found is one run, whose records can be read.
type Found struct {
	Summary
	// HistoryFile is empty unless it is InHistory.
	HistoryFile string

	source *source
	spans  []span
}

// Find returns the run with a key.
func (x *Index) Find(key string) (*Found, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	r := x.byKey[key]
	if r == nil {
		return nil, ErrNoRun
	}
	found := &Found{Summary: r.Summary, source: r.source, spans: slices.Clone(r.spans)}
	if r.InHistory {
		found.HistoryFile = r.source.path
	}
	return found, nil
}

// each gives the run's records to visit, in the order in which they were written.
func (f *Found) each(visit func(line string, record *fields)) error {
	file := f.source.file
	if f.InHistory {
		var err error
		file, err = os.Open(f.HistoryFile)
		if err != nil {
			return ErrNoRun
		}
		defer file.Close()
	}
	var parts []io.Reader
	for _, s := range f.spans {
		parts = append(parts, io.NewSectionReader(file, s.offset, s.length))
	}
	lines := bufio.NewScanner(io.MultiReader(parts...))
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		line := lines.Text()
		record := fieldsOf(line)
		if record.runID == f.RunID {
			visit(line, &record)
		}
	}
	return lines.Err()
}

// Detail is what a run did and was refused. Its records are as they were written.
type Detail struct {
	Summary
	Start      json.RawMessage   `json:"start,omitempty"`
	End        json.RawMessage   `json:"end,omitempty"`
	Violations []json.RawMessage `json:"violations"`
	Approvals  []json.RawMessage `json:"approvals"`
	Programs   []Use             `json:"programs"`
	Hosts      []Use             `json:"hosts"`
	Records    int               `json:"records"`
}

// Use is a program or a host, with how much it was used.
type Use struct {
	Name     string `json:"name"`
	Count    int64  `json:"count"`
	Requests int64  `json:"requests,omitempty"`
	Sent     int64  `json:"bytes_sent,omitempty"`
	Received int64  `json:"bytes_received,omitempty"`
}

type uses map[string]*Use

func (u uses) of(name string) *Use {
	if u[name] == nil {
		u[name] = &Use{Name: name}
	}
	return u[name]
}

func (u uses) busiest() []Use {
	all := []Use{}
	for _, use := range u {
		all = append(all, *use)
	}
	slices.SortFunc(all, func(a, b Use) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return all[:min(len(all), mostListed)]
}

// Detail reads the run's records.
func (f *Found) Detail() (*Detail, error) {
	d := &Detail{Summary: f.Summary, Violations: []json.RawMessage{}, Approvals: []json.RawMessage{}}
	programs := uses{}
	hosts := uses{}
	err := f.each(func(line string, record *fields) {
		d.Records++
		switch record.recordType {
		case "run_start":
			d.Start = valid(line)
		case "run_end":
			d.End = valid(line)
		case "violation":
			d.Violations = appendValid(d.Violations, line, mostListed)
		case "approval":
			d.Approvals = appendValid(d.Approvals, line, mostListed)
		case "activity":
			noteUse(line, record, programs, hosts)
		}
	})
	d.Programs = programs.busiest()
	d.Hosts = hosts.busiest()
	return d, err
}

func noteUse(line string, record *fields, programs, hosts uses) {
	number := func(key string) int64 { return gjson.Get(line, key).Int() }
	switch record.kind {
	case "exec":
		programs.of(record.target).Count += number("count")
	case "http":
		address, _, _ := strings.Cut(record.target, "/")
		hosts.of(address).Requests += number("count")
	case "network":
		host := hosts.of(record.target)
		host.Count += number("count")
		host.Sent += number("bytes_sent")
		host.Received += number("bytes_received")
	}
}

func valid(line string) json.RawMessage {
	if !json.Valid([]byte(line)) {
		return nil
	}
	return json.RawMessage(line)
}

func appendValid(list []json.RawMessage, line string, most int) []json.RawMessage {
	if len(list) == most {
		return list
	}
	if record := valid(line); record != nil {
		return append(list, record)
	}
	return list
}

// Timeline is a part of a run's records, in the order of their times.
type Timeline struct {
	Records []json.RawMessage `json:"records"`
	Total   int               `json:"total"`
}

// Timeline returns up to limit records, having passed over offset of them.
func (f *Found) Timeline(offset, limit int) (*Timeline, error) {
	type timed struct {
		nanoseconds int64
		line        string
	}
	var all []timed
	err := f.each(func(line string, record *fields) { all = append(all, timed{record.when().UnixNano(), line}) })
	// Activity is written once its repeats have been counted, with the time of the first.
	slices.SortStableFunc(all, func(a, b timed) int { return cmp.Compare(a.nanoseconds, b.nanoseconds) })
	t := &Timeline{Records: []json.RawMessage{}, Total: len(all)}
	for _, record := range all[min(offset, len(all)):min(offset+limit, len(all))] {
		t.Records = appendValid(t.Records, record.line, limit)
	}
	return t, err
}
