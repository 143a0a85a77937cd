package netrules

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// deniedHost is an item of denied_hosts. It has either names or addresses.
type deniedHost struct {
	policies.DeniedHost
	names     glob.Pattern
	addresses netip.Prefix
}

func (r *Rules) compileDenied(items []policies.DeniedHost) error {
	for _, item := range items {
		names, err := item.Names()
		if err != nil {
			return fmt.Errorf("%s: %w", item.Source, err)
		}
		addresses, _ := item.Range()
		r.denied = append(r.denied, deniedHost{item, names, addresses})
	}
	return nil
}

func (d *deniedHost) covers(h Host) bool {
	if h.localhost() { // all its spellings lead to one place
		return glob.IsLocalhostAlias(d.Text) || d.names.Match(h.text) ||
			d.addresses.Contains(netip.AddrFrom4([4]byte{127, 0, 0, 1})) || d.addresses.Contains(h.addr)
	}
	if addr, isLiteral := h.Addr(); isLiteral {
		return d.addresses.Contains(addr) || d.addresses.Contains(embeddedIPv4(addr))
	}
	return d.names.Match(h.undotted().text)
}

// denial returns the item that denies a host, or nil.
func (r *Rules) denial(h Host) *deniedHost {
	for i := range r.denied {
		if r.denied[i].covers(h) {
			return &r.denied[i]
		}
	}
	return nil
}

// Denies reports whether denied_hosts covers the host.
func (r *Rules) Denies(h Host) bool { return r.denial(h) != nil }

// denyListed offers no fix, since no grant would lift the denial.
func (d Decision) denyListed(item *deniedHost, what string) Decision {
	denied := d.deny(nil, fmt.Sprintf("%s is denied by %q in denied_hosts, whatever else allows it", what, item.Text))
	denied.Policies = []string{item.Source}
	return denied
}

// checkDeniedAddresses holds for pinned addresses too.
func (d Decision) checkDeniedAddresses(addrs []netip.Addr) Decision {
	for _, addr := range addrs {
		addr = plain(addr)
		for i := range d.rules.denied {
			item := &d.rules.denied[i]
			if item.addresses.Contains(addr) || item.addresses.Contains(embeddedIPv4(addr)) {
				return d.denyListed(item, "its address "+addr.String())
			}
		}
	}
	return d
}

// ReadsServerName reports whether a TLS hello must pass CheckServerName. Even
// tls: skip must not carry a connection to a denied name.
func (d Decision) ReadsServerName() bool {
	return !d.SkipTLS() || slices.ContainsFunc(d.rules.denied, func(item deniedHost) bool { return !item.addresses.IsValid() })
}

// checkDeniedServerName is all that is asked of a server name under tls: skip.
func (d Decision) checkDeniedServerName(name string) Decision {
	if !d.ReadsServerName() {
		return d
	}
	host, err := ParseHost(strings.TrimSuffix(name, "."))
	if err != nil {
		return d.deny(d.endpoints, fmt.Sprintf("its TLS server name %.300q is not a host's, so it cannot be held against denied_hosts", name))
	}
	if item := d.rules.denial(host); item != nil {
		return d.denyListed(item, fmt.Sprintf("its TLS server name %q", name))
	}
	return d
}

func (r *Rules) deniesAddresses() bool {
	return slices.ContainsFunc(r.denied, func(item deniedHost) bool { return item.addresses.IsValid() })
}

// DeniesMoreNamesThan reports whether d's policy has an item for names that the earlier one lacks.
func (d Decision) DeniesMoreNamesThan(earlier Decision) bool {
	return slices.ContainsFunc(d.rules.denied, func(item deniedHost) bool {
		isKnown := slices.ContainsFunc(earlier.rules.denied, func(old deniedHost) bool { return old.Text == item.Text })
		return !isKnown && !item.addresses.IsValid()
	})
}
