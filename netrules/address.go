package netrules

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

const controlPortReason = "is always refused, because etcd or Kubernetes listens there"

type addressClass struct {
	prefix netip.Prefix
	what   string
}

type addressTables struct {
	blocked   []addressClass // no endpoint may reach these
	nonPublic []addressClass // a wildcard host may not

	nat64, sixToFour, teredo, compatible, translated netip.Prefix
}

// tables is built on first use, since most runs never connect.
var tables = sync.OnceValue(func() *addressTables {
	class := func(what string, prefixes ...string) (classes []addressClass) {
		for _, p := range prefixes {
			classes = append(classes, addressClass{netip.MustParsePrefix(p), what})
		}
		return classes
	}
	return &addressTables{
		blocked: slices.Concat(
			class("a loopback address", "127.0.0.0/8", "::1/128"),
			class("an unspecified address", "0.0.0.0/8", "::/128"),
			class("a link-local address", "169.254.0.0/16", "fe80::/10"),
			class("a multicast address", "224.0.0.0/4", "ff00::/8"),
			// Those outside link-local: AWS (two), Google, Oracle, Alibaba, Azure.
			class("a cloud metadata address", "fd00:ec2::254/128", "fd00:ec2::23/128", "fd20:ce::254/128",
				"fd00:c1::a9fe:a9fe/128", "100.100.100.200/32", "168.63.129.16/32"),
		),
		nonPublic: slices.Concat(
			class("a private address", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10",
				"fc00::/7", "fec0::/10", "64:ff9b:1::/48"),
			class("a documentation address", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"),
			class("a reserved address", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "100::/64", "2001:2::/48"),
		),
		nat64:      netip.MustParsePrefix("64:ff9b::/96"),
		sixToFour:  netip.MustParsePrefix("2002::/16"),
		teredo:     netip.MustParsePrefix("2001::/32"),
		compatible: netip.MustParsePrefix("::/96"),
		translated: netip.MustParsePrefix("::ffff:0:0:0/96"),
	}
})

// embeddedIPv4 returns the IPv4 address to which a translator or tunnel would
// deliver addr, or the zero Addr.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	t := tables()
	b := addr.As16()
	switch {
	case t.nat64.Contains(addr), t.compatible.Contains(addr), t.translated.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case t.sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case t.teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return netip.Addr{}
}

func classify(addr netip.Addr, classes []addressClass) string {
	for _, form := range [...]netip.Addr{addr, embeddedIPv4(addr)} {
		for _, c := range classes {
			if c.prefix.Contains(form) {
				return c.what
			}
		}
	}
	return ""
}

// alwaysBlocked says what addr is, if no endpoint may reach it.
func alwaysBlocked(addr netip.Addr) string {
	if !addr.IsValid() {
		return "not an address"
	}
	return classify(addr, tables().blocked)
}

// publicOnly reports whether the endpoint is a bare wildcard. Anyone who can
// register a name under one chooses where it leads.
func (e *endpoint) publicOnly() bool { return e.exact.text == "" && len(e.AllowedIPs) == 0 }

func (e *endpoint) refusesPort(port uint16) bool { return glob.IsControlPort(port) && !e.publicOnly() }

// refusal is why an endpoint does not accept a destination.
type refusal struct {
	why            string
	needsExactHost bool // an endpoint that names the host would accept it
}

// checkAddress returns the zero refusal if the endpoint lets host lead to addr.
func (e *endpoint) checkAddress(host Host, addr netip.Addr, pinned bool) refusal {
	addr = plain(addr)
	literal, isLiteral := host.Addr()
	pinned = pinned && !isLiteral
	blocked := alwaysBlocked(addr)
	bothLocalhost := host.localhost() && HostOf(addr).localhost()
	switch {
	case isLiteral && addr != literal && !bothLocalhost:
		return refusal{why: fmt.Sprintf("%s is not the address that was asked for", addr)}
	case host.local() && addr.IsLoopback():
		return refusal{}
	case host.local() && !pinned:
		return refusal{why: fmt.Sprintf("the host means this machine, and %s is not a loopback address", addr)}
	case blocked != "" && (!pinned || !addr.IsLoopback()):
		return refusal{why: fmt.Sprintf("%s is %s, which is always blocked", addr, blocked)}
	case len(e.AllowedIPs) > 0:
		if !slices.ContainsFunc(e.ranges, func(r netip.Prefix) bool { return r.Contains(addr) }) {
			return refusal{why: fmt.Sprintf("%s is outside the allowed_ips of the endpoint at %s", addr, e.Source)}
		}
	case e.publicOnly() && !pinned:
		if what := classify(addr, tables().nonPublic); what != "" {
			who := fmt.Sprintf("the wildcard host %q", e.Host)
			if e.AnyHost {
				who = "the open network"
			}
			return refusal{
				why:            fmt.Sprintf("%s is %s, and %s reaches only public ones", addr, what, who),
				needsExactHost: true,
			}
		}
	}
	return refusal{}
}

// check applies the address rules, which every address must pass: the caller
// may dial any of them.
func (e *endpoint) check(c Connection, addrs []netip.Addr, pinned bool) refusal {
	switch {
	case e.refusesPort(c.Port):
		return refusal{why: fmt.Sprintf("port %d %s", c.Port, controlPortReason)}
	case e.rangesErr != nil:
		return refusal{why: fmt.Sprintf("at %s, %v", e.Source, e.rangesErr)}
	}
	var fixable refusal
	for _, addr := range addrs {
		r := e.checkAddress(c.Host, addr, pinned)
		if r.needsExactHost {
			fixable = r
		} else if r.why != "" {
			return r
		}
	}
	return fixable
}
