package gateway

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/policies"
)

// maxRewriteBytes bounds a body or a WebSocket message whose placeholders are filled.
const maxRewriteBytes = 256 << 10

// private reports whether nobody on the way could read a credential.
func (s *Session) private() bool { return s.secure || s.link.Loopback }

func (x *exchange) newFiller(bound []string) secrets.Filler {
	if !x.private() {
		bound = nil
	}
	warn := func(text string) { x.link.Events(events.Warning{Text: text}) }
	return secrets.Filler{Store: x.gateway.Secrets.Fresh(x.done, bound, warn), Bound: bound}
}

// addCredentials runs only after the verdict, so rules and records see placeholders.
func (x *exchange) addCredentials(out *http.Request, path string) {
	x.filler = x.newFiller(x.verdict.Credentials)
	f := &x.filler
	out.URL.RawPath = f.Fill(path, url.PathEscape)
	out.URL.Path, _ = url.PathUnescape(out.URL.RawPath) // it has been parsed once
	out.URL.RawQuery = f.Fill(out.URL.RawQuery, url.QueryEscape)
	for name, values := range out.Header {
		for i, value := range values {
			values[i] = f.Fill(value, strings.Clone)
			if name == "Authorization" {
				values[i] = fillBasic(f, values[i])
			}
		}
	}
	if x.verdict.Endpoint.RequestBodyCredentialRewrite {
		x.fillBody(out)
	}
	if len(f.Sent) > 0 {
		out.Header.Set("Accept-Encoding", "identity") // so that the response can be masked
	}
	if x.request.Upgrade && x.readsFrames() {
		out.Header.Del("Sec-WebSocket-Extensions")
	}
}

func fillBasic(f *secrets.Filler, value string) string {
	scheme, encoded, _ := strings.Cut(value, " ")
	plain, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil || !strings.EqualFold(scheme, "Basic") || !secrets.Mentions(string(plain)) {
		return value
	}
	encoded = base64.StdEncoding.EncodeToString([]byte(f.Fill(string(plain), strings.Clone)))
	f.Sent.Add(encoded)
	return scheme + " " + encoded
}

func escapeJSON(value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}

func isText(header http.Header) bool {
	kind := strings.ToLower(header.Get("Content-Type"))
	return header["Content-Encoding"] == nil && (kind == "" || strings.HasPrefix(kind, "text/") ||
		slices.ContainsFunc([]string{"json", "xml", "urlencoded"}, func(word string) bool { return strings.Contains(kind, word) }))
}

func (x *exchange) fillBody(out *http.Request) {
	if out.ContentLength == 0 || !isText(out.Header) {
		return
	}
	body, err := io.ReadAll(io.LimitReader(out.Body, maxRewriteBytes+1))
	if err != nil || len(body) > maxRewriteBytes {
		// A long body passes, but no credential goes into it.
		unbound := x.newFiller(nil)
		unbound.Fill(string(body), strings.Clone)
		if unbound.Refused != "" {
			x.filler.Refused = unbound.Refused
		}
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), out.Body))
		return
	}
	escape := strings.Clone
	if json.Valid(body) {
		escape = escapeJSON
	} else if strings.Contains(out.Header.Get("Content-Type"), "urlencoded") {
		escape = url.QueryEscape
	}
	filled := x.filler.Fill(string(body), escape)
	out.Body = io.NopCloser(strings.NewReader(filled))
	out.ContentLength = int64(len(filled))
	out.TransferEncoding = nil
}

func (x *exchange) credentialReason() string {
	return refusedCredential(x.Session, x.filler.Refused, x.verdict.Credentials, x.verdict.Path)
}

func refusedCredential(s *Session, name string, bound []string, path string) string {
	why := "it is not bound to that endpoint"
	failure := s.gateway.Secrets.Failure(name)
	switch {
	case !s.gateway.Secrets.Has(name):
		why = "the run has no such credential"
	case policies.IsSigningKey(name) && s.current().KeepsForSigning():
		why = "it only signs requests, and is never filled in"
	case !slices.Contains(bound, name):
	case !s.private():
		why = "it would travel unencrypted; use https"
	case failure != nil:
		why = failure.Error()
	default:
		why = fmt.Sprintf("the body is over %d KiB, or holds too many placeholders", maxRewriteBytes>>10)
	}
	return fmt.Sprintf("The credential %.80s cannot be sent to %s%s: %s.", name, s.address(), path, why)
}
