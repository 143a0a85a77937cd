package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// measureStream shows whether streaming slows down as a run's output grows.
func measureStream(b *bench) error {
	const small, large = 100e6, 1000e6
	return b.withServer(func(s *server) error {
		taken, err := b.compare(3, timed(s.stream(large)), timed(s.stream(small)))
		if err != nil {
			return err
		}
		timeRow("Streaming 1 GB of text through `serve`", taken[0], "for 100 MB", taken[1]).print()
		return nil
	})
}

// stream returns how to make a run that prints size bytes, and read all its lines.
func (s *server) stream(size int) func() error {
	script := fmt.Sprintf("yes 'A line of a build log, about as long as most of them are.' | head -c %d", size)
	body := fmt.Sprintf(`{"policy": "bench", "stream": true, "command": %q}`, script)
	return func() error {
		request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, "http://localhost/v1/runs", strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := s.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return checkStream(response.Body, size)
	}
}

// checkStream decodes only the last line, or the client would be what is measured.
func checkStream(answer io.Reader, leastBytes int) error {
	const longestLine = 1 << 20
	lines := bufio.NewScanner(answer)
	lines.Buffer(make([]byte, longestLine), longestLine)
	received := 0
	for lines.Scan() {
		received += len(lines.Bytes())
		if !bytes.HasPrefix(lines.Bytes(), []byte(`{"v":1,"type":"result"`)) {
			continue
		}
		if received < leastBytes {
			return fmt.Errorf("the stream had %d bytes, for %d of output", received, leastBytes)
		}
		var last struct{ Result json.RawMessage }
		if err := json.Unmarshal(lines.Bytes(), &last); err != nil {
			return err
		}
		_, err := checkResult(last.Result, 0)
		return err
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return fmt.Errorf("the stream ended after %d bytes, without a result", received)
}
