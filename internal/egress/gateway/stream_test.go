package gateway

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"testing"
)

// FuzzFraming holds framing to net/http's view of where each request starts.
func FuzzFraming(f *testing.F) {
	const post, chunks = "POST / HTTP/1.1\r\nHost: a\r\n", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
	for _, seed := range []string{post + chunks, post + "content-length: 5\n" + chunks, "POST / HTTP/1.0\r\n" + chunks,
		post + "Content-Length: 2\r\n\r\n\n\n" + post + "Content-Length: 5\r\n" + chunks, post + "Content-Length:\r\n 2\r\n\r\nxy" + post + "\r\n"} {
		f.Add([]byte(seed), uint8(6))
	}
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var watched framing
		for part := range slices.Chunk(data, int(step)+1) {
			watched.scan(part)
		}
		source := bytes.NewReader(data)
		for from := bufio.NewReader(source); len(data) < maxHeaderBytes; {
			rest := data[len(data)-source.Len()-from.Buffered():]
			request, err := http.ReadRequest(from)
			if err != nil || request.ProtoMajor != 1 {
				return
			}
			raw := textproto.NewReader(bufio.NewReader(bytes.NewReader(rest)))
			_, _ = raw.ReadLine()
			header, _ := raw.ReadMIMEHeader()
			ambiguous := header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || request.ProtoMinor == 0)
			folded := bytes.Contains(rest, []byte("\n ")) || bytes.Contains(rest, []byte("\n\t"))
			refused := watched.next()
			if refused != ambiguous && (ambiguous || !folded) {
				t.Fatalf("request %d: refused is %t, and ambiguous is %t", watched.handled, refused, ambiguous)
			}
			if _, err := io.Copy(io.Discard, request.Body); err != nil || refused || request.TransferEncoding != nil {
				return
			}
		}
	})
}
