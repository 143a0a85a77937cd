package policies

import (
	"strings"
	"testing"
)

func TestOpenNetworkSlipsAreErrors(t *testing.T) {
	endpoint := func(keys string) string {
		return "network_policies: {a: {binaries: [{path: /a}], endpoints: [{port: 443, " + keys + "}]}}"
	}
	for text, want := range map[string]string{
		endpoint("any_host: true, tls: skip"):    "tls cannot be used",
		endpoint("any_host: true, host: a.test"): "host cannot be used",
		endpoint("any_host: false"):              "needs a host",
		endpoint(`host: "*"`):                    "any_host",
		`denied_hosts: ["https://a.test"]`:       "no scheme",
		`denied_hosts: ["a.test:443"]`:           "no scheme",
		`denied_hosts: ["10.0.*.*"]`:             "is for names",
		`denied_hosts: [10.0.0.0/33]`:            "not valid",
		"presets: [no-network, open-network]":    "no-network",
	} {
		if _, err := Parse("f", []byte("version: 1\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

func TestDeniedHostsAddUpAndLoadBack(t *testing.T) {
	file := writeFile(t, "p.yaml", "version: 1\ndenied_hosts: [.B.test., a.test, 10.1.2.3/8]")
	p := must(Load("strict", "open-network:deny=A.test,deny=c.test", file))
	var got []string
	for _, denied := range must(Parse("f", must(p.YAML()))).DeniedHosts {
		got = append(got, denied.Text)
	}
	equal(t, "denied", strings.Join(got, " "), "a.test c.test b.test 10.0.0.0/8")
}
