package netrules

// An endpoint with any_host opens the public network. It is a last resort, and
// is never pooled with an endpoint that names the host: it has no rules, so it
// would free the host from that endpoint's.

import (
	"fmt"
	"slices"
	"strings"
)

// Open reports whether some program has an open network.
func (r *Rules) Open() bool {
	return slices.ContainsFunc(r.entries, func(e *entry) bool { return len(e.open) > 0 && len(e.binaries) > 0 })
}

// Unlisted reports whether only an open network allows the connection.
func (d Decision) Unlisted() bool {
	return d.Allowed && every(d.endpoints, func(e *endpoint) bool { return e.AnyHost })
}

// opening returns the any_host endpoints that allow a connection. If one is for
// its program and port but must not serve its host, it says why instead.
func (r *Rules) opening(c Connection) (open []*endpoint, whyNot string) {
	for _, entry := range r.entries {
		for _, e := range entry.open {
			anyWillDo := c.AnyBinary && len(entry.binaries) > 0
			if e.Ports.Has(c.Port) && (anyWillDo || entry.admits(c)) {
				open = append(open, e)
			}
		}
	}
	if len(open) == 0 || c.Host.text == "" {
		return nil, ""
	}
	if !c.Host.mayBePublic() {
		return nil, "the open network reaches only public hosts"
	}
	if keeper := r.keeperOf(c.Host, c.Port); keeper != nil {
		return nil, fmt.Sprintf("the open network leaves this host to its endpoint at %s", keeper.Source)
	}
	return open, ""
}

// keeperOf returns an endpoint that restricts what is done with a host, or nil.
// It keeps the host on every port and for every program, or plain HTTP, or a
// second client, would be a way round it.
func (r *Rules) keeperOf(h Host, port uint16) *endpoint {
	h = h.undotted()
	hasCredential := slices.ContainsFunc(r.bindings, func(b binding) bool { return b.names(h) })
	for _, entry := range r.entries {
		for _, e := range entry.endpoints {
			restricts := e.Inspected() || e.CredentialBinding != nil
			if e.names(h) && (restricts || hasCredential || len(e.AllowedIPs) > 0) || restricts && e.matches(h, port) {
				return e
			}
		}
	}
	return nil
}

// mayBePublic goes by a host's form. The address check would refuse these names
// too, but a company's proxy resolves names where we cannot see the answer.
func (h Host) mayBePublic() bool {
	if _, isLiteral := h.Addr(); isLiteral {
		return !h.local()
	}
	name := h.undotted().text
	last := name[strings.LastIndexByte(name, '.')+1:]
	// A resolver may take 0x7f.0x1 for an address.
	isNumber := '0' <= last[0] && last[0] <= '9'
	private := []string{"localhost", "localdomain", "internal", "local", "lan", "home", "corp", "svc", "arpa"}
	return last != name && !isNumber && !slices.Contains(private, last) && name != "metadata.goog"
}

// Strictest takes the names that /etc/hosts gives one address, and the address
// itself. It returns those to judge a connection by, so that a name which is
// denied, or kept from the open network, is not reached as one of the others.
func (r *Rules) Strictest(hosts []Host, port uint16) []Host {
	if i := slices.IndexFunc(hosts, r.Denies); i >= 0 {
		return hosts[i : i+1]
	}
	isKept := func(h Host) bool { return r.keeperOf(h, port) != nil }
	if !r.Open() || !slices.ContainsFunc(hosts, isKept) {
		return hosts
	}
	return slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return !isKept(h) && !r.Lists(h, port) })
}
