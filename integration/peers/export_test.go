package peers

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ocsf/ocsf-toolkit/eventschema"
	"github.com/ocsf/ocsf-toolkit/jsonio"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	traceID     = "1f2e3d4c5b6a79880102030405060708"
	parentID    = "a1b2c3d4e5f60718"
	traceParent = "00-" + traceID + "-" + parentID + "-01"
)

// recordRuns makes real records of every type, and of every kind of violation and activity.
func (p *place) recordRuns() (file string, lines int) {
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	_, port, _ := strings.Cut(site.Listener.Addr().String(), ":")
	policy := p.write("policy.yaml", fmt.Sprintf(`version: 1
network_policies: {site: {binaries: [{path: /**}], endpoints: [{host: localhost, port: %s, access: read-only}]}}
limits: {output: 1KiB}
tools: {hi: {argv: [/bin/true]}}
`, port))
	file = p.dir + "/runs.jsonl"
	script := fmt.Sprintf(`cat %s; echo a >made; mv kept moved; echo >>changed; rm gone; cp /bin/true /dev/shm/x; unshare -U true; kill -0 %d
		for m in GET POST PROPFIND; do curl -s -X $m localhost:%s/a >/dev/null; done; curl -s a.test; curl -s 192.0.2.1; %s; head -c 2000 /dev/zero`, p.secret, os.Getpid(), port, built("sandboxd"))
	for _, name := range []string{"kept", "changed", "gone"} {
		p.write("work/"+name, name)
	}
	for _, args := range [][]string{
		{"run", "-c", script},
		{"call", "hi"},
		{"call", "unknown"},
		{"run", "--policy", p.write("ask.yaml", "version: 1\napprovals: {mode: ask_all, wait: 1s}\n"), "-c", "true"},
		{"run", "--session", "s", "-c", "true"},
	} {
		cmd := p.command(slices.Concat([]string{built("sandboxd"), args[0], "--policy", policy, "--records", file, "--agent", "tester"}, args[1:])...)
		cmd.Env = append(cmd.Env, "TRACEPARENT="+traceParent)
		_ = cmd.Run() // several are meant to fail
	}
	p.succeed(built("sandboxd"), "session", "stop", "s")
	text := string(must(os.ReadFile(file))) + `{"v":1,"type":"policy_reload","time":"2026-01-01T00:00:00Z","run_id":"other","seq":2,"policy_sha256":"a","warnings":[],"error":"torn"}` + "\n"
	return p.write("runs.jsonl", text), strings.Count(text, "\n")
}

func (p *place) export(format, file string) []string {
	return slices.Collect(strings.Lines(p.succeed(built("sandboxd"), "export", "--format", format, file)))
}

func TestEveryOCSFClassIsValid(t *testing.T) {
	p := newPlace(t)
	toolkit := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ocsf/ocsf-toolkit").Output())
	schema := must(eventschema.New(strings.TrimSpace(string(toolkit)) + "/test/schema_v1.8.0.json"))
	pipeline := must(schema.NewEventProcessorPipeline(eventschema.NewValidation()))
	file, lines := p.recordRuns()
	events := p.export("ocsf", file)
	classes := map[string]bool{}
	for i, line := range events {
		event := must(jsonio.ReadObject(p.write("event.json", line)))
		classes[fmt.Sprint(event["class_uid"])] = true
		if found := must(pipeline.ProcessEvent(event)).Validation; len(found.Errors)+len(found.Warnings) > 0 {
			t.Errorf("event %d: %s\n%s", i, must(json.Marshal(found)), line)
		}
	}
	if got := fmt.Sprint(slices.Sorted(maps.Keys(classes))); got != "[1001 1007 2004 4001 4002 6003]" || len(events) != lines {
		t.Errorf("got %d events for %d records, of the classes %s", len(events), lines, got)
	}
	denied := slices.IndexFunc(events, func(line string) bool { return strings.Contains(line, `"path":"`+p.secret) })
	p.mentions(events[denied], `"type_uid":100102`, `"action_id":2`, `"disposition_id":2`, `"app_name":"tester"`, `"name":"cat"`)
}

func TestCollectorReadsOurOTLP(t *testing.T) {
	p := newPlace(t)
	file, lines := p.recordRuns()
	spans := map[string]ptrace.Span{}
	for _, line := range p.export("otlp-traces", file) {
		span := must(new(ptrace.JSONUnmarshaler).UnmarshalTraces([]byte(line))).ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
		spans[span.SpanID().String()] = span
		if span.TraceID().String() != traceID || span.ParentSpanID().String() != parentID || span.EndTimestamp() < span.StartTimestamp() {
			t.Errorf("want a span under the caller's, got %s", line)
		}
	}
	logs := p.export("otlp", file)
	if len(spans) != 5 || len(logs) != lines {
		t.Errorf("got %d spans for 5 runs, and %d logs for %d records", len(spans), len(logs), lines)
	}
	var denial map[string]any
	for _, line := range logs[:lines-1] {
		log := must(new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(line))).ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0)
		if _, isKnown := spans[log.SpanID().String()]; !isKnown || log.Timestamp() == 0 {
			t.Errorf("want a time, and the span of its run: %s", line)
		}
		if fields := log.Attributes().AsRaw(); fields["sandboxd.target"] == p.secret && log.SeverityNumber() == plog.SeverityNumberWarn {
			denial = fields
		}
	}
	p.mentions(fmt.Sprint(denial), "sandboxd.decision:deny", "sandboxd.agent:tester", "sandboxd.policies:[filesystem_policy]", "sandboxd.v:1")
}

func TestExportFollowsAFileThroughRotation(t *testing.T) {
	p := newPlace(t)
	file := p.write("runs.jsonl", "")
	follower := p.start(p.command(built("sandboxd"), "export", "--format", "ocsf", "--follow", file))
	for i, rotate := range []func() error{
		func() error { return nil },
		func() error { return os.Rename(file, file+".1") },
		func() error { return os.Remove(file) },
	} {
		p.check(rotate())
		p.succeed(built("sandboxd"), "run", "--records", file, "-c", "true")
		p.await("the run's end", func() bool { return strings.Count(follower.output(), `"Terminate"`) == i+1 })
	}
}

func TestExportSaysWhatItCannotRead(t *testing.T) {
	p := newPlace(t)
	file := p.dir + "/runs.jsonl"
	p.succeed(built("sandboxd"), "run", "--records", file, "-c", "true")
	text := string(must(os.ReadFile(file)))
	saved := p.write("saved.jsonl", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	if !slices.Equal(p.export("ocsf", file), p.export("OCSF", saved)) {
		t.Error("a byte order mark and CRLF change the events")
	}
	for name, want := range map[string]string{p.write("torn", text+`{"v":1,"ty`): "skipped line", p.secret: "has no records", "missing": "no such file"} {
		said, _ := p.command(built("sandboxd"), "export", "--format", "otlp", name).CombinedOutput()
		p.mentions(string(said), want)
	}
}
