package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
)

// The page itself is tested in a browser, by web/tests.

type console struct {
	*box
	URL      string `json:"url"`
	ReadOnly string `json:"read_only_url"`
	policies string
}

func eachConsole(t *testing.T, test func(c *console)) {
	t.Parallel()
	eachUser(t, func(b *box) {
		c := &console{box: b, policies: b.mkdir(b.dir + "/policies")}
		cmd := b.sandboxd("console", "--json", "--policies", c.policies)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.must(cmd.Start())
		b.Cleanup(func() {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			if err := cmd.Wait(); err != nil {
				b.Errorf("the console ended with %v", err)
			}
		})
		line, err := bufio.NewReader(out).ReadBytes('\n')
		b.must(err)
		b.must(json.Unmarshal(line, c))
		test(c)
	})
}

// expectAt sends "METHOD PATH" beneath a link. headers are pairs of a name and a value.
func (c *console) expectAt(link, route, body string, status int, headers ...string) string {
	c.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, link+path, strings.NewReader(body))
	c.must(err)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	if response.StatusCode != status || !strings.Contains(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		c.Fatalf("%s: want %d, got %d %.500s, with %v", route, status, response.StatusCode, text, response.Header)
	}
	return string(text)
}

func (c *console) expect(route, body string, status int, texts ...string) string {
	c.Helper()
	answer := c.expectAt(c.URL, route, body, status)
	c.mentions(answer, texts...)
	return answer
}

func (c *console) address() string {
	u, err := url.Parse(c.URL)
	c.must(err)
	return u.Host
}

func TestConsoleLetsInOnlyItsOwnPage(t *testing.T) {
	eachConsole(t, func(c *console) {
		own := "http://" + c.address()
		c.expectAt(c.URL, "GET api/runs", "", http.StatusOK, "Origin", own)
		c.expectAt(c.URL, "GET ", "", http.StatusOK, "Host", "localhost:9000", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
		for _, path := range []string{"/", "/api/runs", "/assets/console.js", "/wrong/api/runs"} {
			c.expectAt(own, "GET "+path, "", http.StatusUnauthorized)
		}
		c.expectAt(c.URL, "GET api/runs", "", http.StatusForbidden, "Host", "rebound.example.com")
		c.expectAt(c.URL, "GET api/runs", "", http.StatusForbidden, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script")
		for _, origin := range []string{"https://example.com", "http://127.0.0.1:1", "null"} {
			c.expectAt(c.URL, "PUT api/guardrails/a.cedar", `{"text": ""}`, http.StatusForbidden, "Origin", origin)
		}
		c.absent(c.work + "/.sandboxd")
		c.says(c.capture(c.sandboxd("console", "--listen", "0.0.0.0:0")), 125, "loopback")
	})
}

func TestConsoleIsOutOfEveryToolsReach(t *testing.T) {
	eachConsole(t, func(c *console) {
		curl := c.need("curl")
		m := c.mockHTTP(nil)
		_, port, _ := strings.Cut(c.address(), ":")
		c.use("on_violation: ask")
		if v := c.sh("curl -sS %s", c.URL).prints("").blocked("network", "connect", ""); v.Fix != "" {
			c.Errorf("a fix is offered: %s", v.Fix)
		}
		c.use("network_policies: {all: {binaries: [{path: %q}], endpoints: [{host: localhost, ports: [%s, %s]}, {host: a.test, port: %[2]s}]}}", curl, port, m.port)
		c.flags = append(c.flags, "--add-host", "a.test:127.0.0.1")
		c.sh("curl -sS http://%s", m.at("localhost")).clean().prints(mockGreeting)
		for _, host := range []string{"127.0.0.1", "localhost", "a.test", "0.0.0.0", "[::ffff:127.0.0.1]"} {
			r := c.sh("curl -sS %sapi/about", strings.Replace(c.URL, "127.0.0.1", host, 1)).prints("")
			c.mentions(r.blocked("network", "connect", "").Reason, "console")
		}
	})
}

func TestConsoleRecordsEachChangeAndTakesNoneByTheReadOnlyLink(t *testing.T) {
	eachConsole(t, func(c *console) {
		c.sh("echo >made").clean()
		var page struct{ Runs []struct{ Key string } }
		c.must(json.Unmarshal([]byte(c.expectAt(c.ReadOnly, "GET api/runs", "", http.StatusOK)), &page))
		changes := [][2]string{
			{"POST api/runs/" + page.Runs[0].Key + "/undo", ""},
			{"PUT api/policy", `{"path": "new.yaml", "text": "version: 1\non_violation: ask\n"}`},
			{"PUT api/guardrails/a.cedar", `{"text": "forbid (principal, action == Action::\"http\", resource);"}`},
		}
		for _, change := range append(changes, [][2]string{{"POST api/approvals/a", ""}, {"DELETE api/sessions/a", ""}, {"POST api/sessions/a/grants", ""}, {"DELETE api/guardrails/a.cedar", ""}}...) {
			c.mentions(c.expectAt(c.ReadOnly, change[0], change[1], http.StatusForbidden), "read-only")
		}
		c.read(c.work + "/made")
		c.expect("GET api/changes", "", http.StatusOK, `"changes":[]`)

		for _, change := range changes {
			c.expect(change[0], change[1], http.StatusOK)
		}
		c.absent(c.work + "/made")
		// It is this test that made them, whoever runs the console.
		c.expect("GET api/changes", "", http.StatusOK, fmt.Sprintf(`"uid":%d`, os.Getuid()), `"action":"undo"`, "save guardrail", "save policy", "ask a person")
	})
}

func TestConsoleOpensAndWritesOnlyPoliciesAndRules(t *testing.T) {
	eachConsole(t, func(c *console) {
		key := c.write(c.home+"/.ssh/id_ed25519", "a private key")
		c.must(os.Symlink(key, c.policies+"/link.yaml"))
		c.must(os.Symlink(key, c.policies+"/link.cedar"))
		for _, file := range []string{key, "link.yaml", "../home/.ssh/id_ed25519", c.outside + "/new.yaml"} {
			c.expect("GET api/policy?file="+file, "", http.StatusNotFound)
			c.expect("PUT api/policy", fmt.Sprintf(`{"path": %q, "text": "version: 1"}`, file), http.StatusNotFound)
		}
		for _, rules := range []string{key, "link.cedar"} {
			draft := fmt.Sprintf(`{"text": "version: 1\ntool_policy: {rules: %s}"}`, rules)
			if answer := c.expect("POST api/policy/check", draft, http.StatusOK, `"valid":false`); strings.Contains(answer, "private") {
				c.Errorf("the key is quoted: %s", answer)
			}
		}
		c.expect("PUT api/policy", `{"path": "a.yaml", "text": "version: 1\nlimts: {}"}`, http.StatusUnprocessableEntity, `"line":2`)
		c.expect("PUT api/guardrails/a.cedar", `{"text": "permit (principal, action, resource);"}`, http.StatusUnprocessableEntity, "cannot permit")
		c.expect("PUT api/guardrails/..%2Fa.cedar", `{"text": ""}`, http.StatusBadRequest)
		c.must(os.Symlink(c.outside, c.work+"/.sandboxd"))
		c.expect("PUT api/guardrails/a.cedar", `{"text": ""}`, http.StatusInternalServerError)
		c.absent(c.outside + "/guardrails")

		// A file from Windows stays one, and nobody's change is overwritten.
		file := c.write(c.policies+"/a.yaml", "# Ours.\r\nversion: 1\r\n")
		draft := strings.Replace(c.expect("GET api/policy?file=a.yaml", "", http.StatusOK), `version: 1\n`, `version: 1\nwatch: all\n`, 1)
		c.expect("PUT api/policy", draft, http.StatusOK)
		c.expect("PUT api/policy", draft, http.StatusConflict)
		if got := c.read(file); got != "# Ours.\r\nversion: 1\r\nwatch: all\r\n" {
			c.Errorf("saved %q", got)
		}
	})
}

func TestATestFileCanBeRelativeToItsServerAndSayWhoActs(t *testing.T) {
	eachConsole(t, func(c *console) {
		const rules = `@id("dev-reads") @reason("Developers read tickets.") permit (principal, action, resource in Server::"forge") when { context.user == "dev" };`
		text := fmt.Sprintf(`{"tools": %q, "servers": [{"name": "forge", "kind": "http", "url": "https://forge.example.com"}],
 "tests": [{"server": "forge", "method": "GET", "url": "/tickets/7", "act": "user:dev"}, {"server": "forge", "method": "GET", "url": "/", "act": "user:ops", "expect": "deny"}],
 "sandbox_tests": [{"host": "example.com"}]}`, rules)
		want := []string{`"decision":"allow","policies":["dev-reads"],"reason":"Developers read tickets. (dev-reads)","target":"forge GET forge.example.com/tickets/7"`, `"failed":0`}
		c.expect("POST api/tests", text, http.StatusOK, want...)
		c.says(c.capture(c.sandboxd("policy", "test", "--json", c.write(c.dir+"/tests.json", text))), 0, want...)
		c.expect("POST api/tests", strings.Replace(text, "user:dev", "team:dev", 1), http.StatusUnprocessableEntity, "user:NAME")
		c.expect("POST api/presets/compose", `{"presets": ["host:host=db.example.com,port=5432"]}`, http.StatusOK, "db.example.com")
	})
}
