package policydiff

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
)

// A connection is matched by every entry that lists its program or one of that
// program's ancestors, and the rules of all those entries are pooled. So an
// endpoint for another binary cannot be counted on to grant anything, but it
// may restrict. Hence the two sets in a route: sure and near.

// destination is the endpoints of each policy that may match some hosts on some ports.
type destination struct {
	ports        policies.PortRange // which both policies treat alike
	mine, theirs []*endpoint
	unchanged    bool
}

type destinationKey struct {
	host string
	port uint16
	open bool
}

// route is the connections that one endpoint gives one of its binaries.
type route struct {
	*comparison
	e      *endpoint
	near   *destination
	binary string
	sure   []*endpoint // those of the other policy that match every such connection
}

// comparison keeps what many routes share.
type comparison struct {
	a, b         *side
	destinations map[destinationKey]*destination
	dropped      map[endpointKey][]policies.Rule
}

type endpointKey struct {
	e    *endpoint
	port uint16
}

func network(a, b *side) (changes []Change) {
	c := &comparison{a, b, map[destinationKey]*destination{}, map[endpointKey][]policies.Rule{}}
	cuts := cutsOf(a, b)
	for _, e := range a.endpoints {
		// One line serves for all the binaries that gain the same thing.
		var gains []Change
		gainers := map[Change][]string{}
		for _, ports := range cuts.split(e.Ports) {
			near := c.destination(e, ports)
			if near.unchanged {
				continue
			}
			for _, binary := range e.callers.patterns {
				r := route{c, e, near, binary, matching(near.theirs, e, binary)}
				for _, gain := range r.gains() {
					gains = append(gains, gain)
					gainers[gain] = append(gainers[gain], e.callers.written[binary])
				}
			}
		}
		for _, gain := range distinct(gains) {
			changes = append(changes, change(gain.Source, strings.Join(distinct(gainers[gain]), ", ")+":", gain.Allows))
		}
	}
	return changes
}

func (c *comparison) destination(e *endpoint, ports policies.PortRange) *destination {
	key := destinationKey{e.name, ports.First, e.AnyHost}
	if d, ok := c.destinations[key]; ok {
		return d
	}
	near := func(s *side) (found []*endpoint, digests map[[sha256.Size]byte]int) {
		digests = map[[sha256.Size]byte]int{}
		for _, other := range s.endpoints {
			// An open network is never pooled with other endpoints. See freedHosts.
			if other.AnyHost == e.AnyHost && other.Ports.Has(ports.First) && other.overlaps(&e.hosts) {
				found = append(found, other)
				digests[other.digest]++
			}
		}
		return found, digests
	}
	mine, myDigests := near(c.a)
	theirs, theirDigests := near(c.b)
	c.destinations[key] = &destination{ports, mine, theirs, maps.Equal(myDigests, theirDigests)}
	return c.destinations[key]
}

// matching returns the candidates that match all of e's hosts for a binary.
func matching(candidates []*endpoint, e *endpoint, binary string) []*endpoint {
	return filter(candidates, func(other *endpoint) bool { return other.covers(&e.hosts) && other.callers.include(binary) })
}

func filter(endpoints []*endpoint, keep func(*endpoint) bool) (kept []*endpoint) {
	for _, e := range endpoints {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (r *route) address() string { return address(r.e.Host, r.near.ports) }

func (r *route) gains() (changes []Change) {
	e := r.e
	port := r.near.ports.First
	opens := func(other *endpoint) bool { return other.opens(port) }
	open := filter(r.sure, opens)
	switch {
	case !slices.ContainsFunc(r.near.mine, opens):
		return nil
	case !e.opens(port): // its rules still hold where a wildcard opens the port
		return r.requests()
	case len(open) == 0:
		return []Change{change(e.Source, "connect to", r.address(), e.summary())}
	}
	add := func(words ...string) { changes = append(changes, change(e.Source, words...)) }
	switch {
	case slices.ContainsFunc(open, func(other *endpoint) bool { return other.reachesAll(e) }):
	case len(e.ranges) > 0:
		add("reach", r.address(), "at", strings.Join(e.AllowedIPs, ", "))
	case len(open[0].ranges) > 0:
		add("reach", r.address(), "outside", strings.Join(open[0].AllowedIPs, ", "))
	default:
		add("reach", r.address(), "at a private address, which a wildcard host cannot")
	}
	// Endpoints that overlap agree on this, so one speaks for all.
	if e.TLS == "skip" && open[0].TLS != "skip" {
		add("send anything to", r.address(), "under any TLS server name (tls: skip)")
		return changes
	}
	return slices.Concat(changes, r.rewrites(), r.requests())
}

// summary says how far an endpoint that is wholly new is restricted.
func (e *endpoint) summary() string {
	var notes []string
	if len(e.ranges) > 0 {
		notes = append(notes, "at "+strings.Join(e.AllowedIPs, ", "))
	}
	switch {
	case e.AnyHost:
		notes = append(notes, "(any public host)")
	case e.TLS == "skip":
		notes = append(notes, "with tls: skip")
	case e.judges() && !e.enforces():
		notes = append(notes, "for any request, as its rules are only audited")
	case e.judges():
		const maxListed = 6
		var rules []string
		for _, rule := range e.allow[:min(len(e.allow), maxListed)] {
			rules = append(rules, rule.String())
		}
		if len(e.allow) > maxListed {
			rules = append(rules, "and more")
		}
		notes = append(notes, phrase("for", string(e.Protocol), e.under(), strings.Join(rules, ", ")))
	}
	return phrase(notes...)
}

func (e *endpoint) under() string {
	if e.Path == "" {
		return ""
	}
	return "under " + e.Path
}
