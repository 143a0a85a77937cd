package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// sendRaw sends text to a.test, closes its sending half, and prints all that comes back.
func (b *box) sendRaw(port, text string) *result {
	return b.run("--timeout", "1m", "--", b.need("python3"), "-ISBc", `import socket, sys
s = socket.create_connection(("a.test", sys.argv[1]))
s.sendall(sys.argv[2].encode())
s.shutdown(socket.SHUT_WR)
sys.stdout.buffer.write(s.makefile("rb").read())`, port, text)
}

func TestPathsArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", "access: full, deny_rules: [{method: delete, path: /admin/}]")
		paths := []string{"/items/a%3Bb", "/a%2b%3A%40%3D%2C%61", "/a;v=1//b", "/a/../b", "/a|{b}", "/a?b=%3b;c&&d", "/a?"}
		for _, version := range []string{"--http1.1", "--http2"} {
			script := ""
			var want []string
			for _, path := range paths {
				script += fmt.Sprintf(" --next %s -sS -X DELETE --request-target '%s' %s", version, path, s.url)
				want = append(want, "DELETE "+path)
			}
			b.sh("curl %s", strings.TrimPrefix(script, " --next")).clean()
			s.got(want...)
		}
		for _, path := range []string{"//admin/a", "/admin;v=1/a", "/a/..;/admin/a"} {
			b.sh("%s -X DELETE '%s%s'", curlStatus, s.url, path).prints("403 ").blocked("http", "DELETE", "")
			s.got()
		}
	})
}

func TestHeadersAndTrailersArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	const headers = "Expect: 100-continue\r\nForwarded: for=192.0.2.1\r\nProxy-Authorization: Basic eDp5\r\n" +
		"X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Host: c.test\r\nX-Forwarded-Proto: https\r\nX-Named: 1\r\n"
	const start = "POST /a HTTP/1.1\r\nHost: a.test\r\nConnection: X-Named\r\nTransfer-Encoding: chunked\r\n"
	eachUser(t, func(b *box) {
		s := &site{box: b, mock: b.mockTCP(func(conn *net.TCPConn) {
			r, err := http.ReadRequest(bufio.NewReader(conn))
			if err != nil {
				return
			}
			fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
			var echo strings.Builder
			_ = r.Header.Write(&echo)
			_ = r.Trailer.Write(&echo)
			fmt.Fprintf(conn, "HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic\r\nContent-Length: %d\r\n\r\n%s", echo.Len(), &echo)
		})}
		b.pin("a.test")
		s.open("a.test", "access: full")
		r := b.sendRaw(s.port, start+headers+"Trailer: Digest\r\n\r\n1\r\nx\r\n0\r\nDigest: 1\r\n\r\n").clean()
		const echo = headers + "Digest: 1\r\n"
		r.prints("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 407 Proxy Authentication Required\r\nConnection: close\r\n" +
			fmt.Sprintf("Content-Length: %d\r\nProxy-Authenticate: Basic\r\n\r\n%s", len(echo), echo))

		for rest, reason := range map[string]string{
			"\r\n0\r\nDigest: 1\r\n\r\n":                                "did not announce",
			"Trailer: X-Method-Override\r\n\r\n0\r\n\r\n":               "announces a trailer",
			"Connection: upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n0\r\n\r\n": "asks to switch",
		} {
			r := b.sendRaw(s.port, start+rest)
			b.mentions(r.blocked("http", "POST", "").Reason, reason)
			if strings.Contains(r.Stdout, " 407 ") {
				b.Errorf("the server answered: %s", r)
			}
		}
	})
}

func TestAClientThatHalfClosesGetsASlowAnswer(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		cancelled := make(chan struct{})
		s := &site{box: b, mock: b.mockHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/slow":
				time.Sleep(2500 * time.Millisecond) // longer than a request that was abandoned is kept
			case "/abandoned":
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
				close(cancelled)
			case "/after":
				<-cancelled
			}
			fmt.Fprint(w, mockGreeting)
		}))}
		b.need("curl")
		b.pin("a.test")
		s.open("a.test", "access: read-only")
		b.mentions(b.sendRaw(s.port, "GET /slow HTTP/1.1\r\nHost: a.test\r\n\r\n").clean().Stdout, "200 OK", mockGreeting)
		// One that closes outright does not keep the server working.
		script := fmt.Sprintf("curl -s -m 0.5 %s/abandoned; curl -sS %[1]s/after", s.at("a.test"))
		b.run("--timeout", "1m", "--", "sh", "-c", script).clean().prints(mockGreeting)
	})
}
