package policydiff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/secrets"
	"github.com/sandboxd/sandboxd/policies"
)

// binding lets a secret go to one endpoint.
type binding struct {
	*policies.Endpoint
	hosts
	callers *callers // nil for any program
}

// secret tells credentials apart by where their value comes from, since a name
// only labels the placeholder.
func (s *side) secret(c *policies.Credential) string {
	if c.FromCommand != nil {
		return fmt.Sprintf("%q %q", c.FromCommand, c.JSONField)
	}
	if c.FromEnv != "" {
		return "$" + c.FromEnv
	}
	return s.resolve(c.FromFile)
}

func (s *side) bindings(c *policies.Credential) (all []binding) {
	for i := range c.Endpoints {
		all = append(all, binding{Endpoint: &c.Endpoints[i], hosts: newHosts(c.Endpoints[i].Host)})
	}
	for _, e := range s.endpoints {
		if c.BoundBy(e.Endpoint) {
			all = append(all, binding{Endpoint: e.Endpoint, hosts: e.hosts, callers: e.callers})
		}
	}
	return all
}

func credentials(a, b *side) (changes []Change) {
	cuts := cutsOf(a, b)
	theirs := map[string][]binding{}
	for i := range b.Credentials {
		secret := b.secret(&b.Credentials[i])
		theirs[secret] = append(theirs[secret], b.bindings(&b.Credentials[i])...)
	}
	for i := range a.Credentials {
		c := &a.Credentials[i]
		runsToo := func(other policies.Credential) bool { return slices.Equal(other.FromCommand, c.FromCommand) }
		if c.FromCommand != nil && !slices.ContainsFunc(b.Credentials, runsToo) {
			changes = append(changes, change(c.Source, "run", origin(c), "outside the sandbox"))
		}
		others := theirs[a.secret(c)]
		for _, mine := range a.bindings(c) {
			for _, ports := range cuts.split(mine.Ports) {
				if !a.globs.bound(others, mine, ports.First) {
					changes = append(changes, change(mine.Source, "send", c.Name, "from", origin(c),
						"to", address(mine.Host, ports)+mine.Path))
				}
			}
		}
	}
	return changes
}

func origin(c *policies.Credential) string {
	command := strings.Join(secrets.Store{}.RedactArgv(c.FromCommand), " ")
	return cmp.Or(command, c.FromFile.Text, "$"+c.FromEnv)
}

// bound reports whether others send the secret wherever mine does on a port.
func (g globs) bound(others []binding, mine binding, port uint16) bool {
	forBinary := func(binary string) bool {
		return every(expandBraces(cmp.Or(mine.Path, "/**")), func(path string) bool {
			return slices.ContainsFunc(others, func(o binding) bool {
				return o.covers(&mine.hosts) && o.Ports.Has(port) &&
					(o.Path == "" || g.covered('/', path, o.Path)) && (o.callers == nil || o.callers.include(binary))
			})
		})
	}
	if mine.callers == nil {
		return forBinary("/**")
	}
	return every(mine.callers.patterns, forBinary)
}

// rewrites lists the further places in a request where the route has placeholders filled.
func (r *route) rewrites() (changes []Change) {
	check := func(where string, on func(*endpoint) bool) {
		if !on(r.e) {
			return
		}
		if !slices.ContainsFunc(r.sure, func(o *endpoint) bool { return on(o) && r.e.liesWithin(o) }) ||
			slices.ContainsFunc(r.near.theirs, func(o *endpoint) bool {
				return o.judges() && !on(o) && r.e.sharesPaths(o) && r.mayChoose(o, filter(r.sure, (*endpoint).judges))
			}) {
			changes = append(changes, change(r.e.Source, "send credentials in", where, "to", r.address(), r.e.under()))
		}
	}
	check("request bodies", func(e *endpoint) bool { return e.RequestBodyCredentialRewrite })
	check("WebSocket messages", func(e *endpoint) bool { return e.WebSocketCredentialRewrite })
	check(phrase("signatures for", r.e.SigningService, r.e.SigningRegion), r.e.signsLike)
	return changes
}
