package netrules

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// binding lets one credential go to one endpoint.
type binding struct {
	*endpoint
	credential string
}

func (r *Rules) compileCredentials(credentials []policies.Credential) error {
	for i := range credentials {
		c := &credentials[i]
		for _, spec := range c.Endpoints {
			e, err := r.compileEndpoint(spec, nil)
			if err != nil {
				return fmt.Errorf("%s: %w", spec.Source, err)
			}
			r.bindings = append(r.bindings, binding{e, c.Name})
		}
		for _, entry := range r.entries {
			for _, e := range entry.endpoints {
				if c.BoundBy(&e.Endpoint) {
					r.bindings = append(r.bindings, binding{e, c.Name})
				}
			}
		}
	}
	return nil
}

// bindings returns those for the connection's host and port. One that comes
// from an entry holds only for that entry's binaries.
func (d Decision) bindings() (found []binding) {
	for _, b := range d.rules.bindings {
		forAnyBinary := b.entry == nil && b.matches(d.connection.Host, d.connection.Port)
		if forAnyBinary || slices.Contains(d.matched, b.endpoint) {
			found = append(found, b)
		}
	}
	return found
}

// Inspects reports whether some connection could need its requests read.
func (r *Rules) Inspects() bool {
	if len(r.bindings) > 0 || len(r.servers) > 0 || len(r.middlewares) > 0 || r.signingKeys != nil {
		return true
	}
	everyHostIsGoverned := r.readOnly || r.forbids != nil
	if everyHostIsGoverned && !r.Empty() {
		return true
	}
	return slices.ContainsFunc(r.entries, func(e *entry) bool {
		return slices.ContainsFunc(e.endpoints, func(e *endpoint) bool { return e.Inspected() && !e.Raw() })
	})
}
