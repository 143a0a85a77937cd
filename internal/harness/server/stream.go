package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/internal/harness/capture"
	"github.com/sandboxd/sandboxd/launcher"
)

// stream writes a run's records and output as JSON Lines.
type stream struct {
	id             string
	cancel         context.CancelCauseFunc
	stdout, stderr outputStream

	mu sync.Mutex
	// w is nil once the answer is over. The launcher abandons a write that
	// stalls, and that must not land in the connection's next answer.
	w http.ResponseWriter
}

func openStream(w http.ResponseWriter, id string, cancel context.CancelCauseFunc) *stream {
	s := &stream{id: id, cancel: cancel, w: w}
	s.stdout = outputStream{stream: s, name: "stdout"}
	s.stderr = outputStream{stream: s, name: "stderr"}
	w.Header().Set("Content-Type", "application/x-ndjson")
	s.send(nil) // the headers, with the id
	return s
}

// send needs the lock. It reports no error, so that the operator's records go on
// to run_end when the client has gone.
func (s *stream) send(line []byte) {
	if s.w != nil && send(s.w, line) != nil {
		s.w = nil
		s.cancel(errors.New("the client stopped reading"))
	}
}

// Write takes whole records.
func (s *stream) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(lines)
	return len(lines), nil
}

type lineHeader struct {
	V     int    `json:"v"`
	Type  string `json:"type"`
	RunID string `json:"run_id"`
}

func (s *stream) finish(result *launcher.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stdout.emit(s.stdout.held)
	s.stderr.emit(s.stderr.held)
	s.send(encode(struct {
		lineHeader
		Result *launcher.Result `json:"result"`
	}{lineHeader{1, "result", s.id}, result}))
	s.w = nil
}

type outputLine struct {
	lineHeader
	Data  capture.Text `json:"data"`
	Exact []byte       `json:"data_base64,omitempty"`
}

// outputStream is the tool's stdout or stderr.
type outputStream struct {
	stream *stream
	name   string
	held   []byte // the start of a character, which JSON would spoil if sent alone
}

func (o *outputStream) Write(p []byte) (int, error) {
	o.stream.mu.Lock()
	defer o.stream.mu.Unlock()
	data := append(o.held, p...)
	whole := capture.WholeCharacters(data)
	o.emit(data[:whole])
	o.held = append(data[:0], data[whole:]...)
	return len(p), nil
}

func (o *outputStream) emit(data []byte) {
	if len(data) == 0 {
		return
	}
	line := outputLine{lineHeader: lineHeader{1, o.name, o.stream.id}, Data: data}
	if !utf8.Valid(data) {
		line.Exact = data
	}
	// Straight to the client: a buffer for each line would keep the collector busy.
	encoder := json.NewEncoder(lineSender{o.stream})
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(line) // it always encodes
}

// lineSender writes to a stream whose lock is held.
type lineSender struct{ stream *stream }

func (l lineSender) Write(line []byte) (int, error) {
	l.stream.send(line)
	return len(line), nil
}
