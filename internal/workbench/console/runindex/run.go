package runindex

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sandboxd/sandboxd/internal/history"
)

// maxCommandBytes is how much of a command line a summary has.
const maxCommandBytes = 500

// The states of a run.
const (
	Running = "running"
	Ended   = "ended"
	// Unfinished has no last record: its supervisor was killed, or its file does not say.
	Unfinished = "unfinished"
)

// Summary is a run, as a list shows it.
type Summary struct {
	Key          string    `json:"key"`
	RunID        string    `json:"run_id"`
	Session      string    `json:"session,omitempty"`
	Agent        string    `json:"agent"`
	User         string    `json:"user,omitempty"`
	Task         string    `json:"task,omitempty"`
	Command      string    `json:"command"`
	Workdir      string    `json:"workdir"`
	PolicyFile   string    `json:"policy_file,omitempty"`
	PolicySHA256 string    `json:"policy_sha256,omitempty"`
	Started      time.Time `json:"started"`

	State    string `json:"state"`
	ExitCode int    `json:"exit_code"`
	Reason   string `json:"reason,omitempty"`
	WallMS   int64  `json:"wall_ms"`
	Denials  int    `json:"denials"`
	Changes  int    `json:"changes"`
	DryRun   bool   `json:"dry_run,omitempty"`
	// InHistory says that its changes can be shown and undone.
	InHistory bool `json:"in_history"`
}

type run struct {
	Summary
	source *source
	spans  []span // of its lines in the source

	words   []word
	denials []denial

	unlisted bool
	twin     *run // the same run in a file of records
}

type span struct{ offset, length int64 }

type denial struct {
	time   int64 // in seconds since 1970
	target word
	kind   word
}

// fields are those of a record that the index reads. Their texts are parts of its line.
type fields struct {
	version                                        int64
	kind, recordType, time, runID, session         string
	target, binary, decision, reason               string
	agent, user, task, workdir, policyFile, sha256 string
	argv, policy, usage                            gjson.Result
	exitCode                                       int64
	dryRun                                         bool
}

// fieldsOf takes a tenth of the time that decoding the record would.
func fieldsOf(line string) (f fields) {
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "v":
			f.version = value.Int()
		case "type":
			f.recordType = value.Str
		case "time":
			f.time = value.Str
		case "run_id":
			f.runID = value.Str
		case "session":
			f.session = value.Str
		case "kind":
			f.kind = value.Str
		case "target":
			f.target = value.Str
		case "binary":
			f.binary = value.Str
		case "decision":
			f.decision = value.Str
		case "reason":
			f.reason = value.Str
		case "agent":
			f.agent = value.Str
		case "user":
			f.user = value.Str
		case "task":
			f.task = value.Str
		case "workdir":
			f.workdir = value.Str
		case "policy_file":
			f.policyFile = value.Str
		case "policy_sha256":
			f.sha256 = value.Str
		case "argv":
			f.argv = value
		case "policy":
			f.policy = value
		case "usage":
			f.usage = value
		case "exit_code":
			f.exitCode = value.Int()
		case "dry_run":
			f.dryRun = value.Bool()
		}
		return true
	})
	return f
}

func (f *fields) when() time.Time {
	t, _ := time.Parse(time.RFC3339Nano, f.time) // a record without one sorts first
	return t
}

// begin makes a run of its first record, which need not be its run_start.
func (x *Index) begin(s *source, f *fields) *run {
	w := &x.words
	r := &run{source: s, Summary: Summary{
		RunID: strings.Clone(f.runID), Session: w.shared(f.session), Agent: w.shared(agentOf(f)), User: w.shared(f.user), Task: w.shared(f.task),
		Workdir: w.shared(f.workdir), PolicyFile: w.shared(f.policyFile), PolicySHA256: w.shared(f.sha256), Started: f.when(),
		State: Unfinished, DryRun: f.dryRun, InHistory: s.inHistory,
	}}
	var argv []string
	if f.recordType == "run_start" {
		for _, word := range f.argv.Array() {
			argv = append(argv, word.Str)
		}
	}
	r.setCommand(w, argv)
	r.words = append(r.words, w.of(r.Session), w.of(r.Agent), w.of(r.Task), w.of(r.Workdir))
	x.publish(r)
	return r
}

func agentOf(f *fields) string {
	if f.agent != "" {
		return f.agent
	}
	if named := f.policy.Get("tool_policy.agent").Str; named != "" {
		return named
	}
	name := f.policyFile[strings.LastIndexByte(f.policyFile, '/')+1:]
	if stem, _, _ := strings.Cut(name, "."); stem != "" {
		return stem
	}
	return "agent"
}

func (r *run) setCommand(w *words, argv []string) {
	// A session's commands are all scripts, and the shell is of no interest.
	if len(argv) == 3 && argv[1] == "-c" && strings.HasSuffix(argv[0], "sh") {
		argv = argv[2:]
	}
	whole := w.of(strings.Join(argv, " "))
	r.words = append(r.words, whole)
	r.Command = w.texts[whole][:min(len(w.texts[whole]), maxCommandBytes)]
}

// beginWithoutRecords is for an undo or an apply, which has only a journal.
func (x *Index) beginWithoutRecords(s *source, h *history.Header) *run {
	w := &x.words
	r := &run{source: s, Summary: Summary{
		RunID: h.RunID, Session: w.shared(h.Session), Agent: "sandboxd", Workdir: w.shared(string(h.Workdir)), Started: h.Started,
		State: Ended, Reason: "exited", InHistory: true,
	}}
	argv := append([]string{"undo"}, h.Undoes...)
	if h.Applies != "" {
		argv = []string{"apply", h.Applies}
	}
	r.setCommand(w, argv)
	r.words = append(r.words, w.of(r.Session), w.of(r.Workdir))
	x.publish(r)
	return r
}

func (r *run) add(w *words, f *fields, at span) {
	if last := len(r.spans) - 1; last >= 0 && r.spans[last].offset+r.spans[last].length == at.offset {
		r.spans[last].length += at.length
	} else {
		r.spans = append(r.spans, at)
	}
	switch f.recordType {
	case "violation":
		target := r.mention(w, f.target)
		r.mention(w, f.binary)
		if f.decision != "warn" {
			r.Denials++
			r.denials = append(r.denials, denial{time: f.when().Unix(), target: target, kind: w.of(f.kind)})
		}
	case "activity", "decision":
		r.mention(w, f.target)
		if f.kind == "file" {
			r.Changes++
		}
	case "run_end":
		r.State = Ended
		r.ExitCode = int(f.exitCode)
		r.Reason = w.shared(f.reason)
		r.WallMS = f.usage.Get("wall_ms").Int()
	}
}

func (r *run) mention(w *words, text string) word {
	const lately = 8
	id := w.of(text)
	if !slices.Contains(r.words[max(0, len(r.words)-lately):], id) {
		r.words = append(r.words, id)
	}
	return id
}
