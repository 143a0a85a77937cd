package policydiff

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// endpoint is a policy's endpoint, ready to be compared.
type endpoint struct {
	*policies.Endpoint
	hosts
	callers     *callers
	ranges      []netip.Prefix
	allow, deny []policies.Rule
	digest      [sha256.Size]byte // equal for endpoints that act alike on a port that both list
}

// callers is an entry's binaries.
type callers struct {
	patterns []string
	written  map[string]string // by pattern
	known    map[string]bool
	globs    globs
}

func (s *side) placeCallers(binaries []policies.Path) *callers {
	c := &callers{written: map[string]string{}, known: map[string]bool{}, globs: s.globs}
	for _, p := range binaries {
		var patterns []string
		switch isGlob := strings.Contains(p.Text, "*"); {
		case isGlob && p.Anchored():
			for _, alternative := range s.alternatives(p) {
				dir, rest := glob.CutDir(alternative)
				patterns = append(patterns, alternative, path.Join(glob.Escape(fsrules.Resolve(dir)), rest))
			}
		case isGlob:
			patterns = []string{p.Text}
		case p.Anchored():
			patterns = []string{glob.Escape(s.resolve(p))}
		}
		for _, pattern := range patterns {
			c.patterns = append(c.patterns, pattern)
			c.written[pattern] = p.Text
			c.known[pattern] = true
		}
	}
	c.patterns = distinct(c.patterns)
	return c
}

func (c *callers) include(pattern string) bool {
	included, ok := c.known[pattern]
	if !ok {
		included = c.globs.covered('/', pattern, c.patterns...)
		c.known[pattern] = included
	}
	return included
}

func (s *side) placeEndpoints() {
	for _, entry := range s.Network {
		callers := s.placeCallers(entry.Binaries)
		sorted, _ := json.Marshal(slices.Sorted(slices.Values(callers.patterns))) // strings always encode
		for i := range entry.Endpoints {
			spec := &entry.Endpoints[i]
			ranges, err := spec.Ranges()
			if err != nil || len(callers.patterns) == 0 {
				continue // it fails every connection
			}
			e := &endpoint{Endpoint: spec, hosts: newHosts(spec.Host), callers: callers, ranges: ranges}
			if e.judges() {
				e.allow = splitRules(spec.Allows())
				e.deny = splitRules(spec.DenyRules)
			}
			portless := *spec
			portless.Ports = nil
			text, _ := json.Marshal(portless) // so does plain data
			e.digest = sha256.Sum256(append(text, sorted...))
			s.endpoints = append(s.endpoints, e)
		}
	}
}

func (e *endpoint) judges() bool   { return e.Inspected() && !e.Raw() }
func (e *endpoint) enforces() bool { return e.Enforcement != "audit" }
func (e *endpoint) scope() string  { return cmp.Or(e.Path, "**") }

// rank decides which of the endpoints whose path matches sets the protocol.
func (e *endpoint) rank() int { return len(e.Path) - strings.Count(e.Path, "*") }

func (e *endpoint) publicOnly() bool { return !e.exact && len(e.ranges) == 0 }

// opens reports whether the endpoint may reach a port that it lists.
func (e *endpoint) opens(port uint16) bool {
	return e.publicOnly() || !glob.IsControlPort(port)
}

// reachesAll reports whether e accepts every address that other does.
func (e *endpoint) reachesAll(other *endpoint) bool {
	if len(e.ranges) == 0 {
		return e.exact || other.publicOnly()
	}
	if addr, err := netip.ParseAddr(other.name); err == nil && len(other.ranges) == 0 {
		return rangesCover(e.ranges, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return len(other.ranges) > 0 && every(other.ranges, func(r netip.Prefix) bool { return rangesCover(e.ranges, r) })
}

// rangesCover halves inner where need be, so that splitting a range is no change.
func rangesCover(ranges []netip.Prefix, inner netip.Prefix) bool {
	var inside []netip.Prefix
	for _, r := range ranges {
		if r.Overlaps(inner) {
			inside = append(inside, r)
			if r.Bits() <= inner.Bits() {
				return true
			}
		}
	}
	if inside == nil {
		return false
	}
	bytes := inner.Addr().AsSlice()
	bytes[inner.Bits()/8] |= 0x80 >> (inner.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return rangesCover(inside, netip.PrefixFrom(inner.Addr(), inner.Bits()+1)) && rangesCover(inside, netip.PrefixFrom(upper, inner.Bits()+1))
}

// hosts is the set of hosts that an endpoint matches.
type hosts struct {
	name         string // empty for any
	exact, local bool
	wildcard     glob.Pattern
	ending       string // the literal text that each of them ends in
}

func newHosts(host string) hosts {
	h := hosts{name: host, ending: host, exact: host != "" && !strings.Contains(host, "*"), local: glob.IsLocalHost(host)}
	if glob.IsLocalhostAlias(host) {
		h.name = "localhost"
		h.ending = "localhost"
	}
	if !h.exact && host != "" {
		h.wildcard, _ = glob.CompileHost(host) // checked when the policy was loaded
		h.ending = host[strings.LastIndexAny(host, `*?]}\`)+1:]
	}
	return h
}

func (h *hosts) covers(inner *hosts) bool {
	switch {
	case h.name == inner.name:
		return true
	case h.exact || inner.local || inner.name == "":
		return false
	case inner.exact:
		return h.name == "" || strings.HasSuffix(inner.name, h.ending) && h.wildcard.Match(inner.name)
	}
	return h.name == "" || h.overlaps(inner) && glob.Covers(inner.wildcard, h.wildcard)
}

// overlaps errs towards true.
func (h *hosts) overlaps(other *hosts) bool {
	switch {
	case other.exact:
		return h.covers(other)
	case h.exact:
		return other.covers(h)
	}
	return strings.HasSuffix(h.ending, other.ending) || strings.HasSuffix(other.ending, h.ending)
}

func address(host string, ports policies.PortRange) string {
	return net.JoinHostPort(cmp.Or(host, "*"), ports.String())
}
