package netrules

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

// Host is a checked name or IP address in its one canonical spelling, so hosts
// can be compared with ==. The zero value matches no endpoint.
type Host struct {
	text string
	addr netip.Addr
}

// ParseHost parses an ASCII name or an IP literal. Names are lower-cased and
// IPv4-mapped addresses unmapped. A trailing dot is kept, and makes a different
// host.
func ParseHost(text string) (Host, error) {
	canonical, err := glob.CanonicalHost(text)
	if err != nil {
		return Host{}, fmt.Errorf("host %.300q is not valid: %w", text, err)
	}
	addr, _ := netip.ParseAddr(canonical) // the zero Addr for a name
	return Host{text: canonical, addr: addr}, nil
}

// HostOf returns the host that is the given address, without its zone.
func HostOf(addr netip.Addr) Host {
	if !addr.IsValid() {
		return Host{}
	}
	addr = plain(addr)
	return Host{text: addr.String(), addr: addr}
}

// String returns the name or address, the latter without brackets.
func (h Host) String() string { return h.text }

// Addr returns the address, if h is an IP literal.
func (h Host) Addr() (netip.Addr, bool) { return h.addr, h.addr.IsValid() }

// Is reports whether a TLS server name or a Host header's name means h. Clients
// differ on sending a trailing dot.
func (h Host) Is(name string) bool {
	named, err := ParseHost(strings.TrimSuffix(name, "."))
	return err == nil && (named.text == strings.TrimSuffix(h.text, ".") || named.localhost() && h.localhost())
}

// undotted returns the host without its trailing dot, if it has one.
func (h Host) undotted() Host { return Host{strings.TrimSuffix(h.text, "."), h.addr} }

func (h Host) local() bool { return glob.IsLocalHost(h.text) }

func (h Host) localhost() bool { return glob.IsLocalhostAlias(h.text) }

func (h Host) withPort(port uint16) string {
	return net.JoinHostPort(h.text, strconv.Itoa(int(port)))
}

// plain removes what would keep an address from matching a prefix.
func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }
