package relay

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/netrules"
)

func connected(t *testing.T) (client, server *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	client, err = net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	server, err = listener.AcceptTCP()
	must(t, err)
	for _, conn := range []*net.TCPConn{client, server} {
		must(t, conn.SetDeadline(time.Now().Add(hangLimit)))
		t.Cleanup(func() { conn.Close() })
	}
	return client, server
}

// carried returns the two ends of a connection to a.test, and its denial.
func carried(t *testing.T, endpoint string) (tool, server *net.TCPConn, denials chan netrules.Decision) {
	tool, inner := connected(t)
	outer, server := connected(t)
	denials = make(chan netrules.Decision, 1)
	go Carry(inner, outer, new(Traffic), allow(t, endpoint, "a.test"), func(d netrules.Decision) { denials <- d }, func() {})
	return tool, server, denials
}

func clientHello(t testing.TB, name string) []byte {
	t.Helper()
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: name == ""}).Handshake()
	}()
	hello := make([]byte, 1<<14)
	n, err := server.Read(hello)
	must(t, err)
	return hello[:n]
}

// spellings returns ways to write one hello, all of which some server accepts.
func spellings(hello []byte) map[string][]byte {
	var split []byte
	for part := range slices.Chunk(hello[5:], 3) {
		split = append(append(split, 0x16, 3, 1, 0, byte(len(part))), part...)
	}
	return map[string][]byte{
		"plain":                     hello,
		"many records":              split,
		"after a warning":           slices.Concat([]byte{0x15, 3, 1, 0, 2, 1, 90}, hello),
		"odd version":               slices.Concat([]byte{0x16, 4, 0}, hello[3:]),
		"after odd-version warning": slices.Concat([]byte{0x15, 0, 0, 0, 2, 1, 90}, hello),
	}
}

func TestCarryPassesOnlyAHelloForTheHost(t *testing.T) {
	for _, c := range []struct {
		endpoint, name string
		passes         bool
	}{
		{"host: a.test", "a.test", true}, {"host: a.test", "A.TEST", true}, {"host: a.test", "", true},
		{"host: a.test", "b.test", false}, {"host: a.test", "x.a.test", false}, {"host: a.test, tls: skip", "b.test", true},
	} {
		for how, hello := range spellings(clientHello(t, c.name)) {
			tool, server, denials := carried(t, c.endpoint)
			_, err := tool.Write(hello)
			must(t, err)
			_ = tool.CloseWrite() // it may have been reset already
			got, err := io.ReadAll(server)
			if c.passes && (err != nil || !bytes.Equal(got, hello) || len(denials) > 0) ||
				!c.passes && (len(got) > 0 || len(denials) == 0 || !strings.Contains((<-denials).Reason, c.name)) {
				t.Errorf("%+v, %s: the server got %d of %d bytes, %v", c, how, len(got), len(hello), err)
			}
		}
	}
}

func TestCarryRefusesAHelloThatItCannotRead(t *testing.T) {
	tool, server, denials := carried(t, "host: a.test")
	_, err := tool.Write(clientHello(t, "a.test")[:100])
	must(t, errors.Join(err, tool.CloseWrite()))
	if got, _ := io.ReadAll(server); len(got) > 0 || len(denials) == 0 || !strings.Contains((<-denials).Reason, "tls: skip") {
		t.Errorf("the server got %q", got)
	}
}

// Simple servers take one read for one message, and clients wait for a reply
// however short the message was.
func TestCarryPassesAFirstMessageWholeAndAtOnce(t *testing.T) {
	for _, message := range []string{"PING\r\n", "\x16", "\x15\x01", "\x16\x01\x00\x00\x01\x00\x00\x00 a length, not TLS"} {
		for range 50 {
			tool, server, _ := carried(t, "host: a.test")
			go func() { _, _ = tool.Write([]byte(message)) }()
			buf := make([]byte, 64)
			if n, err := server.Read(buf); string(buf[:n]) != message {
				t.Errorf("got %q, %v, want %q", buf[:n], err, message)
				break
			}
			Reset(tool)
			Reset(server)
		}
	}
}

func TestCarryDoesNotPassOffABrokenStreamAsComplete(t *testing.T) {
	for _, breaker := range []string{"tool", "server"} {
		t.Run(breaker, func(t *testing.T) {
			for range 50 {
				from, to, _ := carried(t, "host: a.test")
				if breaker == "server" {
					from, to = to, from
				}
				_, err := from.Write([]byte("part"))
				must(t, err)
				_, err = io.ReadFull(to, make([]byte, 4))
				must(t, err)
				Reset(from)
				if _, err := io.ReadAll(to); !errors.Is(err, unix.ECONNRESET) {
					t.Fatalf("got %v, want a reset", err)
				}
			}
		})
	}
}

func TestCarryLetsTheToolSendAfterTheServerHasFinished(t *testing.T) {
	tool, server, _ := carried(t, "host: a.test")
	must(t, server.CloseWrite())
	_, err := io.ReadAll(tool)
	must(t, err)
	_, err = tool.Write([]byte("late"))
	must(t, errors.Join(err, tool.CloseWrite()))
	if got, err := io.ReadAll(server); string(got) != "late" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

// Whatever is let through, a TLS server must not find another name in it.
func FuzzCheckOpening(f *testing.F) {
	for _, name := range []string{"a.test", "b.test", ""} {
		for _, hello := range spellings(clientHello(f, name)) {
			f.Add(hello)
		}
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	allowed := allow(f, "host: a.test", "a.test")
	f.Fuzz(func(t *testing.T, stream []byte) {
		passes := checkOpening(bytes.NewReader(stream), allowed).Allowed
		if checkOpening(iotest.OneByteReader(bytes.NewReader(stream)), allowed).Allowed != passes {
			t.Error("the verdict depends on how the bytes arrive")
		}
		_ = tls.Server(readOnly{Reader: bytes.NewReader(stream)}, &tls.Config{
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				if passes && hello.ServerName != "" && !strings.EqualFold(hello.ServerName, "a.test") {
					t.Errorf("a hello for %q passed", hello.ServerName)
				}
				return nil, errors.ErrUnsupported
			},
		}).Handshake()
	})
}
