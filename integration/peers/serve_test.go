package peers

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
)

func (p *place) runRefused(client *http.Client, headers ...string) {
	p.Helper()
	p.mentions(fetch(client, "POST", "http://s/v1/runs", fmt.Sprintf(`{"policy": "default", "argv": ["cat", %q]}`, p.secret), headers...), "200 OK", `"decision":"deny"`)
}

func TestServeSendsToACollector(t *testing.T) {
	p := newPlace(t)
	var heard daemon
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		if heard.output() == "" {
			fmt.Fprintln(&heard, r.Header.Get("Authorization"))
			w.WriteHeader(http.StatusServiceUnavailable) // it must try again
			return
		}
		logs, spans := plogotlp.NewExportRequest(), ptraceotlp.NewExportRequest()
		switch {
		case r.URL.Path == "/v1/logs" && logs.UnmarshalJSON(body) == nil:
			for _, log := range logs.Logs().ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
				fmt.Fprintln(&heard, log.EventName(), log.TraceID())
			}
		case r.URL.Path == "/v1/traces" && spans.UnmarshalJSON(body) == nil:
			span := spans.Traces().ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
			fmt.Fprintln(&heard, "span", span.TraceID(), span.ParentSpanID(), span.Status().Code())
		}
	}))
	defer collector.Close()
	client, _ := p.serve([]string{"OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20key"}, "--otlp", collector.URL)
	p.runRefused(client, "traceparent", traceParent)
	p.await("the span", func() bool { return strings.Contains(heard.output(), "span") })
	p.mentions(heard.output(), "Bearer key\n", "sandboxd.run_start "+traceID, "sandboxd.violation "+traceID, "span "+traceID+" "+parentID+" Error")
	p.mentions(fetch(client, "GET", "http://s/metrics", ""), `sandboxd_records_dropped_total{destination="otlp"} 0`)
}

func TestCollectorThatHangsOrIsDownHoldsNoRunUp(t *testing.T) {
	p := newPlace(t)
	released := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-released }))
	client, server := p.serve(nil, "--otlp", collector.URL)
	// More records than the queue holds, while the collector answers nothing.
	flood := `{"policy": "default", "command": "for i in $(seq 900); do true 2>&- >/var/log/$i; done; echo done"}`
	for range 30 {
		p.mentions(fetch(client, "POST", "http://s/v1/runs", flood), `"stdout":"done\n"`)
	}
	if strings.Contains(fetch(client, "GET", "http://s/metrics", ""), `{destination="otlp"} 0`) {
		t.Error("what was dropped is not counted")
	}
	close(released)
	collector.Close()
	p.runRefused(client)
	server.stop()
	p.mentions(server.output(), "did not reach the collector")
}

func TestPrometheusScrapesTheServer(t *testing.T) {
	p := newPlace(t)
	ours := fmt.Sprint("127.0.0.1:", freePort())
	client, _ := p.serve(nil, "--metrics", ours)
	p.runRefused(client)
	p.mentions(fetch(client, "POST", "http://s/v1/sessions", `{"policy": "default"}`), "200 OK")
	p.mentions(fetch(http.DefaultClient, "GET", "http://"+ours+"/v1/sessions", ""), "404")

	lint := p.command(p.need("promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(strings.TrimPrefix(fetch(client, "GET", "http://s/metrics", ""), "200 OK "))
	if said, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool: %s", said)
	}
	theirs := fmt.Sprint("127.0.0.1:", freePort())
	config := p.write("prometheus.yml", fmt.Sprintf("scrape_configs: [{job_name: sandboxd, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]\n", ours))
	p.start(p.command(p.need("prometheus"), "--config.file", config, "--storage.tsdb.path", p.dir+"/tsdb", "--web.listen-address", theirs))
	query := func(expression string) string {
		return fetch(http.DefaultClient, "GET", "http://"+theirs+"/api/v1/query?query="+url.QueryEscape(expression), "")
	}
	p.await("a scrape", func() bool { return strings.Contains(query("up"), `"1"]`) })
	for expression, want := range map[string]int{
		`sandboxd_runs_total{reason="exited"}`: 1, `sandboxd_violations_total{kind="file"}`: 1, `sandboxd_violations_total{kind="network"}`: 0,
		"sandboxd_sessions": 1, "sandboxd_runs_queued": 0, "sandboxd_run_start_seconds_count": 1, "sandboxd_approvals_waiting": 0, "sum(sandboxd_records_dropped_total)": 0,
	} {
		p.mentions(query(expression), fmt.Sprintf(`"%d"]`, want))
	}
}
