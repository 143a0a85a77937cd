package integration

import (
	"fmt"
	"testing"
)

// forbidMerging gives the workspace a guardrail on requests, with one more condition.
func (b *box) forbidMerging(condition string) {
	b.write(b.work+"/.sandboxd/guardrails/a.cedar", fmt.Sprintf(`@id("no-merge") forbid (principal, action == Action::"http", resource)
when { resource.path like "*/merge" && %s };`, condition))
}

func TestGuardrailsHoldForHostsThatAreNotServers(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", "")
		b.forbidMerging("true")
		b.sh("%s -X PUT %s/a%%2Fb", curlStatus, s.url).clean().prints("200 ")
		s.got("PUT /a%2Fb")
		for _, flags := range []string{"--http2 $u/1/merge", "--http1.1 $u/1/%6derge", "$u/1%2Fmerge", "'$u/1/merge;a'", "-H Connection:upgrade -H Upgrade:websocket --http1.1 $u/merge"} {
			v := b.sh("u=%s; eval %s \"%s\"", s.url, curlStatus, flags).prints("403").blocked("http", "GET", "")
			b.mentions(fmt.Sprint(v.Policies), "no-merge")
			s.got()
		}
		ask := func(path string) policyAnswer {
			return b.policyCheck("--policy", b.policy("network_policies: {%s}", s.entry("a.test", "")),
				"--binary", "/usr/bin/curl", "--host", "a.test", "--port", s.port, "--method", "PUT", "--path", path)
		}
		if refused, allowed := ask("/1/merge;a"), ask("/a"); refused.Decision != "deny" || allowed.Decision != "allow" {
			b.Errorf("policy check says %+v and %+v", refused, allowed)
		}
		pinned := b.sh("curl -sS --capath /nonexistent --cacert %s %s/merge", s.ca, s.url)
		pinned.refused(s.at("a.test"), "did not accept", "no-merge")
		s.got()
	})
}

func TestGuardrailsRefuseOnlyTheUnreadConnectionsThatTheyCouldConcern(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{"plain": "", "skip": "tls: skip", "tcp": "protocol: tcp"} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(b *box) {
				bash := b.need("bash")
				s := &site{box: b, mock: b.mockTCP(mockGreet)}
				b.pin("a.test", "b.test")
				s.open("a.test", keys)
				s.open("b.test", keys)
				b.forbidMerging(`resource.host == "a.test"`)
				listen := func(host string) *result {
					return b.run("--timeout", "1m", "--", bash, "-c", fmt.Sprintf("grep . </dev/tcp/%s/%s", host, s.port))
				}
				b.mentions(listen("b.test").clean().Stdout, mockGreeting)
				listen("a.test").refused(s.at("a.test"), "no-merge", "resource.host")
				a := b.policyCheck("--policy", b.policy("network_policies: {%s}", s.entry("a.test", keys)), "--binary", bash, "--host", "a.test", "--port", s.port)
				if (a.Decision == "deny") != (keys != "") {
					b.Errorf("policy check says %+v", a)
				}
			})
		})
	}
}
