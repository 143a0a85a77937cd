package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/descriptors"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hostNamed(t testing.TB, name string) netrules.Host {
	t.Helper()
	host, err := netrules.ParseHost(name)
	must(t, err)
	return host
}

// rulesFor lets /bin/tool reach one endpoint on port 443.
func rulesFor(t testing.TB, endpoint string) *netrules.Rules {
	t.Helper()
	policy, err := policies.Parse("test", fmt.Appendf(nil,
		"version: 1\nnetwork_policies: {a: {endpoints: [{%s, port: 443}], binaries: [{path: /bin/tool}]}}\n", endpoint))
	must(t, err)
	rules, err := netrules.Compile(policy, "/workdir", "/home")
	must(t, err)
	return rules
}

func allow(t testing.TB, endpoint, name string) netrules.Decision {
	t.Helper()
	d := rulesFor(t, endpoint).Decide(netrules.Connection{Binary: "/bin/tool", Host: hostNamed(t, name), Port: 443})
	if !d.Allowed {
		t.Fatal(d.Reason)
	}
	return d
}

func addresses(list string) (addrs []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs
}

// offline returns a Dialer whose lookups give the answers in turn, and which
// notes what it would dial instead of dialling.
func offline(answers ...string) (d Dialer, dialled *[]netip.Addr) {
	d.Budget = descriptors.Open(true)
	dialled = new([]netip.Addr)
	d.Lookup = func(context.Context, string) ([]netip.Addr, error) {
		if len(answers) == 0 {
			return nil, errors.New("one lookup too many")
		}
		next := answers[0]
		answers = answers[1:]
		return addresses(next), nil
	}
	d.connect = func(_ context.Context, addrs []netip.Addr, _ uint16) (*net.TCPConn, error) {
		*dialled = append(*dialled, addrs...)
		return nil, nil
	}
	return d, dialled
}

func TestDialChecksEveryAddress(t *testing.T) {
	const exact, wildcard, ranged = "host: x.a.test", `host: "*.a.test"`, "host: x.a.test, allowed_ips: [10.1.0.0/16]"
	for _, c := range []struct{ endpoint, answer, denial string }{
		{wildcard, "11.0.0.1 2a00::1", ""},
		{wildcard, "10.0.0.1", "private"},
		{wildcard, "11.0.0.1 fd00::1", "private"},
		{wildcard, "::ffff:192.168.0.1", "private"},
		{wildcard, "198.18.0.1", "reserved"},
		{exact, "10.0.0.1", ""},
		{exact, "", "no address"},
		{exact, "127.0.0.1", "loopback"},
		{exact, "0.0.0.0", "unspecified"},
		{exact, "10.0.0.1 169.254.169.254", "link-local"},
		{exact, "fe80::1%lo", "link-local"},
		{exact, "64:ff9b::a9fe:a9fe", "link-local"},
		{exact, "fd00:ec2::254", "metadata"},
		{exact, "100.100.100.200", "metadata"},
		{ranged, "10.1.2.3", ""},
		{ranged, "10.1.2.3 10.2.0.1", "outside the allowed_ips"},
	} {
		d, dialled := offline(c.answer)
		_, err := d.Dial(t.Context(), hostNamed(t, "x.a.test"), 443, allow(t, c.endpoint, "x.a.test"))
		if c.denial == "" && (err != nil || fmt.Sprint(*dialled) != fmt.Sprint(addresses(c.answer))) ||
			c.denial != "" && (!errors.As(err, new(Denied)) || !strings.Contains(err.Error(), c.denial) || len(*dialled) > 0) {
			t.Errorf("%+v: dialled %v, error %v", c, *dialled, err)
		}
	}
}

func TestDialUsesTheAnswerThatItChecked(t *testing.T) {
	d, dialled := offline("10.0.0.1", "127.0.0.1")
	host, allowed := hostNamed(t, "a.test"), allow(t, "host: a.test", "a.test")
	_, first := d.Dial(t.Context(), host, 443, allowed)
	_, second := d.Dial(t.Context(), host, 443, allowed)
	if first != nil || !errors.As(second, new(Denied)) || fmt.Sprint(*dialled) != "[10.0.0.1]" {
		t.Errorf("dialled %v, errors %v and %v", *dialled, first, second)
	}
}

func TestDialLooksUpNoPinLiteralOrLocalName(t *testing.T) {
	for name, want := range map[string]string{
		"pinned.test": "[127.0.0.1]", "10.0.0.1": "[10.0.0.1]", "localhost": "[127.0.0.1 ::1]", "link-local.test": "[]",
	} {
		d, dialled := offline()
		d.Pins = map[netrules.Host][]netip.Addr{
			hostNamed(t, "pinned.test"): addresses("127.0.0.1"), hostNamed(t, "link-local.test"): addresses("169.254.0.1"),
		}
		_, err := d.Dial(t.Context(), hostNamed(t, name), 443, allow(t, "host: "+name, name))
		if fmt.Sprint(*dialled) != want || errors.As(err, new(Denied)) != (want == "[]") {
			t.Errorf("%s: dialled %v, error %v", name, *dialled, err)
		}
	}
}

func TestDialFirstMovesOnFromAnAddressThatRefuses(t *testing.T) {
	// A socket that is bound and does not listen refuses, and keeps its port.
	down, port, err := loopbackSocket(0)
	must(t, err)
	defer down.Close()
	up, err := net.Listen("tcp4", fmt.Sprint("127.0.0.2:", port))
	must(t, err)
	defer up.Close()
	if _, err := (Dialer{}).dialFirst(t.Context(), addresses("127.0.0.1"), uint16(port)); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("got %v, want a refusal", err)
	}
	conn, err := Dialer{}.dialFirst(t.Context(), addresses("127.0.0.1 127.0.0.2"), uint16(port))
	must(t, err)
	conn.Close()
}

func TestDialNeedsRoomInTheBudget(t *testing.T) {
	d, dialled := offline("93.184.216.34")
	refusals := 0
	d.OverBudget = func() { refusals++ }
	host, allowed := hostNamed(t, "a.test"), allow(t, "host: a.test", "a.test")
	if _, err := d.Dial(t.Context(), host, 443, allowed); err != nil {
		t.Fatal(err)
	}
	d.Budget.Close()
	if _, err := d.Dial(t.Context(), host, 443, allowed); !errors.Is(err, unix.ENOBUFS) || refusals != 1 || len(*dialled) != 1 {
		t.Errorf("got %v, %d refusals and the dials %v", err, refusals, *dialled)
	}
}
