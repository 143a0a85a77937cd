package netrules

import (
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/policies"
)

const curl = "/kit/curl"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// policy has one entry, whose endpoints start on line 6.
func policy(binary string, endpoints ...string) string {
	return "version: 1\nnetwork_policies:\n  main:\n    binaries: [{path: '" + binary + "'}]\n    endpoints:\n    - {" +
		strings.Join(endpoints, "}\n    - {") + "}\n"
}

func compileIn(workdir, text string) *Rules {
	return must(Compile(must(policies.Parse("p.yaml", []byte(text))), workdir, "/home/u"))
}

func compile(text string) *Rules { return compileIn("/w", text) }

func dial(binary, host string, port uint16) Connection {
	return Connection{Binary: binary, Host: must(ParseHost(host)), Port: port}
}

func request(method, target, body string) Request {
	return Request{Method: method, Target: target, Header: map[string][]string{"Content-Type": {"application/json"}},
		Body: func(int64) ([]byte, error) { return []byte(body), nil }}
}

func addresses(list string) (addrs []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs
}

func TestLabelledDecisions(t *testing.T) {
	var cases []struct {
		Name, Policy, Binary, Host, Method, Path, Body, Expect string
		Ancestors                                              []string
		Port                                                   uint16
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/decisions.json")), &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			p, err := policies.Parse("p.yaml", []byte(c.Policy))
			if err != nil {
				t.Fatal(err)
			}
			connection := dial(c.Binary, c.Host, c.Port)
			connection.Ancestors = c.Ancestors
			d := must(Compile(p, "/w", "/h")).Decide(connection)
			if c.Method != "" {
				if v := d.DecideRequest(request(c.Method, c.Path, c.Body)); string(v.Decision) != c.Expect {
					t.Errorf("want %s, got %+v", c.Expect, v)
				}
			} else if d.Allowed != (c.Expect == "allow") {
				t.Errorf("want %s, got %+v", c.Expect, d)
			}
		})
	}
}

func TestZeroValuesRefuse(t *testing.T) {
	r := compile(policy("/**", "port: 1, allowed_ips: [10.0.0.0/8]"))
	for name, d := range map[string]Decision{
		"rules":     new(Rules).Decide(dial(curl, "a.test", 1)),
		"host":      r.Decide(Connection{Binary: curl, Port: 1}),
		"binary":    r.Decide(Connection{Ancestors: []string{curl}, Host: must(ParseHost("a.test")), Port: 1}),
		"addresses": r.Decide(dial(curl, "a.test", 1)).CheckAddresses(nil, true),
		"address":   r.Decide(dial(curl, "a.test", 1)).CheckAddresses([]netip.Addr{{}}, true),
		"decision":  Decision{}.CheckAddresses(addresses("10.0.0.1"), true).CheckServerName(""),
	} {
		if d.Allowed || d.Local() || d.SkipTLS() {
			t.Errorf("a zero %s allows", name)
		}
	}
	if !new(Rules).Empty() || r.Empty() {
		t.Error("Empty is wrong")
	}
}

func TestOneEntryMustListBothBinaryAndEndpoint(t *testing.T) {
	r := compile(policy(curl, "host: a.test, port: 1") + "  other: {binaries: [{path: /kit/git}], endpoints: [{host: b.test, port: 1}]}")
	if !r.Decide(dial("/kit/git", "b.test", 1)).Allowed || r.Decide(dial(curl, "b.test", 1)).Allowed {
		t.Error("entries are mixed up")
	}
}

func TestReasonSaysWhatDidNotMatch(t *testing.T) {
	r := compile(policy(curl, "host: a.test, ports: [443, 80]"))
	for _, c := range []struct {
		connection Connection
		reason     string
		policies   []string
	}{
		{dial(curl, "A.test", 80), "", []string{"p.yaml:6"}},
		{dial(curl, "b.test", 80), `"/kit/curl" may not connect to b.test:80: the host is not listed in network_policies`, nil},
		{dial(curl, "a.test", 22), `a.test:22: the host is listed, but the port is not; it is listed with 80, 443`, []string{"p.yaml:6"}},
		{dial("/kit/git", "a.test", 80), `but the binary is not; they are allowed for "/kit/curl"`, []string{"p.yaml:6"}},
	} {
		d := r.Decide(c.connection)
		if d.Allowed != (c.reason == "") || !strings.Contains(d.Reason, c.reason) || !slices.Equal(d.Policies, c.policies) {
			t.Errorf("got %+v, want %s", d, c.reason)
		}
	}
}

// These tests only ask for decisions. Nothing is resolved or dialled.
func TestAddressRules(t *testing.T) {
	const (
		public  = "8.8.8.8 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1 "
		private = "10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 192.0.0.1 198.18.0.1 192.0.2.1 255.255.255.255 fd00::1 2001:db8::1 ::ffff:10.1.2.3 64:ff9b::a01:203 "
		loop    = "127.0.0.1 ::1 ::ffff:127.0.0.1 "
		blocked = "0.0.0.0 :: 169.254.169.254 fe80::1%eth0 ::ffff:169.254.169.254 224.0.0.1 ff02::1 fd00:ec2::254 100.100.100.200 " +
			"64:ff9b::7f00:1 64:ff9b::a9fe:a9fe 2002:7f00:1:: ::127.0.0.1 ::ffff:0:7f00:1 2001::80ff:fffe "
	)
	for _, c := range []struct {
		endpoint string
		pinned   bool
		yes, no  string
	}{
		{"host: a.b.test", false, public + private, loop + blocked},
		{"host: a.b.test", true, public + private + loop, blocked},
		{"host: '*.b.test'", false, public, private + loop + blocked},
		{"host: '*.b.test'", true, public + private + loop, blocked},
		{"host: '*.b.test', allowed_ips: [10.1.0.0/16]", false, "10.1.2.3 ::ffff:10.1.2.3", public + "10.2.0.1"},
		{"host: a.b.test, allowed_ips: [10.1.2.3]", true, "10.1.2.3", public + loop},
		{"allowed_ips: ['fd00::/8']", false, "fd00::1", public + blocked},
		{"host: a.b.test, allowed_ips: [127.0.0.0/8]", true, "127.0.0.1", "::1"},
		{"host: a.b.test, allowed_ips: [127.0.0.0/8]", false, "", loop},
		{"host: a.b.test, allowed_ips: [0.0.0.0/0]", true, "", public + private + loop},
		{"host: a.b.test, allowed_ips: [8.8.8.8, junk]", false, "", public},
	} {
		d := compile(policy(curl, "port: 1, "+c.endpoint)).Decide(dial(curl, "a.b.test", 1))
		if got := d.CheckAddresses(addresses(c.yes), c.pinned); c.yes != "" && !got.Allowed {
			t.Errorf("%s, pinned %v: %s", c.endpoint, c.pinned, got.Reason)
		}
		for _, addr := range addresses(c.no) {
			if got := d.CheckAddresses(append(addresses(c.yes), addr), c.pinned); got.Allowed || got.Reason == "" {
				t.Errorf("%s, pinned %v: %s passes", c.endpoint, c.pinned, addr)
			}
		}
	}
}

func TestLiteralsAndThisMachine(t *testing.T) {
	for _, c := range []struct {
		endpoint, yes, no string
		local             bool
	}{
		{"host: localhost", "localhost 127.0.0.1 ::1 ::ffff:127.0.0.1", "127.0.0.2 localhost. 0.0.0.0", true},
		{"host: 127.0.0.1", "localhost 127.0.0.1", "127.0.0.2", true},
		{"host: 127.0.0.2", "127.0.0.2", "localhost 127.0.0.1", true},
		{"host: host.openshell.internal, allowed_ips: [10.0.0.0/8]", "host.openshell.internal localhost", "10.0.0.1", true},
		{"host: '**.*.*'", "a.b.test 8.8.8.8", "127.0.0.1 host.docker.internal 10.0.0.1", false},
		{"allowed_ips: [127.0.0.0/8, 10.0.0.0/8]", "10.0.0.1", "127.0.0.1 localhost 8.8.8.8", false},
		{"host: '[2001:DB8:0::1]'", "2001:db8::1", "2001:db8::2", false},
		{"host: 169.254.169.254", "", "169.254.169.254", false},
	} {
		r := compile(policy(curl, "port: 1, "+c.endpoint))
		for host := range strings.FieldsSeq(c.yes) {
			if d := r.Decide(dial(curl, host, 1)); !d.Allowed || d.Local() != c.local || r.Decide(dial(curl, host, 2)).Allowed {
				t.Errorf("%s, %s: %+v", c.endpoint, host, d)
			}
		}
		for host := range strings.FieldsSeq(c.no) {
			if r.Decide(dial(curl, host, 1)).Allowed {
				t.Errorf("%s reaches %s", c.endpoint, host)
			}
		}
	}
}

func TestLocalNameStaysOnLoopbackUnlessPinned(t *testing.T) {
	d := compile(policy(curl, "host: localhost, port: 1")).Decide(dial(curl, "localhost", 1))
	if !d.CheckAddresses(addresses("127.0.0.1 ::1"), false).Local() || d.CheckAddresses(addresses("10.0.0.1"), false).Allowed {
		t.Error("localhost is not held to loopback")
	}
	if pinned := d.CheckAddresses(addresses("10.0.0.1"), true); !pinned.Allowed || pinned.Local() {
		t.Errorf("pinned elsewhere: %+v", pinned)
	}
}

func TestControlPlanePortsAreRefused(t *testing.T) {
	r := compile(policy(curl, "host: a.test, ports: [6443, 6444]"))
	if d := r.Decide(dial(curl, "a.test", 6443)); d.Allowed || d.Lacks.Fix() != "" || len(r.Warnings()) != 1 {
		t.Errorf("%+v, %q", d, r.Warnings())
	}
	if d := r.Decide(dial(curl, "a.test", 6444)); !d.Allowed {
		t.Error(d.Reason)
	}
}

func TestServerNameMustBeTheHost(t *testing.T) {
	r := compile(policy(curl, "host: '*.b.test', port: 1", "host: raw.test, port: 1, tls: skip"))
	d := r.Decide(dial(curl, "a.b.test", 1))
	for name, want := range map[string]bool{"a.b.test": true, "A.B.test.": true, "": true, "c.b.test": false, "a.b.test\x00x": false} {
		if got := d.CheckServerName(name); got.Allowed != want || got.SkipTLS() {
			t.Errorf("%q: %+v", name, got)
		}
	}
	if !r.Decide(dial(curl, "raw.test", 1)).CheckServerName("other.test").SkipTLS() {
		t.Error("tls: skip is examined")
	}
}

func TestNames(t *testing.T) {
	r := compile(policy(curl, "host: '*.b.test', port: 1", "port: 2, allowed_ips: [10.0.0.0/8]"))
	if !r.Names(must(ParseHost("a.b.test"))) || r.Names(must(ParseHost("c.test"))) || r.Names(Host{}) {
		t.Error("Names is wrong")
	}
}

func TestMalformedHosts(t *testing.T) {
	for _, text := range []string{"", ".", "a..b", "*.a.test", "a.test:80", "a b", "é.test", "\u212a.test", "127.1", "010.0.0.1", "fe80::1%eth0", strings.Repeat("a", 64)} {
		if h, err := ParseHost(text); err == nil {
			t.Errorf("ParseHost(%q) = %v", text, h)
		}
	}
}

func FuzzHostHasOneSpelling(f *testing.F) {
	for _, seed := range []string{"A.test.", "[::FFFF:1.2.3.4]", "0::1", "_a.b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := ParseHost(text)
		if err != nil {
			return
		}
		if addr, ok := h.Addr(); must(ParseHost(h.String())) != h || ok && HostOf(addr) != h {
			t.Fatalf("%q changes when read again", text)
		}
	})
}

func BenchmarkDecideAllowed(b *testing.B) {
	r, c := compile(policy(curl, "host: '*.b.test', port: 443", "host: a.test, port: 443")), dial(curl, "a.test", 443)
	for b.Loop() {
		r.Decide(c)
	}
}
