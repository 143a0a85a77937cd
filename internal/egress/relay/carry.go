package relay

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/netrules"
)

const (
	// maxHelloBytes bounds what is held back while a ClientHello is read.
	maxHelloBytes = 128 << 10
	// sniffBytes tell TLS from the rest: a record's header and its first byte.
	sniffBytes = 6
)

// Carry copies both ways until both have ended, and closes both connections.
// It calls sent once all that the tool wrote has been passed on, and deny if
// the tool opens TLS for another host.
func Carry(tool, upstream *net.TCPConn, traffic *Traffic, allowed netrules.Decision, deny func(netrules.Decision), sent func()) {
	defer tool.Close()
	defer upstream.Close()
	abort := func() {
		Reset(tool)
		Reset(upstream)
	}
	// The server's side starts at once: in some protocols it speaks first.
	received := make(chan struct{})
	go func() {
		defer close(received)
		if err := copyStream(tool, upstream, &traffic.Received); err != nil {
			abort() // a broken stream must not look like a complete one
		}
		_ = tool.CloseWrite()
	}()

	start := opening{tool: tool, upstream: upstream}
	if allowed.ReadsServerName() {
		if d := checkOpening(io.LimitReader(&start, maxHelloBytes), allowed); !d.Allowed {
			deny(d)
			start.total -= start.held.Len()
			start.held.Reset()
			abort()
		}
	}
	traffic.Sent.Add(int64(start.total))
	_, err := start.held.WriteTo(upstream)
	if err == nil {
		err = copyStream(upstream, tool, &traffic.Sent)
	}
	// If it is the server that broke off, that shows in the other direction,
	// after any reply that it sent first.
	if (err != nil || start.broken) && disconnected(tool) {
		Reset(upstream)
	}
	_ = upstream.CloseWrite()
	sent()
	<-received
}

// opening reads the start of the tool's stream, and holds it back.
type opening struct {
	tool     io.Reader
	upstream io.Writer
	held     bytes.Buffer
	total    int
	broken   bool
}

func (o *opening) Read(p []byte) (int, error) {
	// So few bytes name no host, and the tool may be waiting for a reply to them.
	if o.total < sniffBytes {
		if _, err := o.held.WriteTo(o.upstream); err != nil {
			return 0, err
		}
	}
	n, err := o.tool.Read(p)
	o.held.Write(p[:n])
	o.total += n
	if err != nil && !errors.Is(err, io.EOF) {
		o.broken = true
	}
	return n, err
}

func disconnected(conn *net.TCPConn) (gone bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := unix.Getpeername(int(fd))
			gone = err != nil
		})
	}
	return gone
}

// Reset closes a connection so that its peer sees an error.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

func startsAsTLS(stream *bufio.Reader) bool {
	const (
		firstType = 0x14
		alert     = 0x15
		handshake = 0x16
		lastType  = 0x17

		majorVersion = 3
		alertBytes   = 2
		clientHello  = 1
	)
	// Any record type counts: servers skip an alert that precedes the hello.
	if start, err := stream.Peek(1); err != nil || start[0] < firstType || start[0] > lastType {
		return false
	}
	start, err := stream.Peek(sniffBytes)
	if err != nil {
		return false
	}
	// Servers ignore a record's version, so an odd one must not evade the check.
	// The rest has to fit then, as other protocols start with a length.
	length := binary.BigEndian.Uint16(start[3:])
	isAlert := start[0] == alert && length == alertBytes
	isHello := start[0] == handshake && start[5] == clientHello
	return start[1] == majorVersion || isAlert || isHello
}

// checkOpening judges the server name if the stream starts as TLS.
func checkOpening(raw io.Reader, allowed netrules.Decision) netrules.Decision {
	// The buffer also keeps a first message in one piece, which simple servers count on.
	stream := bufio.NewReader(raw)
	if !startsAsTLS(stream) {
		return allowed
	}
	verdict := netrules.Decision{
		Policies: allowed.Policies,
		Reason:   "The connection began like TLS but its server name could not be read; if it is another protocol, set tls: skip on the endpoint.",
	}
	if allowed.SkipTLS() {
		verdict.Reason = "The connection began like TLS but its server name could not be read, so it cannot be held against denied_hosts."
	}
	_ = tls.Server(readOnly{Reader: stream}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			verdict = allowed.CheckServerName(hello.ServerName)
			return nil, errors.ErrUnsupported // the hello is all that we want
		},
	}).Handshake()
	return verdict
}

// readOnly lets crypto/tls parse a hello without answering it.
type readOnly struct {
	net.Conn
	Reader io.Reader
}

func (r readOnly) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (readOnly) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
