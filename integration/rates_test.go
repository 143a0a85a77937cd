package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// statuses is a script that prints each request's status, and whether it has Retry-After.
func (s *site) statuses(paths ...string) string {
	return fmt.Sprintf(`for p in %s; do curl -sS --path-as-is -o /dev/null -w '%%{http_code}%%header{retry-after} ' %s$p; done | sed 's/429[0-9]\+/429+/g'`, strings.Join(paths, " "), s.url)
}

func TestRateHoldsRequestsBack(t *testing.T) {
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		b.use("network_policies: {a: {binaries: [{path: %q}], endpoints: [{host: a.test, port: %s, path: /api/**, access: read-only, rate: 2 / Hour}, {host: a.test, port: %[2]s, access: read-only}]}}", b.need("curl"), s.port)
		r := b.sh("%s", s.statuses("/api/1", "/free", "/api/2", "/api/3", "/%61pi/4", "/free/../api/5", "/free")).prints("200 200 200 429+ 429+ 429+ 200 ")
		b.mentions(r.blocked("http", "GET", s.at("a.test")+"/api/3").Reason, "rate of 2/hour")
		s.got("GET /api/1", "GET /free", "GET /api/2", "GET /free")
	})
}

func TestRateIsSharedByASessionAndHeldToTheCeilings(t *testing.T) {
	eachNamedSession(t, func(n *namedSession) {
		s := n.newSite(nil)
		n.underCeiling("network_policies: {%s}", s.entry("a.test", readOnlyREST+", rate: 1/h"))
		s.open("a.test", readOnlyREST)
		n.shell("%s", s.statuses("/1")).clean().prints("200 ")
		n.shell("%s", s.statuses("/2")).prints("429+ ").blocked("http", "GET", "")
		s.got("GET /1")
	})
}

func TestRateIsSharedByOnePolicysRunsUnderServe(t *testing.T) {
	eachUser(t, func(b *box) {
		site := b.newPlainSite()
		s := b.serve("--add-host", "a.test:127.0.0.1")
		text := fmt.Sprintf("network_policies: {%s}\ntools: {hi: {argv: [/bin/echo, hi], rate: 1/h}}", site.entry("a.test", readOnlyREST+", rate: 2/h"))
		s.define("one", text)
		s.define("other", text)
		s.sh("one", site.statuses("/1")).prints("200 ")
		s.openSession("one.yaml").do(site.statuses("/2", "/3")).prints("200 429+ ")
		s.sh("one", site.statuses("/4")).prints("429+ ")
		s.sh("other", site.statuses("/5")).clean().prints("200 ")

		s.result(s.expect("POST /v1/calls", `{"policy": "one", "tool": "hi"}`, http.StatusOK)).clean().prints("hi\n")
		s.expect("POST /v1/calls", `{"policy": "one", "tool": "hi"}`, http.StatusTooManyRequests, `"kind":"tool"`, "rate of 1/h")
		s.expect("POST /v1/calls", `{"policy": "other", "tool": "hi"}`, http.StatusOK)
	})
}

func TestRateThatCannotHoldIsSaidSo(t *testing.T) {
	eachUser(t, func(b *box) {
		for keys, want := range map[string]string{
			"rate: 60/m":                  "are not read",
			"access: full, rate: 60":      "write 60/m",
			"access: full, rate: 0/s":     "write 60/m",
			"access: full, rate: 60/week": "write 60/m",
		} {
			b.says(b.policyCommand("validate", b.policy("network_policies: {a: {binaries: [{path: /**}], endpoints: [{host: a.test, port: 443, %s}]}}", keys)), 1, ":2:", want)
		}
		b.says(b.capture(b.sandboxd("call", "--policy", b.policy("tools: {hi: {argv: [/bin/echo, hi], rate: 1/h}}"), "hi")), 0, "holds only under serve and mcp")
	})
}
