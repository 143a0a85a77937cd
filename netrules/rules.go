// Package netrules decides whether a policy allows a connection, or a request
// on one. It resolves no names and dials nothing; only Compile looks at the file system.
//
// Hosts, ports and addresses are a hard boundary, provided that the caller
// dials exactly the addresses it had checked. The calling binary is taken on
// trust, and a listed program can be talked into acting for another.
package netrules

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// Rules is a policy's network section, ready to decide. It never changes, so it
// is safe for concurrent use. The zero value refuses everything.
type Rules struct {
	entries  []*entry
	denied   []deniedHost
	bindings []binding
	servers  []server
	readOnly bool                      // only requests that read may go out
	dryRun   bool                      // see ForDryRun
	forbids  func(Connection) []string // see GuardedBy
	warnings []string

	middlewares []middleware
	signingKeys []string

	workdir, home string
	known         map[string]binary // by the listed text
}

type entry struct {
	key, name string
	endpoints []*endpoint
	open      []*endpoint // those with any_host, which are not among endpoints
	binaries  []binary
}

type endpoint struct {
	policies.Endpoint
	entry *entry

	exact     Host         // the zero Host for a wildcard or hostless endpoint
	wildcard  glob.Pattern // matches nothing unless the host has a "*"
	ranges    []netip.Prefix
	rangesErr error // fails every connection
	rules     func() *requestRules
}

// init puts off compiling the request rules, as most runs use few endpoints.
func (e *endpoint) init() {
	e.rules = sync.OnceValue(func() *requestRules { return compileRequestRules(&e.Endpoint) })
}

// Compile prepares p's network rules. It follows the symlinks of listed
// binaries now and never again, so that repointing a link during a run cannot
// pass its grant to another program.
func Compile(p *policies.Policy, workdir, home string) (*Rules, error) {
	return (&Rules{workdir: workdir, home: home}).Recompile(p)
}

// Recompile prepares a changed policy for the same run. A binary that r lists
// keeps the meaning that it had, since the tool may have repointed its link.
func (r *Rules) Recompile(p *policies.Policy) (*Rules, error) {
	if p == nil {
		return nil, errors.New("compile network rules: no policy")
	}
	next := &Rules{
		workdir:  r.workdir,
		home:     r.home,
		known:    map[string]binary{},
		forbids:  r.forbids,
		dryRun:   r.dryRun,
		readOnly: r.dryRun || p.Within != nil && !p.Within.Can(policies.NetworkWrite),
	}
	maps.Copy(next.known, r.known)
	next.middlewares = compileMiddlewares(p.Middlewares)
	next.signingKeys = signingKeys(p)
	for _, source := range p.Network {
		if err := next.addEntry(source); err != nil {
			return nil, err
		}
	}
	return next, errors.Join(next.compileDenied(p.DeniedHosts), next.compileCredentials(p.Credentials), next.compileServers(p.ToolPolicy.Servers))
}

func (r *Rules) addEntry(source policies.Entry) error {
	e := &entry{key: source.Key, name: source.Name}
	for _, spec := range source.Endpoints {
		compiled, err := r.compileEndpoint(spec, e)
		if err != nil {
			return fmt.Errorf("%s: %w", spec.Source, err)
		}
		if spec.AnyHost {
			e.open = append(e.open, compiled)
		} else {
			e.endpoints = append(e.endpoints, compiled)
		}
	}
	for _, path := range source.Binaries {
		b, err := r.binaryAt(path)
		if err != nil {
			return fmt.Errorf("%s: %w", path.Source, err)
		}
		e.binaries = append(e.binaries, b)
	}
	r.warnings = append(r.warnings, e.binaryWarnings(r.workdir)...)
	r.entries = append(r.entries, e)
	return nil
}

// binaryAt compiles a listed path the first time that the run meets it.
func (r *Rules) binaryAt(path policies.Path) (binary, error) {
	if b, ok := r.known[path.Text]; ok {
		b.source = path
		return b, nil
	}
	b, err := compileBinary(path, r.workdir, r.home)
	if err != nil {
		return binary{}, err
	}
	r.known[path.Text] = b
	return b, nil
}

func (r *Rules) compileEndpoint(spec policies.Endpoint, owner *entry) (*endpoint, error) {
	e := &endpoint{Endpoint: spec, entry: owner}
	e.init()
	e.ranges, e.rangesErr = spec.Ranges()
	var err error
	switch {
	case strings.Contains(spec.Host, "*"):
		e.wildcard, err = glob.CompileHost(spec.Host)
	case spec.Host != "":
		e.exact, err = ParseHost(spec.Host)
	case len(spec.AllowedIPs) == 0 && !spec.AnyHost:
		err = errors.New("an endpoint needs a host or allowed_ips")
	}
	for _, port := range glob.ControlPorts() {
		inPassing := spec.Ports.Has(port-1) && spec.Ports.Has(port+1) // as part of a range
		if spec.Ports.Has(port) && e.refusesPort(port) && !inPassing {
			r.warnings = append(r.warnings, fmt.Sprintf("%s: port %d %s", spec.Source, port, controlPortReason))
		}
	}
	if why := alwaysBlocked(e.exact.addr); e.exact.addr.IsValid() && !e.exact.local() && why != "" {
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %s is %s, which is always blocked", spec.Source, e.exact, why))
	}
	return e, err
}

// Warnings describes what will not work as the policy's author seems to expect.
// Each starts with "file:line: ".
func (r *Rules) Warnings() []string { return slices.Clone(r.warnings) }

// Binaries returns the listed paths that are not globs, with symlinks resolved,
// sorted. Some may not exist.
func (r *Rules) Binaries() []string {
	var paths []string
	for _, e := range r.entries {
		for _, b := range e.binaries {
			if b.resolved != "" {
				paths = append(paths, b.resolved)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Names reports whether some endpoint's host matches h, on any port and for any
// binary. Endpoints without a host do not count.
func (r *Rules) Names(h Host) bool {
	for _, entry := range r.entries {
		for _, e := range entry.endpoints {
			if e.names(h) {
				return true
			}
		}
	}
	return false
}

// Empty reports whether no connection can be allowed, because no entry has both
// an endpoint and a binary.
func (r *Rules) Empty() bool {
	return !r.Open() && !slices.ContainsFunc(r.entries, func(e *entry) bool { return len(e.endpoints) > 0 && len(e.binaries) > 0 })
}

// names reports whether the endpoint's own host matches h. Reaching this
// machine takes an endpoint that says so outright.
func (e *endpoint) names(h Host) bool {
	switch {
	case h.text == "":
		return false
	case e.exact.text != "":
		return e.exact == h || e.exact.localhost() && h.localhost()
	default:
		return e.Host != "" && !h.local() && e.wildcard.Match(h.text)
	}
}

func (e *endpoint) matches(h Host, port uint16) bool {
	if !e.Ports.Has(port) {
		return false
	}
	if e.Host == "" { // allowed_ips alone decides, once the host has been resolved
		return h.text != "" && !h.local()
	}
	return e.names(h)
}
