package gateway

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// lingerFor is how long a tool that is still sending gets to read its last response.
const lingerFor = 500 * time.Millisecond

// lingering drains before it closes. Unread bytes would cause a reset, and the
// tool would lose the refusal that explains it.
type lingering struct{ *net.TCPConn }

func (c lingering) Close() error {
	if c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn)
	}
	return c.TCPConn.Close()
}

// stream is the tool's side of a connection, with a look at how it starts.
type stream struct {
	net.Conn
	reader   *bufio.Reader
	framing  *framing // nil unless watched
	onClose  func()
	answered atomic.Bool
}

func newStream(conn net.Conn) *stream {
	return &stream{Conn: conn, reader: bufio.NewReaderSize(conn, 64), onClose: func() {}}
}

func (s *stream) startsWith(prefix string) bool {
	start, _ := s.reader.Peek(len(prefix))
	return string(start) == prefix
}

func (s *stream) startsAsTLS() bool   { return s.startsWith("\x16") }
func (s *stream) startsAsHTTP2() bool { return s.startsWith("PRI ") }

func (s *stream) watchFraming() *stream {
	s.framing = new(framing)
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if s.framing != nil {
		s.framing.scan(p[:n])
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.answered.Store(true)
	return s.Conn.Write(p)
}

// CloseWrite lets net/http get a refusal across before it drops an unread body.
func (s *stream) CloseWrite() error { return s.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (s *stream) Close() error {
	defer s.onClose()
	return s.Conn.Close()
}

// framing finds an HTTP/1 request that has both Transfer-Encoding and
// Content-Length, or the former in HTTP/1.0. net/http drops one of them and
// leaves no trace. It follows only bodies of known length, so a connection must
// be closed after any other.
type framing struct {
	line            []byte
	skip            int64
	requests        int64
	length          int64
	inHeader, ended bool
	encoded, unsure bool
	// ambiguous is the number of the offending request, from 1.
	ambiguous atomic.Int64
	handled   int64 // the handler's own count
}

func (f *framing) scan(data []byte) {
	for len(data) > 0 && !f.ended {
		if f.skip > 0 {
			n := min(f.skip, int64(len(data)))
			f.skip -= n
			data = data[n:]
			continue
		}
		part, rest, complete := bytes.Cut(data, []byte("\n"))
		// net/http refuses a longer line.
		f.line = append(f.line, part[:min(len(part), 2*maxHeaderBytes-len(f.line))]...)
		data = rest
		if complete {
			f.endLine(bytes.TrimSuffix(f.line, []byte("\r")))
			f.line = f.line[:0]
		}
	}
}

func (f *framing) endLine(line []byte) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch {
	case !f.inHeader:
		f.inHeader = len(line) > 0
		f.unsure = bytes.HasSuffix(line, []byte("/1.0"))
		f.length = 0
	case len(line) == 0:
		f.requests++
		f.inHeader = false
		f.skip = f.length
		f.ended = f.encoded
		if f.encoded && f.unsure {
			f.ambiguous.Store(f.requests)
		}
	case line[0] == ' ' || line[0] == '\t':
		f.encoded = true
		f.unsure = true // a folded line, which could continue either header
	case bytes.EqualFold(name, []byte("Transfer-Encoding")):
		f.encoded = true
	case bytes.EqualFold(name, []byte("Content-Length")):
		f.length, _ = strconv.ParseInt(strings.TrimSpace(string(value)), 10, 64)
		f.unsure = true
	}
}

// next is called for each request in turn, and reports whether it is ambiguous.
func (f *framing) next() bool {
	f.handled++
	return f.handled == f.ambiguous.Load()
}
