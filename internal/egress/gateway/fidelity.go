package gateway

// net/http is written for a proxy that both sides know about. Neither knows
// about this one, so this file undoes what net/http would add, drop or respell.

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/records"
)

// keepPathSpelling stops net/url from escaping characters such as "|" and "{".
func (x *exchange) keepPathSpelling(u *url.URL) {
	switch {
	case u.EscapedPath() == u.RawPath:
	case x.link.Proxy != nil:
		u.Opaque = "//" + u.Host + u.RawPath
	case !strings.HasPrefix(u.RawPath, "//"): // which would be read as a host
		u.Opaque = u.RawPath
	}
}

// asksForUnreadUpgrade reports whether the request depends on switching to a
// protocol other than WebSocket. Clients only offer h2c and TLS, and go on without.
func (x *exchange) asksForUnreadUpgrade() bool {
	required := func(protocol string) bool { return protocol != "h2c" && !strings.HasPrefix(protocol, "tls/") }
	return !x.request.Upgrade && hasToken(x.r.Header["Connection"], "upgrade") && slices.ContainsFunc(tokens(x.r.Header["Upgrade"]), required)
}

// keepOwnHeaders replaces the Connection header. ReverseProxy would drop each
// header that it names, though that was meant for the server and has been judged.
func (x *exchange) keepOwnHeaders(header http.Header) {
	if x.request.Upgrade {
		header.Set("Connection", "Upgrade")
		return
	}
	// After an upgrade to h2c, requests would go unjudged.
	for _, name := range []string{"Connection", "Upgrade", "Http2-Settings"} {
		header.Del(name)
	}
}

func (x *exchange) undoProxyChanges(r *httputil.ProxyRequest) {
	// ReverseProxy drops the parameters that it cannot parse, and we have judged them.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.Trailer = r.In.Trailer // not a copy: it is filled when the body ends
	kept := []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}
	if x.link.Proxy == nil { // or the company's proxy would take it for ours
		kept = append(kept, "Proxy-Authorization")
	}
	for _, name := range kept {
		if values, sent := r.In.Header[name]; sent {
			r.Out.Header[name] = values
		}
	}
}

// isJudgedHeader reports whether a verdict can depend on a header. Some servers
// merge trailers into the headers, so these cannot come after the body.
func isJudgedHeader(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "method") || strings.HasPrefix(name, "mcp-") ||
		slices.Contains([]string{"host", "content-type", "content-encoding", "accept", "connection", "upgrade", "x-original-url", "x-rewrite-url"}, name)
}

// keepTrailers forwards the trailers that the request announced.
func (x *exchange) keepTrailers(out *http.Request) {
	if len(out.Trailer) > 0 {
		out.ContentLength = -1 // HTTP/1 has trailers only after chunks
	}
	if len(out.Trailer) > 0 || x.r.TransferEncoding != nil {
		out.Body = &trailerCopier{ReadCloser: out.Body, exchange: x, to: out.Trailer}
	}
}

var errLateTrailer = errors.New("it has a trailer that its Trailer header did not announce")

// trailerCopier is a request's body. At its end, it hands the trailers on.
type trailerCopier struct {
	io.ReadCloser
	exchange *exchange
	to       http.Header
}

func (c *trailerCopier) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	x := c.exchange
	for name := range x.r.Trailer {
		// The server then gets a body without an end, and so no request.
		if _, announced := c.to[name]; !announced || isJudgedHeader(name) {
			v := x.verdict
			v.Decision = records.Deny
			v.Reason = fmt.Sprintf("The request to %s is refused: %v.", x.address(), errLateTrailer)
			v.Lacks = grant.Grant{}
			x.record(v)
			return 0, errLateTrailer
		}
	}
	maps.Copy(c.to, x.r.Trailer)
	return n, err
}

// challengeKeeper passes on a Proxy-Authenticate from the server, which ReverseProxy drops.
type challengeKeeper struct{ exchange *exchange }

func (k challengeKeeper) RoundTrip(out *http.Request) (*http.Response, error) {
	x := k.exchange
	response, err := x.transport.RoundTrip(out)
	if err == nil && x.link.Proxy == nil && response.StatusCode == http.StatusProxyAuthRequired {
		x.w.Header()["Proxy-Authenticate"] = response.Header["Proxy-Authenticate"]
	}
	if err != nil {
		return nil, err
	}
	x.reportOutcome(response.StatusCode)
	return x.followRedirects(response)
}

// responseWriter sees each header before it is sent, those of 1xx responses
// included, which ReverseProxy passes on without showing us.
type responseWriter struct {
	http.ResponseWriter
	exchange *exchange
}

func (w responseWriter) WriteHeader(status int) {
	if status == http.StatusContinue {
		return // net/http sends its own, once the transport starts to read the body
	}
	header := w.Header()
	maskHeader(w.exchange.filler.Sent, header)
	if status >= http.StatusOK {
		// Only now, as ReverseProxy empties the header after each 1xx.
		w.exchange.closeAfterChunks()
		for _, invented := range []string{"Content-Type", "Date"} {
			if _, sent := header[invented]; !sent {
				header[invented] = nil
			}
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (w responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
