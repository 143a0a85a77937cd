package gateway

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// maxFilteredBytes bounds a body or a WebSocket message that a middleware reads.
const maxFilteredBytes = 256 << 10

// apiKeys is what openshell/regex redacts.
var apiKeys = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`sk-[A-Za-z0-9_-]{16,}`) })

func tooLongToFilter() error { return fmt.Errorf("it reads at most %d KiB", maxFilteredBytes>>10) }

// filterBody puts the body through the middlewares, and answers the request if it may not go on.
func (x *exchange) filterBody() bool {
	if len(x.verdict.Middlewares) == 0 || x.r.ContentLength == 0 {
		return true
	}
	body, err := x.readToFilter()
	if err != nil {
		failed := x.skipMiddlewares(x.r.Method, x.verdict, err)
		if !failed.Passes() {
			x.verdict = failed
			x.deny(errorMiddleware)
		}
		return failed.Passes()
	}
	body, changed := x.redact(x.r.Method, x.verdict, body)
	if !changed {
		return true
	}
	x.replaceBody(body)
	// The rules allowed another body, and this one can name another method or tool.
	x.judge()
	if !x.verdict.Passes() {
		x.deny(errorPolicy)
	}
	return x.verdict.Passes()
}

func (x *exchange) readToFilter() ([]byte, error) {
	if x.r.ContentLength > maxFilteredBytes {
		return nil, tooLongToFilter()
	}
	x.bodyLock.Lock()
	defer x.bodyLock.Unlock()
	body, err := x.readAhead(maxFilteredBytes)
	encoded := slices.ContainsFunc(tokens(x.r.Header["Content-Encoding"]), func(coding string) bool { return coding != "identity" })
	switch {
	case err != nil:
		return nil, errors.New("the body broke off")
	case len(body) > maxFilteredBytes:
		return nil, tooLongToFilter()
	case encoded || !utf8.Valid(body):
		return nil, errors.New("it reads only UTF-8 text that is not compressed")
	}
	return body, nil
}

// replaceBody is for a body that has been read whole.
func (x *exchange) replaceBody(body []byte) {
	x.bodyLock.Lock()
	defer x.bodyLock.Unlock()
	x.body = body
	x.replaced = true
}

// skipMiddlewares fails each of v's middlewares. It records those that fail
// open, and returns the refusal of the first that does not, or else v.
func (x *exchange) skipMiddlewares(method string, v netrules.Verdict, why error) netrules.Verdict {
	required := slices.IndexFunc(v.Middlewares, func(m *policies.Middleware) bool { return !m.FailsOpen() })
	if required >= 0 {
		return v.FailedIn(v.Middlewares[required], x.address(), why.Error())
	}
	for _, m := range v.Middlewares {
		x.link.Events(x.violation(method, v.FailedIn(m, x.address(), why.Error())))
	}
	return v
}

// redact applies v's middlewares. All are openshell/regex, so the first leaves
// nothing for the rest. The record holds a count, and never what was found.
func (x *exchange) redact(method string, v netrules.Verdict, text []byte) (redacted []byte, changed bool) {
	found := 0
	redacted = apiKeys().ReplaceAllFunc(text, func([]byte) []byte {
		found++
		return []byte("[REDACTED]")
	})
	if found == 0 {
		return text, false
	}
	m := v.Middlewares[0]
	v.Decision = records.Warn
	v.Policies = []string{m.Source}
	v.Reason = fmt.Sprintf("The middleware %q redacted what looked like an API key (%d in all) on its way to %s.", m.Key, found, x.address())
	v.Lacks = grant.Grant{}
	x.link.Events(x.violation(method, v))
	return redacted, true
}

// sendHeld sends a whole text message, after the middlewares and with its credentials.
func (f *frames) sendHeld(v netrules.Verdict, message []byte) bool {
	if len(v.Middlewares) > 0 {
		message, _ = f.redact(textMethod, v, message)
	}
	if v.Endpoint.WebSocketCredentialRewrite {
		return f.sendFilled(v, message)
	}
	return ws.WriteFrame(f.server, ws.MaskFrameInPlace(ws.NewTextFrame(message))) == nil
}

// release gives up holding a text message that the frame next makes too long.
// It sends what was held if the rest may follow unread, and otherwise closes.
func (f *frames) release(v netrules.Verdict, held []byte, next ws.Header) bool {
	if v.Endpoint.WebSocketCredentialRewrite {
		f.close(v, fmt.Sprintf("With websocket_credential_rewrite, a text message to %s may have at most %d KiB.", f.address(), maxRewriteBytes>>10))
		return false
	}
	v = f.skipMiddlewares(textMethod, v, tooLongToFilter())
	if !v.Passes() {
		f.close(v, v.Reason)
		return false
	}
	if next.OpCode == ws.OpText {
		return true
	}
	return ws.WriteFrame(f.server, ws.MaskFrameInPlace(ws.NewFrame(ws.OpText, false, held))) == nil
}

// escapesMiddleware reports whether a reload has brought a middleware for what
// the exchange may still be sending unread. The caller holds the session's lock.
func (x *exchange) escapesMiddleware(v netrules.Verdict) bool {
	return len(v.Middlewares) > 0 && !x.filtered && (x.request.Upgrade || x.r.ContentLength != 0)
}
