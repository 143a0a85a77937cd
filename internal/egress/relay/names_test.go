package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func testNames(t testing.TB) *Names {
	n := NewNames(rulesFor(t, "host: db.corp.test"))
	n.host = func() resolverConfig {
		return resolverConfig{servers: addresses("10.0.0.53"), search: []string{"corp.test"}}
	}
	return n
}

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	t.Helper()
	packed, err := (&dnsmessage.Message{Header: dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	must(t, err)
	return packed
}

// answered returns a reply's address, if it has one, and its code.
func answered(t testing.TB, reply []byte) (netip.Addr, dnsmessage.RCode) {
	t.Helper()
	var m dnsmessage.Message
	must(t, m.Unpack(reply))
	for _, answer := range m.Answers {
		switch body := answer.Body.(type) {
		case *dnsmessage.AResource:
			return netip.AddrFrom4(body.A), m.RCode
		case *dnsmessage.AAAAResource:
			return netip.AddrFrom16(body.AAAA), m.RCode
		}
	}
	return netip.Addr{}, m.RCode
}

func TestAnswerStandsForTheNameThatWasMeant(t *testing.T) {
	n := testNames(t)
	for asked, meant := range map[string]string{
		"a.test.": "a.test", "A.Test.": "a.test", "b.test.": "b.test", "_srv.a.test.": "_srv.a.test",
		"a.test.corp.test.": "a.test", "db.corp.test.": "db.corp.test", "db.corp.test.corp.test.": "db.corp.test", "web.corp.test.": "web.corp.test",
	} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			addr, _ := answered(t, n.Answer(query(t, asked, kind)))
			if got := fmt.Sprint(n.Hosts(addr)); got != "["+meant+"]" || addr.Is4() != (kind == dnsmessage.TypeA) {
				t.Errorf("%s %v: %v stands for %s", asked, kind, addr, got)
			}
		}
	}
}

func TestAnswerWithoutASyntheticAddress(t *testing.T) {
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"localhost.", dnsmessage.TypeA, "127.0.0.1 RCodeSuccess"},
		{"app.localhost.", dnsmessage.TypeAAAA, "::1 RCodeSuccess"},
		{"a.test.", dnsmessage.TypeTXT, "invalid IP RCodeSuccess"},
		{"1.0.18.198.in-addr.arpa.", dnsmessage.TypePTR, "invalid IP RCodeNameError"},
		{"a\nb.test.", dnsmessage.TypeA, "invalid IP RCodeNameError"},
		{".", dnsmessage.TypeA, "invalid IP RCodeNameError"},
	} {
		if got := fmt.Sprint(answered(t, testNames(t).Answer(query(t, c.name, c.kind)))); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOldestNamesAreForgotten(t *testing.T) {
	n := testNames(t)
	// Past the end of the address space, where addresses are used again.
	const count = addressSpace + 10
	var last uint32
	for i := range count {
		last = n.assign(hostNamed(t, fmt.Sprint("h", i, ".test")))
	}
	newest, _ := synthetic(last)
	forgotten, _ := synthetic(last + 1)
	got := fmt.Sprint(n.Hosts(newest), n.Hosts(forgotten), len(n.hosts), len(n.indexes))
	if want := fmt.Sprintf("[h%d.test] [%s] %d %[3]d", count-1, forgotten, maxNames); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIsResolver(t *testing.T) {
	for to, want := range map[string]bool{"10.0.0.53:53": true, "127.0.0.53:53": true, "10.0.0.53:54": false, "10.0.0.54:53": false} {
		if testNames(t).IsResolver(netip.MustParseAddrPort(to)) != want {
			t.Errorf("%s: want %v", to, want)
		}
	}
}

func TestServeAnswersUntilAMessageIsNoQuery(t *testing.T) {
	client, server := connected(t)
	go ServeLookups(server, testNames(t).Answer)
	for _, message := range [][]byte{query(t, "a.test.", dnsmessage.TypeA), query(t, "b.test.", dnsmessage.TypeA), []byte("junk")} {
		_, err := client.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
		must(t, err)
	}
	for _, want := range addresses("198.18.0.1 198.18.0.2") {
		var length uint16
		must(t, binary.Read(client, binary.BigEndian, &length))
		reply := make([]byte, length)
		_, err := io.ReadFull(client, reply)
		must(t, err)
		if got, _ := answered(t, reply); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if n, err := client.Read(make([]byte, 2)); n != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("junk was answered: %d bytes, %v", n, err)
	}
}

func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"a.test.", "localhost.", "a.test.corp.test.", "10.0.0.1.", "."} {
		f.Add(query(f, name, dnsmessage.TypeA))
		f.Add(query(f, name, dnsmessage.TypeAAAA))
	}
	f.Add([]byte("\x00\x07\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01")) // a name that points at itself
	n := testNames(f)
	f.Fuzz(func(t *testing.T, message []byte) {
		reply := n.Answer(message)
		if reply == nil {
			return
		}
		if len(reply) > 512 || [2]byte(reply) != [2]byte(message) || n.Answer(reply) != nil {
			t.Fatalf("not a reply to the query that fits a datagram: %x", reply)
		}
		addr, _ := answered(t, reply)
		if addr.IsValid() && !addr.IsLoopback() && !netip.MustParsePrefix("198.18.0.0/15").Contains(addr) && !netip.MustParsePrefix("fd73:6278::/32").Contains(addr) {
			t.Fatalf("%v is a real address", addr)
		}
	})
}
