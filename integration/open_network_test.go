package integration

import (
	"strconv"
	"testing"
)

func TestOpenNetworkReachesAllButDeniedHosts(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		b.pin("raw.test")
		s.open("b.test", "")
		s.open("raw.test", "tls: skip")
		b.flags = append(b.flags, "--policy", "open-network:deny=b.test")
		fetch := func(name, through string) *result {
			return b.sh("curl -sS --cacert %s --connect-to ::%s: https://%s/", s.ca, through, s.at(name))
		}
		for _, spelling := range []string{"b.test", "B.Test."} {
			if v := fetch("b.test", spelling).refused(s.at("b.test"), "denied_hosts"); v.Fix != "" {
				b.Errorf("a denied host has the fix %s", v.Fix)
			}
		}
		fetch("b.test", "a.test").refused(s.at("a.test"), `server name "b.test"`)
		fetch("b.test", "raw.test").refused(s.at("raw.test"), `server name "b.test"`, "denied_hosts")
		s.got()
		fetch("a.test", "a.test").clean()
		fetch("a.test", "raw.test").clean()
		s.got("GET /", "GET /")
	})
}

func TestOpenNetworkLeavesAHostItsRules(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		b.need("curl")
		s := b.newSite(nil)
		s.open("a.test", readOnlyREST)
		b.use("presets: [open-network]")
		b.sh("curl -sS -X PUT %s/a", s.url).blocked("http", "PUT", "")
		b.sh("curl -sS %s/b; curl -sS -X PUT https://%s/c", s.url, s.at("b.test")).clean()
		s.got("GET /b", "PUT /c")
	})
}

func TestOpenNetworkDenialIsReloaded(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		s := b.newSite(nil)
		l := s.reloading("", "")
		l.asks("GET /a", "200")
		l.becomes(s.entry("a.test", ""), "denied_hosts: [a.test]")
		if r := l.next("policy_reload"); r.Error != "" || len(r.Warnings) > 0 {
			b.Errorf("want a clean reload, got %+v", r)
		}
		l.asks("GET /b", "closed")
		l.asks("GET /c", "refused")
		s.got("GET /a")
	})
}

func TestPortRangeEndsWhereItSays(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		m := b.mockTCP(mockGreet)
		port, err := strconv.Atoi(m.port)
		b.must(err)
		b.pin("a.test", "b.test")
		b.use("network_policies: {a: {binaries: [{path: %q}], endpoints: [{host: a.test, port: %d-%d}, {host: b.test, port: %[2]d-%[4]d}]}}",
			probePath, port-10, port, port-1)
		b.probe("dial", m.at("a.test")).clean().prints(mockGreeting)
		b.probe("dial", m.at("b.test")).refused(m.at("b.test"), strconv.Itoa(port-10)+"-"+strconv.Itoa(port-1))
	})
}
