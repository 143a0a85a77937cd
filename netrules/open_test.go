package netrules

import (
	"fmt"
	"strings"
	"testing"
)

const openPolicy = `version: 1
presets: [open-network]
denied_hosts: [Paste.Test., "*.tunnel.test", "cdn-*.test", 9.9.9.0/24, "2620:fe::fe"]
credentials: {T: {from_env: T, endpoints: ["token.test:443", "unlisted.test:443"]}}
network_policies:
  main:
    binaries: [{path: /kit/git}]
    endpoints:
      - {host: paste.test, port: 443}
      - {host: ruled.test, port: 443, access: read-only}
      - {host: token.test, port: 443}
      - {host: ranged.test, port: 443, allowed_ips: [10.0.0.0/8]}
      - {host: raw.test, port: 443, tls: skip}
`

func TestOpenNetworkByHost(t *testing.T) {
	rules := compile(openPolicy)
	for says, hosts := range map[string]string{
		"":                   "a.test A.test. notpaste.test paste.test.x.test tunnel.test raw.test unlisted.test 8.8.8.8 2001:4860::1",
		"denied_hosts":       "paste.test PASTE.test. www.paste.test a.tunnel.test a.b.tunnel.test cdn-1.test 9.9.9.9 ::ffff:9.9.9.9 64:ff9b::909:909 2620:fe::fe",
		"leaves this host":   "ruled.test Ruled.test. token.test ranged.test",
		"reaches only publi": "localhost localhost. 127.0.0.1 ::1 host.docker.internal metadata.google.internal metadata 0x7f.0x1 a.localhost 10.0.0.1 fd00::1 198.18.0.1",
		"always blocked":     "169.254.169.254 ::ffff:169.254.169.254 fe80::1 0.0.0.0 100.100.100.200 fd00:ec2::254 64:ff9b::7f00:1",
	} {
		for host := range strings.FieldsSeq(hosts) {
			for _, port := range []uint16{1, 80, 443, 65535} {
				d := rules.Decide(dial(curl, host, port))
				if d.Allowed != (says == "") || !strings.Contains(d.Reason, says) {
					t.Errorf("%s:%d: want %q, got %q", host, port, says, d.Reason)
				}
			}
		}
	}
}

func TestOpenNetworkByAddress(t *testing.T) {
	d := compile(openPolicy).Decide(dial(curl, "a.test", 443))
	for address := range strings.FieldsSeq("10.0.0.1 192.168.1.1 127.0.0.1 ::1 169.254.169.254 fd00:ec2::254 9.9.9.9 ::ffff:9.9.9.9") {
		if d.CheckAddresses(addresses("8.8.8.8 "+address), false).Allowed {
			t.Errorf("a name may lead to %s", address)
		}
	}
	if !d.CheckAddresses(addresses("8.8.8.8"), false).Allowed || d.CheckAddresses(addresses("9.9.9.9"), true).Allowed {
		t.Error("want a public address allowed, and a denied one refused even when pinned")
	}
	fix := d.CheckAddresses(addresses("10.0.0.1"), false).Lacks.Fix()
	if !strings.Contains(fix, "host: a.test") || strings.Contains(fix, "any_host") {
		t.Errorf("want a fix for that one host, got %q", fix)
	}
}

func TestOpenNetworkLeavesRulesAndCredentialsInForce(t *testing.T) {
	rules := compile(openPolicy)
	ruled := rules.Decide(dial("/kit/git", "ruled.test", 443))
	if !ruled.DecideRequest(request("GET", "/", "")).Passes() || ruled.DecideRequest(request("PUT", "/", "")).Passes() {
		t.Error("the host's rules do not hold")
	}
	v := rules.Decide(dial(curl, "unlisted.test", 443)).DecideRequest(request("GET", "/", ""))
	if fmt.Sprint(v.Credentials) != "[T]" || rules.Decide(dial(curl, "a.test", 443)).Inspects() {
		t.Errorf("want the credential at its own host alone, got %v", v.Credentials)
	}
}

func TestDeniedHostsBeatEveryEndpoint(t *testing.T) {
	rules := compile(openPolicy)
	d := rules.Decide(dial("/kit/git", "paste.test", 443))
	if d.Allowed || !d.Lacks.Empty() || fmt.Sprint(d.Policies) != "[p.yaml:3]" {
		t.Errorf("want a denial by line 3 without a fix, got %+v", d)
	}
	raw := rules.Decide(dial("/kit/git", "raw.test", 443))
	for name, allowed := range map[string]bool{"other.test": true, "Paste.Test.": false, "a.paste.test": false, "paste.test:443": false} {
		if raw.CheckServerName(name).Allowed != allowed {
			t.Errorf("under tls: skip, the server name %q: want allowed to be %v", name, allowed)
		}
	}
	for _, item := range []string{"localhost", "127.0.0.0/8"} {
		local := compile(policy(curl, "host: localhost, port: 80") + "denied_hosts: [" + item + "]")
		if local.Decide(dial(curl, "host.docker.internal", 80)).Allowed {
			t.Errorf("%s does not deny another name for this machine", item)
		}
	}
}

func TestAnAliasInTheHostsFileFreesNoName(t *testing.T) {
	rules := compile(openPolicy)
	for name, want := range map[string]string{"paste.test": "[paste.test]", "ruled.test": "[ruled.test]", "b.test": "[a.test b.test 8.8.8.8]"} {
		hosts := []Host{must(ParseHost("a.test")), must(ParseHost(name)), must(ParseHost("8.8.8.8"))}
		if got := fmt.Sprint(rules.Strictest(hosts, 443)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
