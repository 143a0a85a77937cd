package netrules

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/policies"
)

// maxListed keeps a reason short under a large policy.
const maxListed = 6

// explainMismatch says which of host, port and binary no entry matched.
func (d Decision) explainMismatch() Decision {
	c := d.connection
	if c.Host.text == "" || c.Port == 0 {
		return d.deny(nil, "that is not a valid host and port")
	}
	var sameHost, sameHostAndPort []*endpoint
	for _, entry := range d.rules.entries {
		for _, e := range entry.endpoints {
			if e.matches(c.Host, c.Port) {
				sameHostAndPort = append(sameHostAndPort, e)
			} else if e.names(c.Host) {
				sameHost = append(sameHost, e)
			}
		}
	}
	near := sameHostAndPort
	why := "the host is not listed in network_policies"
	switch {
	case len(sameHostAndPort) > 0:
		why = "the host and port are listed, but the binary is not; " + describeBinaries(near, c.Binary)
	case len(sameHost) > 0:
		near = sameHost
		why = "the host is listed, but the port is not; it is listed with " + describePorts(near)
	}
	if _, whyNot := d.rules.opening(c); whyNot != "" {
		why += "; " + whyNot
	}

	// Offer no fix that the address rules would then defeat.
	endpoints := proposeEndpoints(c, sameHostAndPort)
	proposed := &endpoint{Endpoint: endpoints[0], exact: c.Host}
	proposed.ranges, proposed.rangesErr = proposed.Ranges()
	if r := proposed.check(c, c.knownAddresses(), false); r.why != "" {
		return d.deny(near, why+", and "+r.why)
	}
	denied := d.deny(near, why)
	denied.Lacks = d.rules.fix(c, sameHostAndPort)
	return denied
}

// Lists reports whether an endpoint is for the host and port, whatever its binaries.
func (r *Rules) Lists(host Host, port uint16) bool {
	for _, entry := range r.entries {
		if slices.ContainsFunc(entry.endpoints, func(e *endpoint) bool { return e.matches(host, port) }) {
			return true
		}
	}
	return false
}

func describeBinaries(endpoints []*endpoint, caller string) string {
	var similar, others []string
	var previous *entry
	for _, e := range endpoints {
		if e.entry == previous {
			continue
		}
		previous = e.entry
		for _, b := range e.entry.binaries {
			// Put first the ones that the author probably took for the caller.
			if b.interpreter == caller || strings.HasPrefix(filepath.Base(caller), filepath.Base(b.listed)) {
				similar = append(similar, b.describe())
			} else {
				others = append(others, b.describe())
			}
		}
	}
	if len(similar)+len(others) == 0 {
		return "their entry has no binaries"
	}
	return "they are allowed for " + enumerate(append(similar, others...))
}

func describePorts(endpoints []*endpoint) string {
	var ports []uint16
	for _, e := range endpoints {
		ports = append(ports, e.Ports...)
	}
	slices.Sort(ports)
	var words []string
	for _, r := range policies.Ports(slices.Compact(ports)).Ranges() {
		words = append(words, r.String())
	}
	return enumerate(words)
}

func enumerate(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

// proposeEndpoints returns endpoints for exactly c's host and port. They copy
// the first entry that already covers it: other settings would be refused as an
// overlap, and would free the new binary from that entry's request rules.
func proposeEndpoints(c Connection, covering []*endpoint) []policies.Endpoint {
	if len(covering) == 0 {
		return []policies.Endpoint{newEndpoint(c)}
	}
	var proposed []policies.Endpoint
	for _, e := range covering {
		if e.entry != covering[0].entry {
			break
		}
		spec := e.Endpoint
		spec.AnyHost = false
		spec.Ports = []uint16{c.Port}
		if e.exact.text == "" {
			spec.Host = c.Host.text
		}
		proposed = append(proposed, spec)
	}
	return proposed
}

// newEndpoint is for a destination that the policy does not mention. On the
// web's ports it only reads: a request that writes is then refused, with a fix
// for its method and path alone. Elsewhere the protocol is anyone's guess.
func newEndpoint(c Connection) policies.Endpoint {
	const httpPort, httpsPort = 80, 443
	e := policies.Endpoint{Host: c.Host.text, Ports: []uint16{c.Port}}
	isSSH := filepath.Base(c.Binary) == "ssh" // which some hosts serve on the HTTPS port
	if c.Port == httpPort || c.Port == httpsPort && !isSSH {
		e.Protocol = policies.REST
		e.Enforcement = "enforce"
		e.Access = "read-only"
	}
	return e
}

// fix returns a grant that allows c and no other host, port or binary.
// The tool chooses its own path, and people paste fixes unread: the path goes
// through the encoder, and is escaped if it would be read as a glob.
func (r *Rules) fix(c Connection, covering []*endpoint) grant.Grant {
	path := c.Binary
	if !filepath.IsAbs(path) || path != filepath.Clean(path) {
		return grant.Grant{}
	}
	if strings.Contains(path, "*") {
		path = glob.Escape(path)
	}
	entry := grant.Entry{Binaries: []grant.Binary{{Path: path}}}
	for _, spec := range proposeEndpoints(c, covering) {
		spec.Ports = nil
		entry.Endpoints = append(entry.Endpoints, grant.Endpoint{Endpoint: spec, Port: c.Port})
	}
	return grant.Grant{Network: map[string]grant.Entry{r.newKey(c): entry}}.IfWritable()
}

// newKey names a fix so that it can be pasted beside the existing entries and
// the fixes for other connections.
func (r *Rules) newKey(c Connection) string {
	const maxProgramBytes = 32
	program := filepath.Base(c.Binary)
	words := strings.FieldsFunc(
		strings.ToLower(fmt.Sprintf("allow %s %s %d", program[:min(len(program), maxProgramBytes)], c.Host, c.Port)),
		func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') })
	base := strings.Join(words, "_")
	key := base
	for n := 2; slices.ContainsFunc(r.entries, func(e *entry) bool { return e.key == key }); n++ {
		key = base + "_" + strconv.Itoa(n)
	}
	return key
}
