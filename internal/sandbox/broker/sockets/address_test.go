package sockets

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func sockaddr(family uint16, rest string) []byte {
	return append(binary.NativeEndian.AppendUint16(nil, family), rest...)
}

func zeros(n int) string { return strings.Repeat("\x00", n) }

var addressCases = []struct {
	raw      []byte
	ip, name string
	invalid  bool
}{
	{raw: sockaddr(unix.AF_INET, "\x01\xbb\x7f\x00\x00\x02"+zeros(8)), ip: "127.0.0.2:443"},
	{raw: sockaddr(unix.AF_INET6, "\x00\x50flow"+zeros(15)+"\x01"), ip: "[::1]:80"},
	{raw: sockaddr(unix.AF_INET6, "\x00\x50"+zeros(14)+"\xff\xff\x7f\x00\x00\x01zone"), ip: "127.0.0.1:80"},
	{raw: sockaddr(unix.AF_UNIX, "/a\x00junk"), name: "/a"},
	{raw: sockaddr(unix.AF_UNIX, "\x00a\x00b\x00"), name: "\x00a\x00b\x00"},
	{raw: sockaddr(unix.AF_UNIX, strings.Repeat("x", 108)), name: strings.Repeat("x", 108)},
	{raw: sockaddr(unix.AF_UNIX, "")},
	{raw: sockaddr(unix.AF_UNSPEC, zeros(14))},
	{raw: []byte{2}, invalid: true},
	{raw: sockaddr(unix.AF_INET, zeros(13)), invalid: true},
	{raw: sockaddr(unix.AF_INET6, zeros(21)), invalid: true},
	{raw: sockaddr(unix.AF_UNIX, zeros(109)), invalid: true},
}

func TestParseAddress(t *testing.T) {
	for _, tt := range addressCases {
		ip, _ := netip.ParseAddrPort(tt.ip)
		if a, err := parseAddress(tt.raw); (err != nil) != tt.invalid || a.ip != ip || a.name != tt.name {
			t.Errorf("parseAddress(%q) = %+v, %v", tt.raw, a, err)
		}
	}
}

// The broker connects to its own encoding, which must be the address it judged.
func FuzzAddressSurvivesEncoding(f *testing.F) {
	for _, tt := range addressCases {
		f.Add(tt.raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		a, err := parseAddress(raw)
		if err != nil || !a.ip.IsValid() && a.family != unix.AF_UNIX {
			return
		}
		encoded := a.bytes()
		// Like the kernel, bytes reports a NUL even after a path that fills sun_path.
		again, err := parseAddress(encoded[:min(len(encoded), unix.SizeofSockaddrUnix)])
		if err != nil || again != a || a.ip.Addr().Is4In6() || a.destination().Addr().IsUnspecified() {
			t.Errorf("%+v became %+v, %v", a, again, err)
		}
	})
}

func TestParseSocketLink(t *testing.T) {
	for link, want := range map[string]uint64{"socket:[42]": 42, "pipe:[42]": 0, "/socket:[42]": 0, "socket:[]": 0, "socket:[-1]": 0} {
		if got, ok := parseSocketLink(link); got != want || ok != (want != 0) {
			t.Errorf("parseSocketLink(%q) = %d, %v", link, got, ok)
		}
	}
}
