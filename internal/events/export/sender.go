package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/sandboxd/sandboxd/records"
)

// Bounds on what waits for a collector. docs/export.md states them.
const (
	maxQueuedRecords = 10_000
	maxQueuedBytes   = 16 << 20
	maxBatchRecords  = 500
	maxBatchBytes    = 1 << 20
	gatherFor        = 200 * time.Millisecond
	requestPatience  = 10 * time.Second
	closePatience    = 3 * time.Second
	maxAttempts      = 3
	longestPause     = 30 * time.Second
)

// Sender passes records on to an OTLP/HTTP collector, and never makes their writer wait.
type Sender struct {
	base   *url.URL
	header http.Header
	warn   func(string)

	queue                        chan []byte
	queuedBytes                  atomic.Int64
	droppedRecords, droppedSpans atomic.Int64

	closing, closed chan struct{}
	ctx             context.Context
	giveUp          context.CancelFunc

	// Only the goroutine that sends uses these.
	runs      Runs
	isFailing bool
}

// NewSender starts sending. headers is in the form of OTEL_EXPORTER_OTLP_HEADERS. Its errors
// quote neither that nor the URL, since both can hold secrets.
func NewSender(endpoint, headers string, warn func(string)) (*Sender, error) {
	base, err := url.Parse(endpoint)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the collector's address must be a URL such as http://127.0.0.1:4318")
	}
	s := &Sender{base: base, header: http.Header{}, warn: warn, queue: make(chan []byte, maxQueuedRecords), closing: make(chan struct{}), closed: make(chan struct{})}
	for pair := range strings.FieldsFuncSeq(headers, func(c rune) bool { return c == ',' }) {
		name, encoded, hasValue := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if err != nil || !hasValue || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS must be NAME=VALUE, with commas between several")
		}
		s.header.Add(name, value)
	}
	s.header.Set("Content-Type", "application/json")
	s.ctx, s.giveUp = context.WithCancel(context.Background())
	go s.run()
	return s, nil
}

// Offer takes one record's line, or counts it as dropped.
func (s *Sender) Offer(line []byte) {
	if s.queuedBytes.Add(int64(len(line))) <= maxQueuedBytes {
		select {
		case s.queue <- bytes.Clone(line):
			return
		default:
		}
	}
	s.queuedBytes.Add(-int64(len(line)))
	s.droppedRecords.Add(1)
	if bytes.HasPrefix(line, []byte(`{"v":1,"type":"run_end"`)) {
		s.droppedSpans.Add(1)
	}
}

// Dropped counts what has not reached the collector, and never will.
func (s *Sender) Dropped() (lines, spans int64) {
	return s.droppedRecords.Load(), s.droppedSpans.Load()
}

// Close gives what is queued a moment to go out, and says how much was lost.
func (s *Sender) Close() {
	close(s.closing)
	timer := time.AfterFunc(closePatience, s.giveUp)
	<-s.closed
	timer.Stop()
	if lines, spans := s.Dropped(); lines+spans > 0 {
		s.warn(fmt.Sprintf("%d records and %d spans did not reach the collector", lines, spans))
	}
}

func (s *Sender) run() {
	defer close(s.closed)
	for {
		batch := s.gather()
		if batch == nil {
			return
		}
		ends := slices.DeleteFunc(slices.Clone(batch), func(e Event) bool { return e.End == nil })
		s.droppedRecords.Add(s.deliver("v1/logs", Logs(batch...), len(batch), "rejectedLogRecords"))
		if len(ends) > 0 {
			s.droppedSpans.Add(s.deliver("v1/traces", Spans(ends...), len(ends), "rejectedSpans"))
		}
	}
}

// gather waits for a record, and briefly for more. It returns nil once all is sent after Close.
func (s *Sender) gather() (batch []Event) {
	var due <-chan time.Time
	for size := 0; size < maxBatchBytes && len(batch) < maxBatchRecords; {
		var line []byte
		select {
		case line = <-s.queue:
		case <-due:
			return batch
		case <-s.closing:
			if len(s.queue) == 0 {
				return batch
			}
			continue
		}
		s.queuedBytes.Add(-int64(len(line)))
		record, err := records.Parse(line)
		if err != nil {
			s.droppedRecords.Add(1)
			continue
		}
		if batch == nil {
			due = time.After(gatherFor)
		}
		batch = append(batch, s.runs.Place(record))
		size += len(line)
	}
	return batch
}

// deliver returns how many of a request's items were lost.
func (s *Sender) deliver(path string, request any, items int, rejectedKey string) int64 {
	body, _ := json.Marshal(request) // it is made of texts and numbers
	for attempt := 1; ; attempt++ {
		answer, pause, err := s.post(path, body)
		if err == nil {
			s.isFailing = false
			return min(max(gjson.GetBytes(answer, "partialSuccess."+rejectedKey).Int(), 0), int64(items))
		}
		if !s.isFailing {
			s.warn(fmt.Sprintf("the collector does not take our records: %v", err))
		}
		s.isFailing = true
		if pause == 0 || attempt == maxAttempts {
			return int64(items)
		}
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			return int64(items)
		}
	}
}

// post returns a pause with its error if OTLP says to try again.
func (s *Sender) post(path string, body []byte) (answer []byte, pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, requestPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	request.Header = s.header.Clone()
	// A redirect would take our headers to a host that the operator has not named.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, time.Second, errors.Unwrap(err) // without the URL
	}
	defer response.Body.Close()
	const longestAnswer = 64 << 10
	answer, _ = io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	switch response.StatusCode {
	case http.StatusOK, http.StatusAccepted, http.StatusNoContent:
		return answer, 0, nil
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 16)
		pause = min(time.Duration(max(seconds, 1))*time.Second, longestPause)
	}
	return nil, pause, fmt.Errorf("it answered %d", response.StatusCode)
}
