package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// exchange is one request and its response.
type exchange struct {
	*Session
	w       http.ResponseWriter
	r       *http.Request
	request netrules.Request
	verdict netrules.Verdict
	once    []policies.Entry // what a person has allowed for this request alone
	filler  secrets.Filler
	done    context.Context
	cancel  context.CancelFunc
	// abandoned ends when nobody is left to read the response.
	abandoned context.Context

	bodyLock sync.Mutex
	body     []byte // what has been read of it so far
	handed   bool   // the rest now belongs to the transport
	replaced bool   // a middleware has changed body

	filtered    bool  // it was judged under a policy with a middleware for it
	hashedBytes int64 // its part of the gateway's

	unreported atomic.Bool // it has been sent on, and has no record yet
}

// ServeHTTP judges one request, and forwards or refuses it.
func (s *Session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.unhandled.Store(false)
	// Not the request's own, which ends if the client merely closes its sending half.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	x := &exchange{Session: s, w: w, r: r, done: ctx, cancel: cancel}
	defer x.watchClient()()
	x.request = netrules.Request{Method: r.Method, Target: originForm(r), Header: textproto.MIMEHeader(r.Header), Body: x.readBody,
		Upgrade: r.Method == http.MethodGet && r.ProtoMajor == 1 && hasToken(r.Header["Connection"], "upgrade") && hasToken(r.Header["Upgrade"], "websocket")}
	defer s.gateway.requests.Add(-1)
	if err := x.checkEnvelope(s.gateway.requests.Add(1)); err != nil {
		w.Header().Set("Connection", "close")
		x.request.Body = nil
		x.verdict = s.current().DecideRequest(x.request)
		x.refuse(errorPolicy, fmt.Sprintf("The request to %s is refused: %v.", s.address(), err))
		return
	}
	if !x.ask() {
		return
	}
	x.judge()
	defer x.forget()
	if !x.verdict.Passes() {
		x.deny(errorPolicy)
		return
	}
	if !x.filterBody() {
		return
	}
	if x.verdict.Governed != nil && !x.consult() {
		return
	}
	out := x.outgoing()
	if x.filler.Refused != "" {
		x.refuse(errorCredential, x.credentialReason())
		return
	}
	if err := x.sign(out); err != nil {
		x.refuse(errorPolicy, fmt.Sprintf("The request to %s cannot be signed: %v.", x.address(), err))
		return
	}
	if !x.keepsToRates() {
		return
	}
	x.record(x.verdict)
	x.unreported.Store(true)
	defer x.reportOutcome(noAnswer)
	x.forward(out)
}

// originForm returns the path and query as they were sent, without any scheme and host.
func originForm(r *http.Request) string {
	if !r.URL.IsAbs() {
		return r.RequestURI
	}
	_, rest, _ := strings.Cut(r.RequestURI, "://")
	start := strings.IndexAny(rest, "/?")
	if start < 0 {
		return "/"
	}
	return "/" + strings.TrimPrefix(rest[start:], "/")
}

func tokens(values []string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(values, ",")), func(c rune) bool { return c == ',' || c == ' ' || c == '\t' })
}

func hasToken(values []string, token string) bool { return slices.Contains(tokens(values), token) }

// checkEnvelope refuses, under any rules, a request that could be taken for another.
func (x *exchange) checkEnvelope(underWay int32) error {
	r := x.r
	if r.ProtoMajor == 1 {
		if x.stream.framing.next() {
			return errors.New("its framing is ambiguous, as with both Transfer-Encoding and Content-Length")
		}
		x.closeAfterChunks()
	}
	named := url.URL{Host: r.Host}
	switch {
	case underWay > maxRequests:
		return fmt.Errorf("the sandbox already has %d requests under way", maxRequests)
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		return errors.New("it asks for a tunnel, whose contents could not be judged")
	// On a shared front end, it is this header that picks the site.
	case r.Host != "" && (!x.host.Is(named.Hostname()) || named.Port() != "" && named.Port() != x.port):
		return fmt.Errorf("its Host, %.300q, is not the one that it connected to", r.Host)
	case x.asksForUnreadUpgrade():
		return fmt.Errorf("it asks to switch to %.80q, whose traffic could not be judged", r.Header.Get("Upgrade"))
	case slices.ContainsFunc(slices.Collect(maps.Keys(r.Trailer)), isJudgedHeader):
		return errors.New("it announces a trailer that would change its meaning after it has been judged")
	}
	return nil
}

// closeAfterChunks ends a connection whose framing can no longer be followed.
func (x *exchange) closeAfterChunks() {
	if x.r.ProtoMajor == 1 && x.r.TransferEncoding != nil {
		x.w.Header().Set("Connection", "close")
	}
}

// judge decides by the rules in force when the exchange is listed, so that it
// cannot slip between two policies.
func (x *exchange) judge() {
	for {
		d := x.current()
		x.verdict = d.With(x.once).DecideRequest(x.request)
		x.mu.Lock()
		settled := x.decision.SameRules(d)
		if settled {
			x.exchanges[x] = true
			x.filtered = len(x.verdict.Middlewares) > 0
			x.bodyLock.Lock()
			x.handed = true
			x.bodyLock.Unlock()
		}
		x.mu.Unlock()
		if settled {
			return
		}
	}
}

func (x *exchange) forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.exchanges, x)
	x.gateway.hashedBytes.Add(-x.hashedBytes)
}

// readBody reads up to one byte past limit. Once the request is on its way, a
// new policy can judge only a body that was read whole.
func (x *exchange) readBody(limit int64) ([]byte, error) {
	x.bodyLock.Lock()
	defer x.bodyLock.Unlock()
	if x.handed {
		if x.body == nil && x.r.ContentLength != 0 {
			return nil, io.ErrUnexpectedEOF
		}
		return x.body, nil
	}
	return x.readAhead(limit)
}

func (x *exchange) readAhead(limit int64) ([]byte, error) {
	more, err := io.ReadAll(io.LimitReader(x.r.Body, limit+1-int64(len(x.body))))
	x.body = append(x.body, more...)
	return x.body, err
}

// outgoing builds the request that the server gets.
func (x *exchange) outgoing() *http.Request {
	out := x.r.Clone(x.done)
	if x.body != nil {
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(x.body), x.r.Body))
	}
	if x.replaced && out.ContentLength > 0 {
		out.ContentLength = int64(len(x.body))
	}
	x.dropClientSignature(out.Header)
	x.keepOwnHeaders(out.Header)
	named := url.URL{Host: x.r.Host}
	out.URL = &url.URL{Scheme: "http", Host: x.address(), RawQuery: x.r.URL.RawQuery, ForceQuery: x.r.URL.ForceQuery}
	if x.host.Is("localhost") && named.Hostname() != "" {
		out.URL.Host = net.JoinHostPort(named.Hostname(), x.port) // the spelling that its certificate must have
	}
	if x.secure {
		out.URL.Scheme = "https"
	}
	path := x.verdict.Path
	if x.verdict.Untouched {
		path, _, _ = strings.Cut(x.request.Target, "?")
	}
	x.addCredentials(out, path)
	x.keepPathSpelling(out.URL)
	x.keepTrailers(out)
	return out
}

func (x *exchange) record(v netrules.Verdict) {
	if v.Decision != records.Allow {
		x.link.Events(x.violation(x.r.Method, v))
	}
}

// attempt leaves out the query, where tools put their own secrets.
func (x *exchange) attempt(method string, v netrules.Verdict) events.Request {
	const longestMethod = 32
	return events.Request{Method: strings.ToUpper(method[:min(len(method), longestMethod)]), Target: x.address() + v.Path}
}

func (x *exchange) violation(method string, v netrules.Verdict) events.Verdict {
	return events.Verdict{Attempt: x.attempt(method, v), By: x.link.By, Decision: v.Decision, Policies: v.Policies, Reason: v.Reason, Lacks: v.Lacks}
}
