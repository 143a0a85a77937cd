package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	upstream "sigs.k8s.io/agent-sandbox/packages/sandboxd/pkg/server"
)

// metadataPrefix starts the names of the variables that /v1/metadata shows.
const metadataPrefix = "SANDBOX_"

// restHandler routes by hand, as a mux would redirect the paths that it finds untidy.
func restHandler(s *session, tokenSHA256 []byte) http.Handler {
	started := time.Now()
	metadata := upstream.NewRESTServer(s.workdir, metadataPrefix, logr.Discard()).Handler()
	files := fileProxy(s)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v1/health" && s.check() != nil:
			// The cause can quote the policy, and this route needs no token.
			refuse(w, http.StatusServiceUnavailable, "UNAVAILABLE", "the pod's policy cannot be used; the pod's log says why")
		case r.URL.Path == "/v1/health":
			answer(w, http.StatusOK, map[string]any{"status": "ok", "uptime_seconds": int(time.Since(started).Seconds())})
		case !hasToken(r, tokenSHA256):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "UNAUTHENTICATED", "the bearer token is missing or wrong")
		case r.Header.Get("Origin") != "":
			refuse(w, http.StatusForbidden, "PERMISSION_DENIED", "a web page cannot use this API, even through a forwarded port")
		case r.RequestURI == "/v1/metadata":
			metadata.ServeHTTP(w, r)
		default:
			files.ServeHTTP(w, r)
		}
	})
}

func hasToken(r *http.Request, wanted []byte) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(token))
	return wanted == nil || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(sum[:], wanted) == 1
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // if it fails, there is nobody to tell
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	answer(w, status, upstream.APIError{Code: code, Message: message})
}
