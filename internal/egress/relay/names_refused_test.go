package relay

import (
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func TestWhichLookupsAreRefusals(t *testing.T) {
	for _, c := range []struct {
		name   string
		kind   dnsmessage.Type
		target string // empty if it is no refusal
	}{
		{"A.test.", dnsmessage.TypeTXT, "a.test"},
		{"a.test.corp.test.", dnsmessage.TypeMX, "a.test"},
		{".", dnsmessage.TypeNS, "."},
		{"_http._tcp.a.test.", dnsmessage.TypeSRV, "_http._tcp.a.test"},
		{"1.2.0.192.in-addr.arpa.", dnsmessage.TypePTR, "1.2.0.192.in-addr.arpa"},
		{"a.test.", dnsmessage.TypeAAAA, ""},
		{"a.test.", dnsmessage.TypeHTTPS, ""},
		{"_http._tcp.db.corp.test.", dnsmessage.TypeSRV, ""},
		{"1.0.18.198.in-addr.arpa.", dnsmessage.TypePTR, ""},
		{"1" + strings.Repeat(".0", 31) + ".ip6.arpa.", dnsmessage.TypePTR, ""},
	} {
		v, refused := testNames(t).Refusal(query(t, c.name, c.kind))
		if refused != (c.target != "") || v.Record().Target != c.target {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}
