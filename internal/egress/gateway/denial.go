package gateway

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// The values of a denial's "error".
const (
	errorPolicy     = "policy_denied"
	errorCredential = "credential_endpoint_mismatch"
	errorMiddleware = "middleware_failed"
	errorRate       = "rate_limited"
)

const guidance = "The sandbox refused this request, and it never reached the server. Sending it again will not help: " +
	"use what the policy allows, or ask the operator to change the policy."

// attempted describes the request, twice over in OpenShell's shape.
type attempted struct {
	Layer  string `json:"layer"`
	Method string `json:"method"`
	Path   string `json:"path"`
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Binary string `json:"binary"`
}

type missingRule struct {
	Type string `json:"type"`
	attempted
}

type denial struct {
	Error    string `json:"error"`
	Policy   string `json:"policy"`
	Rule     string `json:"rule"`
	Detail   string `json:"detail"`
	Protocol string `json:"protocol"`
	attempted
	RuleMissing missingRule `json:"rule_missing"`
	NextSteps   []string    `json:"next_steps"`
	Guidance    string      `json:"agent_guidance"`
	Fix         string      `json:"fix,omitempty"`
}

// refuse denies the request for a reason of the gateway's own.
func (x *exchange) refuse(code, reason string) {
	x.verdict.Decision = records.Deny
	x.verdict.Reason = reason
	x.verdict.Lacks = grant.Grant{}
	x.deny(code)
}

func (x *exchange) deny(code string) {
	x.record(x.verdict)
	x.answerDenial(code)
}

func (x *exchange) answerDenial(code string) {
	v := x.verdict
	if v.MiddlewareFailed {
		code = errorMiddleware
	}
	conn := x.link.Decision.Connection()
	x.discardRest()
	what := attempted{"l7", x.r.Method, v.Path, conn.Host.String(), conn.Port, conn.Binary}
	body := denial{Error: code, Policy: v.Entry, Rule: x.r.Method + " " + v.Path, Detail: v.Reason, Protocol: "rest", attempted: what,
		RuleMissing: missingRule{"rest_allow", what}, NextSteps: []string{}, Guidance: guidance, Fix: v.Lacks.Fix()}
	if v.Endpoint != nil && v.Endpoint.Inspected() {
		body.Protocol = string(v.Endpoint.Protocol)
	}
	if v.Governed != nil && v.Governed.Calls != nil {
		body.Protocol = string(policies.MCP)
	}
	x.w.Header().Set("X-OpenShell-Policy", strings.Trim(strconv.QuoteToASCII(v.Entry), `"`))
	if code == errorRate {
		body.Guidance = "The sandbox held this request back, and it never reached the server. Send it again after the seconds in Retry-After."
		writeJSON(x.w, http.StatusTooManyRequests, body)
		return
	}
	if call, ok := x.asCallDenial(body); ok {
		writeJSON(x.w, http.StatusForbidden, call)
		return
	}
	writeJSON(x.w, http.StatusForbidden, body)
}

// discardRest reads to the end of a body that was begun. After "100 Continue",
// net/http closes on an unread one at once, and the reset loses the denial.
func (x *exchange) discardRest() {
	// curl loses it on HTTP/2 as well, where it sends a body without asking first. One of
	// unknown length may be a stream that awaits our answer, so that must have been begun.
	isOnItsWay := x.r.ProtoMajor == 2 && x.r.ContentLength > 0
	begun := isOnItsWay || x.body != nil && x.r.ProtoMajor == 1 || x.hashedBytes > 0 || x.verdict.MiddlewareFailed
	if !begun {
		return
	}
	const patience = 2 * time.Second
	// Any failure means only that the connection will close.
	control := http.NewResponseController(x.w)
	_ = control.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.Copy(io.Discard, x.r.Body); err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the tool may have gone
}
