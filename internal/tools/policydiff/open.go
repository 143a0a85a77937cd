package policydiff

import (
	"net/netip"
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// deniedHosts lists what b denies and a does not. Where a lists no such host
// today, the denial would still hold against a policy that is added later.
func deniedHosts(a, b *side) (changes []Change) {
	for _, item := range b.DeniedHosts {
		if !a.denies(item) {
			changes = append(changes, change(item.Source, "reach", item.Text, "wherever an endpoint allows it"))
		}
	}
	return changes
}

func (s *side) denies(item policies.DeniedHost) bool {
	var ranges []netip.Prefix
	var patterns []glob.Pattern
	for _, own := range s.DeniedHosts {
		if own.Text == item.Text {
			return true
		}
		if r, isRange := own.Range(); isRange {
			ranges = append(ranges, r)
		} else {
			names, _ := own.Names() // checked when the policy was loaded
			patterns = append(patterns, names)
		}
	}
	if r, isRange := item.Range(); isRange {
		return rangesCover(ranges, r)
	}
	names, _ := item.Names()
	return slices.ContainsFunc(patterns, func(own glob.Pattern) bool { return glob.Covers(names, own) })
}

// freedHosts lists the hosts that b keeps from an open network and a does not.
// So under an open network, removing an endpoint can widen a policy.
func freedHosts(a, b *side) (changes []Change) {
	if !slices.ContainsFunc(a.endpoints, func(e *endpoint) bool { return e.AnyHost }) {
		return nil
	}
	mine := a.keepers(func(bound, listed *hosts) bool { return bound.covers(listed) })
	for _, theirs := range b.keepers((*hosts).overlaps) {
		kept := slices.ContainsFunc(mine, func(own binding) bool {
			// Without a host, an endpoint keeps only its own ports.
			return own.covers(&theirs.hosts) && (own.Host != "" || theirs.Host == "" && every(theirs.Ports, own.Ports.Has))
		})
		if !kept && !theirs.local {
			changes = append(changes, change(theirs.Source, "send anything to", theirs.describe(), "over the open network"))
		}
	}
	return changes
}

func (b binding) describe() string {
	if b.Host == "" {
		return "the hosts of an endpoint with no host"
	}
	return b.Host
}

// keepers returns the endpoints that keep their hosts from an open network.
// binds says whether a credential's hosts count as an endpoint's.
func (s *side) keepers(binds func(bound, listed *hosts) bool) (all []binding) {
	var bound []binding
	for i := range s.Credentials {
		bound = append(bound, s.bindings(&s.Credentials[i])...)
	}
	// An entry without binaries allows nothing, but it still keeps its hosts.
	for _, entry := range s.Network {
		for i := range entry.Endpoints {
			e := binding{Endpoint: &entry.Endpoints[i], hosts: newHosts(entry.Endpoints[i].Host)}
			hasCredential := slices.ContainsFunc(bound, func(b binding) bool { return b.Host != "" && binds(&b.hosts, &e.hosts) })
			if e.Inspected() || e.CredentialBinding != nil || e.Host != "" && (hasCredential || len(e.AllowedIPs) > 0) {
				all = append(all, e)
			}
		}
	}
	return all
}
