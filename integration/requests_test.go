package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	readOnlyREST = "protocol: rest, enforcement: enforce, access: read-only"
	fullREST     = "protocol: rest, enforcement: enforce, access: full"
	// curlStatus prints the status alone.
	curlStatus = `curl -sS --path-as-is -o /dev/null -w '%{http_code} '`
)

// site is an HTTPS mock that notes what reaches it. The supervisor trusts it,
// and the tool is told nothing.
type site struct {
	*mock
	box *box
	url string // under a.test

	mu   sync.Mutex
	seen []string
}

// newSite notes a request as its method and target, then its Authorization and body if any.
func (b *box) newSite(handler http.Handler) *site {
	s := &site{box: b}
	s.mock = b.mockHTTPS(s.noting(handler), "a.test", "b.test")
	s.url = "https://" + s.at("a.test")
	b.pin("a.test", "b.test")
	b.env = append(b.env, "SSL_CERT_FILE="+s.ca)
	return s
}

func (b *box) newPlainSite() *site {
	s := &site{box: b}
	s.mock = b.mockHTTP(s.noting(nil))
	s.url = "http://" + s.at("a.test")
	b.pin("a.test", "b.test")
	return s
}

func (s *site) noting(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body []byte
		if handler == nil {
			body, _ = io.ReadAll(r.Body)
		}
		s.mu.Lock()
		s.seen = append(s.seen, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("Authorization"), body)), " "))
		s.mu.Unlock()
		if handler == nil {
			fmt.Fprint(w, mockGreeting)
		} else {
			handler.ServeHTTP(w, r)
		}
	})
}

func (s *site) take() (seen []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, s.seen = s.seen, nil
	return seen
}

// got asserts all that has arrived since it was last asked.
func (s *site) got(want ...string) {
	s.box.Helper()
	if seen := s.take(); !slices.Equal(seen, want) {
		s.box.Fatalf("the server got %q, want %q", seen, want)
	}
}

// entry lets any program reach the site under a host name, with more endpoint keys.
func (s *site) entry(host, keys string) string {
	return fmt.Sprintf(`%s: {endpoints: [{host: %s, port: %s, %s}], binaries: [{path: "/**"}]}`, host, host, s.port, keys)
}

func (s *site) open(host, keys string) { s.box.use("network_policies: {%s}", s.entry(host, keys)) }

func TestRequestsOnOneConnectionAreEachJudged(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{"plain": "--http1.1", "1.1": "--http1.1", "2": "--http2"} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s, version := b.newPlainSite(), "1.1"
				if name != "plain" {
					s, version = b.newSite(nil), name
				}
				s.open("a.test", readOnlyREST)
				r := b.sh(`o="%s -sS -o /dev/null -w %%{http_code}/%%{num_connects}/%%{http_version}," u=%s
					curl $o $u/one --next $o -d x $u/two --next $o $u/three`, flag, s.url)
				r.prints(fmt.Sprintf("200/1/%s,403/0/%[1]s,200/0/%[1]s,", version)).blocked("http", "POST", s.at("a.test")+"/two")
				s.got("GET /one", "GET /three")
				if n := s.accepted.Load(); n != 1 && name == "plain" {
					b.Errorf("the server got %d connections, want one", n)
				}
			})
		})
	}
}

func TestRequestsRESTRules(t *testing.T) {
	t.Parallel()
	const rules = `rules: [{allow: {method: GET, path: "/pub/**"}}]`
	for _, c := range []struct{ name, keys, denied, path, allowed, arrives string }{
		{"read-write", "access: read-write", "-X DELETE $u/a", "/a", "-X PUT $u/a", "PUT /a"},
		{"path", rules, "$u/private", "/private", "-I $u/pub/a", "HEAD /pub/a"},
		{"canonical", rules, "$u/pub/%2e%2e/private", "/private", "$u/x/../pub/%61", "GET /pub/%61"},
		{"slash", rules, "$u/pub/a%2Fb", "/pub/a%2Fb", "$u/pub/a%20b", "GET /pub/a%20b"},
		{"slash-allowed", rules + ", allow_encoded_slash: true", "$u/pub%2Fa", "/pub%2Fa", "$u/pub/a%2fb", "GET /pub/a%2fb"},
		{"deny", `access: full, deny_rules: [{method: "*", path: "/admin/**"}]`, "$u/admin/a", "/admin/a", "-X DELETE $u/a", "DELETE /a"},
		{"query", `rules: [{allow: {method: GET, path: /a, query: {v: "1*"}}}]`, `"$u/a?v=1&v=2"`, "/a", `"$u/a?v=12&w=3"`, "GET /a?v=12&w=3"},
		{"scope", `access: full, path: "/v1/**"`, "$u/v2/a", "/v2/a", "$u/v1/a", "GET /v1/a"},
		{"override", rules, "-H X-HTTP-Method-Override:DELETE $u/pub/a", "/pub/a", "$u/pub/a", "GET /pub/a"},
		{"path-override", rules, "-H X-Original-URL:/private $u/pub/a", "/pub/a", "-H X-Original-URL:/pub/a $u/pub/a", "GET /pub/a"},
		{"host", "access: full", "-H Host:b.test $u/a", "/a", "-H Host:A.test $u/a", "GET /a"},
		{"host-1.1", "access: full", "--http1.1 -H Host:a.test:1 $u/a", "/a", "--http1.1 $u/a", "GET /a"},
		{"absolute", "access: full", "--http1.1 --request-target https://b.test/a $u", "/a", "--http1.1 --request-target $u/a $u", "GET /a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s := b.newSite(nil)
				s.open("a.test", "protocol: rest, enforcement: enforce, "+c.keys)
				r := b.sh("u=%s; %s %s; %[2]s %[4]s", s.url, curlStatus, c.denied, c.allowed).prints("403 200 ")
				r.blocked("http", "", s.at("a.test")+c.path)
				s.got(c.arrives)
			})
		})
	}
}

func TestRequestsDenialTellsWhatToDo(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		curl, s := b.need("curl"), b.newSite(nil)
		s.open("a.test", readOnlyREST)
		script := fmt.Sprintf("curl -sS -D headers -X DELETE '%s/items/1?key=the-tools-own'", s.url)
		r := b.sh("%s", script)
		v := r.blocked("http", "DELETE", s.at("a.test")+"/items/1")
		s.got()
		var body struct {
			Error, Policy, Rule, Detail, Layer, Protocol, Method, Path, Host, Binary string
			Port                                                                     json.Number
			Missing                                                                  struct{ Type, Method string } `json:"rule_missing"`
			Steps                                                                    []string                      `json:"next_steps"`
		}
		b.must(json.Unmarshal([]byte(r.Stdout), &body))
		want := fmt.Sprintf("{policy_denied a.test DELETE /items/1 %s l7 rest DELETE /items/1 a.test %s %s {rest_allow DELETE} []}", v.Reason, curl, s.port)
		if got := fmt.Sprint(body); got != want || body.Steps == nil {
			b.Errorf("the body is %s, want %s", got, want)
		}
		b.mentions(b.read(b.work+"/headers"), " 403", "x-openshell-policy: a.test", "application/json")
		b.mentions(v.Reason, "the policy allows", "GET")
		if v.Binary != curl || v.PID == 0 || !strings.Contains(fmt.Sprint(v.Policies), ".yaml:2") || strings.Contains(fmt.Sprint(v), "the-tools-own") {
			b.Errorf("want curl, the rule and no query, got %+v", v)
		}
		b.egressFix(v)
		b.sh("%s", script).clean().prints(mockGreeting)
		s.got("DELETE /items/1?key=the-tools-own")
	})
}

func TestRequestsUnderAuditPassWithAWarning(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", "protocol: rest, enforcement: audit, access: read-only")
		b.sh("%s -H Host:b.test %s", curlStatus, s.url).prints("403 ").blocked("http", "GET", "")
		b.use("on_violation: kill")
		r := b.sh("%s -d x %s/a; %[1]s %[2]s/b", curlStatus, s.url).ends(0, "exited").prints("200 200 ")
		s.got("POST /a x", "GET /b")
		if len(r.Violations) != 1 || r.Violations[0].Decision != "warn" || r.Violations[0].Operation != "POST" {
			b.Errorf("want one warning, got %s", r)
		}
	})
}

func TestRequestsWithDoubtfulFramingAreRefused(t *testing.T) {
	t.Parallel()
	const (
		post   = "POST /a HTTP/1.1\r\nHost: a.test\r\n"
		chunks = "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"
		last   = "GET /last HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"
	)
	eachUser(t, func(b *box) {
		python, s := b.need("python3"), b.newPlainSite()
		s.open("a.test", fullREST)
		send := func(text string) *result {
			return b.run("--", python, "-ISBc", `import re, socket, sys
s = socket.create_connection(("a.test", sys.argv[1]))
s.sendall(sys.argv[2].encode())
print(*re.findall(r"HTTP/1.. (\d+)", s.makefile().read()), end="")`, s.port, text+last)
		}
		send(post + "Content-Length: 1\r\n\r\nx").clean().prints("200 200")
		s.got("POST /a x", "GET /last")
		send(post + chunks).clean().prints("200")
		s.got("POST /a x")
		send(post+"Content-Length: 1\r\n\r\nx"+post+"Content-Length: 4\r\n"+chunks).prints("200 403").blocked("http", "POST", "")
		s.got("POST /a x")
		for _, c := range []struct{ text, status, kind string }{
			{post + "Content-Length: 4\r\n" + chunks, "403", "http"},
			{strings.Replace(post, "1.1", "1.0", 1) + chunks, "403", "http"},
			{"CONNECT " + s.at("a.test") + " HTTP/1.1\r\nHost: a.test\r\n\r\n", "403", "http"},
			{post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxy", "400", "network"},
			{post + "Transfer-Encoding: gzip\r\n\r\n", "501", "network"},
			{post + "Host: b.test\r\n\r\n", "400", "network"},
			{post + "Long: " + strings.Repeat("x", 80<<10) + "\r\n\r\n", "431", "network"},
			{"SSH-2.0-client\r\n", "400", "network"},
		} {
			send(c.text).prints(c.status).blocked(c.kind, "", "")
			s.got()
		}
	})
}

// Each side waits for the other's last part, so any buffering would hang.
func TestRequestsStreamBothWays(t *testing.T) {
	t.Parallel()
	const duplex = `let n = 0
const answer = (data, to) => { process.stdout.write(data); ++n < 3 ? to.write("x") : n == 3 && to.end() }
`
	for name, code := range map[string]string{
		"1.1": `const q = https.request(process.argv[1], {method: "POST"}, r => r.on("data", d => answer(d, q))); q.write("x")`,
		"2": `const c = http2.connect(process.argv[1]), q = c.request({":method": "POST", ":path": new URL(process.argv[1]).pathname})
q.on("data", d => answer(d, q)).on("end", () => c.close()).write("x")`,
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				node := b.need("node")
				s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/sized" {
						w.Header().Set("Content-Length", "3")
					} else {
						w.Header().Set("Content-Type", "text/event-stream")
					}
					for range 3 {
						_, _ = io.CopyN(w, r.Body, 1)
						_ = http.NewResponseController(w).Flush()
					}
					_, _ = io.Copy(io.Discard, r.Body)
				}))
				s.open("a.test", fullREST)
				for _, path := range []string{"/events", "/sized"} {
					b.run("--timeout", "1m", "--", node, "-e", duplex+code, s.url+path).clean().prints("xxx")
					s.got("POST " + path)
				}
			})
		})
	}
}

func TestRequestsCarryLargeBodiesAndShowABrokenOne(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = io.Copy(w, bytes.NewReader(body))
			if r.URL.Path == "/broken" {
				panic(http.ErrAbortHandler)
			}
		}))
		s.open("a.test", fullREST)
		b.sh(`head -c 8M /dev/urandom >data; for v in --http1.1 --http2; do
			curl -sS $v -T data %s/whole | cmp - data && ! curl -s $v -o /dev/null -T data %[1]s/broken || exit; done`, s.url).clean()
		s.got("PUT /whole", "PUT /broken", "PUT /whole", "PUT /broken")
	})
}

func TestRequestsReachAServerThatClosesEachConnection(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := &site{box: b, mock: b.mockTCP(func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 4096))
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n"+mockGreeting)
		})}
		s.open("localhost", readOnlyREST)
		b.sh("curl -sS %s %[1]s", s.at("localhost")).clean().prints(mockGreeting + mockGreeting)
	})
}

func TestRequestsDecryptOnlyWhereRulesNeedIt(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{"host-only": "", "skip": fullREST + ", tls: skip"} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				b.need("curl")
				s := b.newSite(nil)
				s.open("a.test", readOnlyREST)
				s.open("b.test", keys)
				// Only the mock holds a key that its CA has signed.
				only := "curl -sS --capath /nonexistent --cacert " + s.ca
				b.sh("%s -d x https://%s/a && curl -sS https://%[2]s/b", only, s.at("b.test")).clean().prints(mockGreeting + mockGreeting)
				s.got("POST /a x", "GET /b")
				b.sh("%s %s", only, s.url).refused(s.at("a.test"), "did not accept sandboxd's certificate")
				s.got()
			})
		})
	}
}

func TestRequestsNeverReachAnUntrustedServer(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		b.pin("c.test")
		s.open("a.test", readOnlyREST)
		s.open("c.test", readOnlyREST)
		b.sh("%s %s", curlStatus, s.url).clean().prints("200 ")
		s.got("GET /")
		b.sh("%s -k https://%s", curlStatus, s.at("c.test")).prints("502 ").blocked("network", "connect", s.at("c.test"))
		b.env = nil
		v := b.sh("%s -k %s", curlStatus, s.url).prints("502 ").blocked("network", "connect", s.at("a.test"))
		b.mentions(v.Reason, "not trusted", "SSL_CERT_FILE")
		s.got()
	})
}

func TestRequestsGiveTheToolNoPrivateKey(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", readOnlyREST)
		// Some people keep a client's key in the same file as their roots.
		b.env = []string{"SSL_CERT_FILE=" + b.write(b.outside+"/both.pem", b.read(s.ca)+"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")}
		b.sh(`! grep -rl PRIVATE "$HOME" "$TMPDIR" && curl -sS %s`, s.url).clean().prints(mockGreeting)
	})
}
