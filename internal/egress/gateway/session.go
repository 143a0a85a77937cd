// Package gateway reads the requests on a connection that has request rules or
// credentials. net/http parses each one, netrules judges it, and an allowed one
// is written afresh to the server, so the server never parses the tool's bytes.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/internal/egress/relay"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/rates"
	"github.com/sandboxd/sandboxd/netrules"
)

// Bounds on what a tool can make the supervisor hold. docs/requests.md states them.
const (
	maxHeaderBytes = 64 << 10
	maxRequests    = 1024 // under way at once, in the whole sandbox
	maxStreams     = 100  // on one HTTP/2 connection
	// maxBufferedBytes is what an HTTP/2 client may send ahead of the server.
	maxBufferedBytes = 256 << 10
	maxUpstreams     = 16 // connections to a server that lacks HTTP/2, for one that has it
	// freshFor is how long the connection that was dialled for the tool's
	// connect is trusted not to have been dropped as idle.
	freshFor = 2 * time.Second
)

// Gateway is what the inspected connections of one run share.
type Gateway struct {
	Authority *Authority            // nil refuses TLS
	Roots     func() *x509.CertPool // verifies servers
	Secrets   *secrets.Keeper
	Rates     *rates.Meter
	// Ceilings are consulted only for their rates.
	Ceilings []*netrules.Rules

	requests    atomic.Int32
	hashedBytes atomic.Int64 // of the bodies that are held to be signed
	buffers     buffers
}

// Link is one allowed connection.
type Link struct {
	Tool, Upstream *net.TCPConn
	Decision       netrules.Decision
	By             events.Process // who connected
	// Gate is that of the command which connected. It is set if the policy lists servers, or has forbids.
	Gate  *gate.Gate
	Asker *asking.Asker // nil unless on_violation is ask
	// Dial reaches a decision's host, under its address rules.
	Dial func(context.Context, netrules.Decision) (*net.TCPConn, error)
	// Loopback means that those connections never leave this machine.
	Loopback bool
	// Proxy is set if those connections lead to a proxy that forwards requests.
	Proxy  *url.URL
	Events events.Sink
	// Traffic counts what passes on Tool.
	Traffic *relay.Traffic
}

// Session serves one link.
type Session struct {
	gateway   *Gateway
	link      Link
	host      netrules.Host
	port      string
	opened    time.Time
	ended     context.Context // by the end of the run
	unused    atomic.Pointer[net.TCPConn]
	transport *http.Transport
	stream    *stream // what the HTTP/1 server reads
	secure    bool
	unhandled atomic.Bool // a request has begun, and has not reached ServeHTTP

	mu        sync.Mutex
	decision  netrules.Decision
	exchanges map[*exchange]bool
}

// Open prepares to serve a link.
func (g *Gateway) Open(link Link) *Session {
	conn := link.Decision.Connection()
	s := &Session{gateway: g, link: link, host: conn.Host, port: strconv.Itoa(int(conn.Port)), opened: time.Now(),
		decision: link.Decision, exchanges: map[*exchange]bool{}}
	s.unused.Store(link.Upstream)
	return s
}

func (s *Session) current() netrules.Decision {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.decision
}

// Reconsider applies a new policy's decision, to requests under way too.
func (s *Session) Reconsider(d netrules.Decision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decision = d
	for x := range s.exchanges {
		if v := d.With(x.once).DecideRequest(x.request); !v.Passes() {
			x.record(v)
			x.cancel()
		} else if x.escapesMiddleware(v) {
			x.cancel()
		}
	}
}

// Serve returns when the tool's connection has closed, or ctx ends.
func (s *Session) Serve(ctx context.Context) {
	s.ended = ctx
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, s.close)
	s.stream = newStream(counted{lingering{s.link.Tool}, s.link.Traffic})
	if s.serverSpeaksFirst() {
		s.refuseUnreadable("The connection must be read as HTTP, and its server spoke first, as only other protocols do")
		return
	}
	var conn net.Conn
	if s.stream.startsAsTLS() {
		secured, err := s.terminate(ctx)
		if err != nil {
			return
		}
		// net/http finds HTTP/2 by the connection's type.
		s.stream = newStream(secured)
		s.secure = true
		if secured.ConnectionState().NegotiatedProtocol == "h2" {
			conn = secured
		}
	}
	if conn == nil {
		conn = s.stream.watchFraming()
	}
	s.transport = s.newTransport()
	defer s.transport.CloseIdleConnections()

	listener := &oneConnection{conn: conn, closed: make(chan struct{})}
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols),
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerConnection: maxBufferedBytes, MaxReadFrameSize: maxHeaderBytes},
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState:   func(_ net.Conn, state http.ConnState) { s.follow(state) },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(!s.secure)
	s.stream.onClose = sync.OnceFunc(func() { close(listener.closed) })
	_ = server.Serve(listener)
}

func (s *Session) close() {
	s.link.Tool.Close()
	if conn := s.unused.Swap(nil); conn != nil {
		conn.Close()
	}
}

// follow records what net/http refuses by itself, and ends the session with its connection.
func (s *Session) follow(state http.ConnState) {
	if s.unhandled.Swap(state == http.StateActive) && state == http.StateClosed && s.stream.answered.Load() {
		s.refuseUnreadable("The connection has request rules or credentials, and carried something other than well-formed HTTP with headers under 64 KiB")
	}
	if state == http.StateClosed {
		s.stream.onClose()
	}
}

func (s *Session) refuseConnection(reason string) {
	s.link.Events(events.Verdict{Attempt: events.Connect{Target: s.address()}, By: s.link.By, Policies: s.link.Decision.Policies, Reason: reason})
}

func (s *Session) refuseUnreadable(cause string) {
	d := s.link.Decision.Unreadable(cause)
	s.link.Events(events.Verdict{Attempt: events.Connect{Target: s.address()}, By: s.link.By, Policies: d.Policies, Reason: d.Reason})
}

func (s *Session) address() string { return net.JoinHostPort(s.host.String(), s.port) }

func (s *Session) terminate(ctx context.Context) (*tls.Conn, error) {
	conn := tls.Server(s.stream, &tls.Config{NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if d := s.link.Decision.CheckServerName(hello.ServerName); !d.Allowed || s.gateway.Authority == nil {
				s.refuseConnection(cmp.Or(d.Reason, "Port 80 goes through the company's proxy as plain HTTP, and cannot carry TLS."))
				return nil, errors.ErrUnsupported
			}
			if s.host.Is("localhost") {
				return s.gateway.Authority.leaf(cmp.Or(hello.ServerName, "localhost"), "127.0.0.1", "::1")
			}
			return s.gateway.Authority.leaf(s.host.String())
		}})
	err := conn.HandshakeContext(ctx)
	// OpenSSL sends its alert unencrypted, which Go takes for a corrupt record.
	if alert, ok := errors.AsType[*net.OpError](err); ok && (alert.Op == "remote error" || alert.Op == "local error") {
		s.refuseUnreadable("The program did not accept sandboxd's certificate, which request rules and credentials need; make it trust $SSL_CERT_FILE")
	}
	return conn, err
}

func (s *Session) newTransport() *http.Transport {
	t := &http.Transport{
		// Whatever address net/http has in mind, only this link's is dialled.
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn := s.unused.Swap(nil)
			if conn != nil && time.Since(s.opened) < freshFor {
				return conn, nil
			}
			if conn != nil {
				conn.Close()
			}
			conn, err := s.link.Dial(ctx, s.current())
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		Proxy: http.ProxyURL(s.link.Proxy), DisableCompression: true, Protocols: new(http.Protocols),
		MaxConnsPerHost: maxUpstreams, MaxIdleConnsPerHost: maxUpstreams, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: time.Minute,
		ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
	}
	cleartextHTTP2 := !s.secure && s.stream.startsAsHTTP2()
	t.Protocols.SetHTTP1(!cleartextHTTP2)
	t.Protocols.SetUnencryptedHTTP2(cleartextHTTP2)
	if s.secure {
		t.Protocols.SetHTTP2(true)
		t.TLSClientConfig = &tls.Config{RootCAs: s.gateway.Roots()}
	}
	return t
}

// oneConnection is a listener that yields one connection, and ends with it.
type oneConnection struct {
	conn   net.Conn
	taken  bool
	closed chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
