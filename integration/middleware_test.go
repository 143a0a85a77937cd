package integration

import (
	"fmt"
	"strings"
	"testing"
)

// apiKey holds secretCore, so keepsSecret looks for it in the records.
const apiKey = "sk-" + secretCore + "_ab"

func middleware(implementation, host, onError string) string {
	return fmt.Sprintf("network_middlewares: {guard: {middleware: %s, on_error: %s, endpoints: {include: [%q]}}}", implementation, onError, host)
}

func redactor(host, onError string) string { return middleware("openshell/regex", host, onError) }

// warnedOf asserts that the run's only record is a warning with some words.
func (b *box) warnedOf(r *result, words string) {
	b.Helper()
	if len(r.Violations) != 1 || r.Violations[0].Decision != "warn" || !strings.Contains(r.Violations[0].Reason, words) {
		b.Fatalf("want one warning of %q, got %s", words, r)
	}
}

func TestMiddlewareRedactsBodiesToItsHosts(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", "")
		s.open("b.test", "")
		b.use(`network_middlewares: {guard: {middleware: openshell/regex, config: {mode: redact}, endpoints: {include: ["*.TEST"], exclude: [b.test]}}}`)
		b.write(b.work+"/body", "a "+apiKey+" sk-short")
		for _, flags := range []string{"--http2", "--http1.1", "--http1.1 -H Transfer-Encoding:chunked"} {
			b.warnedOf(b.keepsSecret("curl -sS -d @body "+flags+" "+s.url), "redacted")
			s.got("POST / a [REDACTED] sk-short")
		}
		b.sh("curl -sS -d plain %s; curl -sS %[1]s; curl -sS -d @body https://%s", s.url, s.at("b.test")).clean()
		s.got("POST / plain", "GET /", "POST / a "+apiKey+" sk-short")
	})
}

func TestMiddlewareRunsBeforeCredentialsAreAdded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", fullREST+", request_body_credential_rewrite: true")
		b.env = append(b.env, "REAL="+apiKey)
		b.use("credentials: {TOKEN: {from_env: REAL, endpoints: [%q]}}\n%s", s.at("a.test"), redactor("a.test", "fail_closed"))
		b.keepsSecret(`curl -sS -d "$TOKEN sk-0000000000000000" ` + s.url)
		s.got("POST / " + apiKey + " [REDACTED]")
	})
}

func TestMiddlewareCannotTurnABodyIntoOneThatTheRulesRefuse(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", "protocol: json-rpc, rules: [{allow: {method: ping}}, {allow: {method: sk-0000000000000000}}]")
		b.use("%s", redactor("a.test", "fail_closed"))
		const call = `curl -sS -H Content-Type:application/json -d '{"jsonrpc":"2.0","id":%q,"method":%q}' %s`
		b.mentions(b.sh(call, "1", "sk-0000000000000000", s.url).Stdout, "No rule allows", "[REDACTED]")
		s.got()
		b.warnedOf(b.sh(call, apiKey, "ping", s.url), "redacted")
		s.got(`POST / {"jsonrpc":"2.0","id":"[REDACTED]","method":"ping"}`)
	})
}

func TestMiddlewareThatFailsFollowsOnError(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 256<<10+1)
	for name, c := range map[string]struct{ implementation, flags, body, why string }{
		"long":     {"openshell/regex", "", long, "256 KiB"},
		"chunked":  {"openshell/regex", "--http1.1 -H Transfer-Encoding:chunked", long + long, "256 KiB"},
		"binary":   {"openshell/regex", "", "\xff", "UTF-8"},
		"external": {"content-guard", "", "a", `external service "content-guard"`},
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s := b.newSite(nil)
				s.open("a.test", "protocol: rest, enforcement: audit, access: full")
				b.write(b.work+"/body", c.body)
				send := func(onError string) *result {
					return b.run("--policy", b.policy("%s", middleware(c.implementation, "**", onError)), "-c", "curl -sS --data-binary @body "+c.flags+" "+s.url)
				}
				r := send("fail_closed")
				b.mentions(r.Stdout, `"error":"middleware_failed"`)
				b.mentions(r.blocked("http", "POST", "").Reason, c.why)
				s.got()
				b.warnedOf(send("fail_open"), c.why)
				s.got("POST / " + c.body)
			})
		})
	}
}

func TestMiddlewareRefusesAConnectionThatItCannotRead(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newPlainSite()
		s.open("a.test", "protocol: tcp")
		s.open("b.test", "protocol: tcp")
		b.use("%s", redactor("a.test", "fail_closed"))
		r := b.sh("curl -s %s/a; curl -sS http://%s/b", s.url, s.at("b.test"))
		b.mentions(r.blocked("network", "connect", s.at("a.test")).Reason, `middleware "guard"`)
		s.got("GET /b")
	})
}

func TestMiddlewareRedactsWebSocketText(t *testing.T) {
	t.Parallel()
	client := requester(t)
	eachUser(t, func(b *box) {
		seen := new(arrivals)
		m := b.protocolServer(echoMessages(seen), client, fullREST)
		send := func(onError string, steps ...string) *result {
			policy := b.policy("%s", redactor(protocolHost, onError))
			return b.run(append([]string{"--policy", policy, "--", client, "websocket", "wss://" + m.at(protocolHost) + "/"}, steps...)...)
		}
		b.warnedOf(send("fail_closed", "text:a", "text+:"+apiKey[:9], "more:"+apiKey[9:], "binary:"+apiKey), "redacted")
		seen.are(b, "a", "[REDACTED]", apiKey)

		part := strings.Repeat("x", 100_000)
		long := []string{"text+:" + part, "more+:" + part, "more:" + part}
		b.mentions(send("fail_closed", long...).blocked("http", "WEBSOCKET_TEXT", "").Reason, "256 KiB")
		seen.are(b)
		b.warnedOf(send("fail_open", long...), "256 KiB")
		seen.are(b, part+part+part)
	})
}

func TestMiddlewaresAreReloaded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		l := s.reloading(fullREST, "")
		l.asks("PUT /a", "200")
		l.becomes(s.entry("a.test", fullREST), middleware("content-guard", "a.test", "fail_closed"))
		b.mentions(string(l.next("policy_reload").Policy), "content-guard")
		l.asks("PUT /b", "403")
		l.becomes(s.entry("a.test", fullREST), "")
		l.next("policy_reload")
		l.asks("PUT /c", "200")
		s.got("PUT /a", "PUT /c")
	})
}
