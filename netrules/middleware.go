package netrules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

type middleware struct {
	policies.Middleware
	selects func(host string) bool
}

func compileMiddlewares(specs []policies.Middleware) (all []middleware) {
	for _, spec := range specs {
		all = append(all, middleware{spec, spec.Hosts.Compile()})
	}
	return all
}

// middlewares returns those for the connection's host, in their order.
func (d Decision) middlewares() (selected []*policies.Middleware) {
	host := strings.TrimSuffix(d.connection.Host.String(), ".")
	for i := range d.rules.middlewares {
		if m := &d.rules.middlewares[i]; m.selects(host) {
			selected = append(selected, &m.Middleware)
		}
	}
	return selected
}

// requiredMiddleware returns one that the connection may not go without, or nil.
func (d Decision) requiredMiddleware() *policies.Middleware {
	selected := d.middlewares()
	i := slices.IndexFunc(selected, func(m *policies.Middleware) bool { return !m.FailsOpen() })
	if i < 0 {
		return nil
	}
	return selected[i]
}

func (d Decision) denyUnfiltered(m *policies.Middleware) Decision {
	return d.deny(d.endpoints, fmt.Sprintf("the middleware %q at %s must read its requests, which tls: skip and protocol: tcp prevent", m.Key, m.Source))
}

// selectMiddlewares lists the built-in ones in the verdict, and fails the others.
func (j *judgement) selectMiddlewares() {
	for _, m := range j.d.middlewares() {
		if !m.External() {
			j.Middlewares = append(j.Middlewares, m)
			continue
		}
		failed := j.FailedIn(m, j.where(), fmt.Sprintf("it is the external service %q, which sandboxd does not call", m.Implementation))
		// A warning under audit has a fix to offer, so it is kept.
		if j.Decision == records.Allow || !failed.Passes() {
			j.Verdict = failed
		}
		if !j.Passes() {
			return
		}
	}
}

// FailedIn returns the verdict on a request to address once a middleware has
// failed on it. It is the middleware's on_error that decides, even under audit.
func (v Verdict) FailedIn(m *policies.Middleware, address, why string) Verdict {
	v.Decision = records.Deny
	v.Reason = fmt.Sprintf("The request to %s is refused, as the middleware %q failed: %s.", address, m.Key, why)
	if m.FailsOpen() {
		v.Decision = records.Warn
		v.Reason = fmt.Sprintf("The request to %s went on without the middleware %q: %s.", address, m.Key, why)
	}
	v.MiddlewareFailed = !m.FailsOpen()
	v.Policies = []string{m.Source}
	v.Lacks = grant.Grant{}
	return v
}
