package console

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// The secret is the first part of every path. A cookie would not do: browsers send one to
// every port of a host, and so to any server that a tool starts and the user then visits.

type readOnlyKey struct{}

func isReadOnly(r *http.Request) bool { return r.Context().Value(readOnlyKey{}) != false }

const noSecret = "This is a sandboxd console. Open the link that `sandboxd console` printed: each start makes a new one."

// guard lets a request through only if it has a secret, and no other site can have sent it.
func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")

		secret, _, hasSlash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		mayChange := isSecret(secret, c.secret)
		switch {
		case !namesLoopback(r.Host):
			refuse(w, refusal{status: http.StatusForbidden, Message: "the Host header must name this machine's loopback"})
		case !isOwnOrigin(r):
			refuse(w, refusal{status: http.StatusForbidden, Message: "another site sent this request"})
		case !mayChange && !isSecret(secret, c.readOnlySecret):
			http.Error(w, noSecret, http.StatusUnauthorized)
		case !hasSlash:
			http.Redirect(w, r, "/"+secret+"/", http.StatusTemporaryRedirect)
		default:
			c.turns <- struct{}{}
			defer func() { <-c.turns }()
			r = r.WithContext(context.WithValue(r.Context(), readOnlyKey{}, !mayChange))
			http.StripPrefix("/"+secret, next).ServeHTTP(w, r)
		}
	})
}

func isSecret(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// namesLoopback keeps out a site whose name has been made to resolve to us. Any port
// will do, as ssh may forward another.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

// isOwnOrigin also refuses another port of this machine, where a tool's server may be.
func isOwnOrigin(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		return origin == "http://"+r.Host
	}
	// Following a link from a chat is the user's own doing.
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "" || site == "none" || site == "same-origin" || r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}
