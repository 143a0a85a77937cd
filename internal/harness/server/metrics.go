package server

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/netutil"

	"github.com/sandboxd/sandboxd/internal/sandbox/control"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/records"
)

// Labels have these values and no others, so neither a tool nor a client can add a series.
// The text is written by hand, as Prometheus's library works at initialisation, which every run would pay for.
var (
	endReasons     = [...]records.Reason{records.Exited, records.Signaled, records.Timeout, records.CPUTime, records.Memory, records.PolicyViolation, records.Error}
	violationKinds = [...]records.Kind{records.File, records.Exec, records.Network, records.HTTP, records.Syscall, records.Process, records.Limit, records.Tool}
	startBuckets   = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5}
)

// metrics are counted from the records.
type metrics struct {
	mu sync.Mutex
	counts
}

type counts struct {
	ended         [len(endReasons)]int
	violations    [len(violationKinds)]int
	startedWithin [len(startBuckets)]int
	started       int
	startSeconds  float64
	incomplete    int
	unwritten     int
}

func countMatch[T ~string](counters []int, labels []T, value gjson.Result) {
	for i, label := range labels {
		if string(label) == value.Str {
			counters[i]++
		}
	}
}

func (m *metrics) count(line []byte, admitted time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch gjson.GetBytes(line, "type").Str {
	case "violation":
		countMatch(m.violations[:], violationKinds[:], gjson.GetBytes(line, "kind"))
	case "run_end":
		countMatch(m.ended[:], endReasons[:], gjson.GetBytes(line, "reason"))
		if !gjson.GetBytes(line, "records_complete").Bool() {
			m.incomplete++
		}
	case "run_start":
		if !admitted.IsZero() {
			m.countStart(time.Since(admitted).Seconds())
		}
	}
}

func (c *counts) countStart(seconds float64) {
	c.started++
	c.startSeconds += seconds
	for i, bound := range startBuckets {
		if seconds <= bound {
			c.startedWithin[i]++
		}
	}
}

func (m *metrics) countUnwritten() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unwritten++
}

func (m *metrics) snapshot() counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counts
}

// page is Prometheus's text format.
type page struct {
	strings.Builder
	name string
}

func (p *page) family(name, kind, help string) *page {
	p.name = "sandboxd_" + name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", p.name, help, kind)
	return p
}

// sample takes what follows the family's name: a suffix, labels or nothing.
func (p *page) sample(rest string, value any) { fmt.Fprintf(p, "%s%s %v\n", p.name, rest, value) }

func (s *Server) showMetrics(w http.ResponseWriter, _ *http.Request) error {
	waiting, err := countWaitingApprovals()
	if err != nil {
		return err
	}
	var dropped, droppedSpans int64
	if s.config.Collector != nil {
		dropped, droppedSpans = s.config.Collector.Dropped()
	}
	c := s.metrics.snapshot()
	pool := s.pool.state()

	p := &page{}
	p.family("runs_total", "counter", "Runs that have ended, by reason.")
	for i, reason := range endReasons {
		p.sample(fmt.Sprintf("{reason=%q}", reason), c.ended[i])
	}
	p.family("runs_running", "gauge", "Runs that a client waits for.").sample("", pool.Running)
	p.family("runs_queued", "gauge", "Runs that wait for a turn.").sample("", pool.Queued)
	p.family("sessions", "gauge", "Open sessions.").sample("", s.sessions.count())
	p.family("run_start_seconds", "histogram", "Time from leaving the queue until the sandbox is ready for the command.")
	for i, bound := range startBuckets {
		p.sample(fmt.Sprintf(`_bucket{le="%g"}`, bound), c.startedWithin[i])
	}
	p.sample(`_bucket{le="+Inf"}`, c.started)
	p.sample("_sum", c.startSeconds)
	p.sample("_count", c.started)
	p.family("violations_total", "counter", "Violation records, by kind.")
	for i, kind := range violationKinds {
		p.sample(fmt.Sprintf("{kind=%q}", kind), c.violations[i])
	}
	p.family("approvals_waiting", "gauge", "Requests of this user's runs that wait for a person.").sample("", waiting)
	p.family("records_dropped_total", "counter", "Records that did not reach a destination.")
	p.sample(`{destination="file"}`, c.unwritten)
	p.sample(`{destination="otlp"}`, dropped)
	p.family("spans_dropped_total", "counter", "Spans that did not reach the collector.").sample("", droppedSpans)
	p.family("runs_incomplete_total", "counter", "Runs in which something blocked may have no record.").sample("", c.incomplete)

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(patientWriter{w}, p.String()) // if it fails, there is nobody to tell
	return nil
}

func countWaitingApprovals() (waiting int, err error) {
	state, err := scratch.State()
	if err != nil {
		return 0, err
	}
	for _, entry := range approvals.List(state) {
		if entry.State == approvals.Pending {
			waiting++
		}
	}
	return waiting, nil
}

// listenForScrapes serves /metrics alone on a port, since Prometheus cannot use the socket.
func (s *Server) listenForScrapes() error {
	if !s.config.Metrics.IsValid() {
		return nil
	}
	listener, mark, err := control.ListenPort(s.config.Metrics)
	if err != nil {
		return fmt.Errorf("--metrics %s: %w", s.config.Metrics, err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if err := s.showMetrics(w, r); err != nil {
			refuse(w, r, err)
		}
	})
	web := &http.Server{Handler: mux, ReadTimeout: clientPatience, MaxHeaderBytes: maxHeaderBytes}
	// Anyone who can reach the port can connect, and must not use up the runs' descriptors.
	const mostScrapers = 8
	go func() { _ = web.Serve(netutil.LimitListener(listener, mostScrapers)) }()
	s.stopMetrics = func() {
		web.Close()
		mark.Close()
	}
	return nil
}
