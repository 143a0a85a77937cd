package netrules

import (
	"slices"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// Redirect decides a download from the host to which d's server has redirected
// a request for path. It reports false if that is not for the gateway to fetch:
// no endpoint has follow_redirects, or the policy has its own say about the host.
//
// The server chose the host, so it is treated as one that a wildcard matched,
// and reaches only public addresses.
func (d Decision) Redirect(path string, host Host, port uint16) (Decision, bool) {
	i := slices.IndexFunc(d.endpoints, func(e *endpoint) bool {
		return e.FollowRedirects && (e.Path == "" || e.rules().scope.Match(path))
	})
	if i < 0 || d.rules.Lists(host, port) {
		return Decision{}, false
	}
	from := d.endpoints[i]
	pattern, err := glob.Compile(glob.Escape(host.String()), '.')
	if err != nil {
		return Decision{}, false
	}
	only := &entry{key: from.entry.key, name: from.entry.name, binaries: from.entry.binaries}
	to := &endpoint{entry: only, wildcard: pattern, Endpoint: policies.Endpoint{
		Host: host.String(), Ports: []uint16{port}, Source: from.Source,
		Protocol: policies.REST, Enforcement: "enforce", Access: "read-only", AllowEncodedSlash: true,
	}}
	to.init()
	only.endpoints = []*endpoint{to}

	// Whatever the policy forbids of every host still holds.
	rules := *d.rules
	rules.entries = []*entry{only}
	rules.bindings = nil
	connection := d.connection
	connection.Host = host
	connection.Port = port
	return rules.Decide(connection), true
}
