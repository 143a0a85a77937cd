package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"
)

// abandonedFor is how long a request gets to arrive if its HTTP/1 client does not wait for the response.
const abandonedFor = 2 * time.Second

// buffers is an httputil.BufferPool.
type buffers struct{ pool sync.Pool }

type buffer = [64 << 10]byte

func (b *buffers) Get() []byte {
	if spare, ok := b.pool.Get().(*buffer); ok {
		return spare[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

// forward streams the request to the server and the response back.
func (x *exchange) forward(out *http.Request) {
	defer context.AfterFunc(x.abandoned, func() {
		if x.r.ProtoMajor == 1 {
			time.Sleep(abandonedFor)
		}
		x.cancel()
	})()
	_ = http.NewResponseController(x.w).EnableFullDuplex() // HTTP/2 always is
	proxy := httputil.ReverseProxy{
		Transport: challengeKeeper{x}, BufferPool: &x.gateway.buffers, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite:      x.undoProxyChanges,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { x.unreachable(err) },
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusSwitchingProtocols {
				return x.upgraded(response)
			}
			kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
			events := kind == "text/event-stream"
			if response.ContentLength < 0 && events {
				context.AfterFunc(x.abandoned, x.cancel) // it has no end to wait for
			}
			x.mask(response)
			// A body of known length can trickle too. ReverseProxy flushes the
			// others itself, from a goroutine that ours would race with.
			if response.ContentLength >= 0 && !events {
				response.Body = &flushing{response.Body, http.NewResponseController(x.w), false}
			}
			return nil
		},
	}
	proxy.ServeHTTP(responseWriter{x.w, x}, out)
	maskHeader(x.filler.Sent, x.w.Header()) // it now holds the trailers
}

// flushing sends what has been written before it waits for more. That is one
// write for a small response, where flushing after each part would be two.
type flushing struct {
	io.ReadCloser
	to      *http.ResponseController
	started bool
}

func (f *flushing) Read(p []byte) (int, error) {
	if f.started {
		_ = f.to.Flush() // a broken connection shows at the next write
	}
	f.started = true
	return f.ReadCloser.Read(p)
}

func (x *exchange) unreachable(err error) {
	if errors.Is(err, errAnswered) {
		return
	}
	// Go quotes a malformed response, which could repeat the request.
	reason := fmt.Sprintf("The request to %s failed: %.500s.", x.address(), x.filler.Sent.Text(err.Error()))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		reason = fmt.Sprintf("The server at %s is not trusted (%.500v); if its authority is a private one, name that in the supervisor's SSL_CERT_FILE.", x.address(), err)
		x.refuseConnection(reason)
	}
	writeJSON(x.w, http.StatusBadGateway, struct {
		Error  string `json:"error"`
		Detail string `json:"detail"`
	}{"upstream_unreachable", reason})
}
