package netrules

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/sandboxd/sandboxd/internal/grant"
)

// maxAncestors is how far up the process tree a grant is inherited from.
const maxAncestors = 64

// Connection is an attempt to open a TCP connection.
type Connection struct {
	Binary    string   // the kernel's path for the caller's executable
	Ancestors []string // likewise for its parent, and so on upwards
	// AnyBinary stands for any program that an entry lists. It is for questions only.
	AnyBinary bool
	Host      Host
	Port      uint16
}

// Decision is the answer for one connection. The zero value refuses.
type Decision struct {
	Allowed bool

	// Policies gives, as "file:line", the endpoints that allowed the connection
	// or came nearest to it. It is empty if none mentions the host.
	Policies []string

	// Reason is one sentence that says what did not match. It is empty when the
	// connection is allowed.
	Reason string

	// Lacks is what would allow the connection when added to the
	// others. It is empty if no addition could.
	Lacks grant.Grant

	rules      *Rules
	connection Connection
	endpoints  []*endpoint // those that allow it
	matched    []*endpoint // and those that its addresses ruled out, whose request rules still hold
	forbids    []string    // the tool policy's rules that could match a request on it
	elsewhere  bool        // an address that was checked is not loopback
}

// Decide allows a connection if one entry lists both its destination and its
// binary or an ancestor, and denied_hosts does not. For an IP literal the address rules are applied too;
// for a name, pass what it resolves to through CheckAddresses.
func (r *Rules) Decide(c Connection) Decision {
	d := Decision{rules: r, connection: c}
	if item := r.denial(c.Host); item != nil {
		return d.denyListed(item, "the host")
	}
	for _, entry := range r.entries {
		d.endpoints = append(d.endpoints, entry.allowing(c)...)
	}
	if every(d.endpoints, func(e *endpoint) bool { return e.Host == "" }) {
		open, _ := r.opening(c)
		d.endpoints = append(d.endpoints, open...)
	}
	if len(d.endpoints) == 0 {
		return d.explainMismatch()
	}
	d.matched = d.endpoints
	d.forbids = r.forbidsOn(c)
	if d.Raw() && d.governed() {
		return d.denyRaw()
	}
	if m := d.requiredMiddleware(); m != nil && d.Raw() {
		return d.denyUnfiltered(m)
	}
	return d.narrow(c.knownAddresses(), false)
}

// allowing returns the entry's endpoints for the connection's host and port,
// provided that the entry also lists the program.
func (e *entry) allowing(c Connection) []*endpoint {
	var matching []*endpoint
	for _, candidate := range e.endpoints {
		if candidate.matches(c.Host, c.Port) {
			matching = append(matching, candidate)
		}
	}
	if len(matching) == 0 {
		return nil
	}
	anyWillDo := c.AnyBinary && len(e.binaries) > 0
	if anyWillDo || e.admits(c) {
		return matching
	}
	return nil
}

// Connection returns what an allowing decision was about.
func (d Decision) Connection() Connection { return d.connection }

// SameRules reports whether two decisions come from one version of the policy.
func (d Decision) SameRules(other Decision) bool { return d.rules == other.rules }

// BindsAddresses reports whether allowed_ips limits where the connection may lead.
func (d Decision) BindsAddresses() bool {
	return slices.ContainsFunc(d.endpoints, func(e *endpoint) bool { return len(e.AllowedIPs) > 0 })
}

// NamesExactly reports whether an endpoint lists the host itself, and not a
// wildcard, and no denied address could overrule it.
func (d Decision) NamesExactly() bool {
	return !d.rules.deniesAddresses() && slices.ContainsFunc(d.endpoints, func(e *endpoint) bool { return e.exact.text != "" })
}

func (c Connection) knownAddresses() []netip.Addr {
	if addr, ok := c.Host.Addr(); ok {
		return []netip.Addr{addr}
	}
	return nil
}

// Local reports whether the connection is allowed and leads to this machine's
// loopback. Dial the host if it is a literal, and otherwise 127.0.0.1 or ::1,
// without asking a resolver. It turns false once CheckAddresses has accepted a
// pin to another machine.
func (d Decision) Local() bool { return d.Allowed && d.connection.Host.local() && !d.elsewhere }

// SkipTLS reports whether the connection is allowed as a raw tunnel, whose
// bytes are not to be examined.
func (d Decision) SkipTLS() bool {
	return d.Allowed && len(d.endpoints) > 0 && every(d.endpoints, func(e *endpoint) bool { return e.TLS == "skip" })
}

// CheckAddresses narrows an allowed decision by the addresses that the host
// resolved to. Every one must pass.
//
// pinned says that the operator chose them, with --add-host. They may then be
// loopback, or private under a wildcard host; allowed_ips still binds.
func (d Decision) CheckAddresses(addrs []netip.Addr, pinned bool) Decision {
	switch {
	case !d.Allowed:
		return d
	case len(addrs) == 0 || len(d.endpoints) == 0:
		return d.deny(d.endpoints, "the host has no address")
	}
	d = d.checkDeniedAddresses(addrs)
	if !d.Allowed {
		return d
	}
	d.elsewhere = slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !a.IsLoopback() })
	return d.narrow(addrs, pinned)
}

// narrow keeps the endpoints that accept the addresses.
func (d Decision) narrow(addrs []netip.Addr, pinned bool) Decision {
	var accepting []*endpoint
	var last refusal
	for _, e := range d.endpoints {
		last = e.check(d.connection, addrs, pinned)
		if last.why == "" {
			accepting = append(accepting, e)
		}
	}
	if len(accepting) > 0 {
		d.Allowed = true
		d.endpoints = accepting
		d.Policies = sources(accepting)
		return d
	}
	denied := d.deny(d.endpoints, last.why)
	if last.needsExactHost {
		denied.Lacks = d.rules.fix(d.connection, d.endpoints)
	}
	return denied
}

// CheckServerName narrows an allowed decision by the server name in a TLS
// ClientHello, which must be the host: on a shared address, it is the name that
// picks the site. A hello without one passes, as does any under tls: skip
// that is not denied.
func (d Decision) CheckServerName(name string) Decision {
	if !d.Allowed || name == "" {
		return d
	}
	if d.SkipTLS() {
		return d.checkDeniedServerName(name)
	}
	if d.connection.Host.Is(name) {
		return d
	}
	return d.deny(d.endpoints, fmt.Sprintf("its TLS server name %.300q does not match the host, so connect to that name instead", name))
}

func (d Decision) deny(by []*endpoint, why string) Decision {
	c := d.connection
	who := "an unidentified program"
	if c.Binary != "" {
		who = fmt.Sprintf("%q", c.Binary)
	} else if c.AnyBinary {
		who = "a listed program"
	}
	return Decision{
		Policies: sources(by),
		Reason:   fmt.Sprintf("%s may not connect to %s: %s", who, c.Host.withPort(c.Port), why),
	}
}

func sources(endpoints []*endpoint) []string {
	var all []string
	for _, e := range endpoints {
		all = append(all, e.Source)
	}
	return slices.Compact(all)
}
