package learn

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func (l *Learner) grantNetwork(v records.Violation) error {
	c, ok := advice.ConnectionOf(v)
	if !ok {
		return refusal("Its target is not a host and port.")
	}
	if why := advice.Unwritable(v.Binary); why != "" {
		return refusal("Its program's path " + why + ".")
	}
	if v.Kind == records.HTTP {
		_, rest, _ := strings.Cut(v.Target, "/")
		return l.grantRequest(c, netrules.Request{Method: v.Operation, Target: "/" + rest}, v.Fix)
	}
	d := l.network.Decide(c)
	if d.Allowed {
		return nil
	}
	v.Policies = d.Policies
	v.Reason = d.Reason
	offered := l.adviser.Advise(v, d.Lacks)
	if offered.Grant.Empty() || offered.NeedsPerson != "" {
		return refusal(cmp.Or(offered.NeedsPerson, offered.Reason))
	}
	// Two grants for one host can clash, so this is tried beside the others.
	learned, err := l.grants()
	if err != nil {
		return err
	}
	if err := l.admits(learned, offered.Grant.Fix()); err != nil {
		return err
	}
	l.presets.add(offered.Grant.Presets)
	if endpoints := offered.Grant.Endpoints(); len(endpoints) > 0 {
		l.endpoints[c.Binary] = append(l.endpoints[c.Binary], endpoints...)
	}
	return nil
}

// endpointsOf reads a fix as strictly as a policy, since it may come from a record.
func endpointsOf(fix string) []policies.Endpoint {
	p, err := policies.Parse("fix", []byte(fix))
	if err != nil || len(p.Network) != 1 {
		return nil
	}
	return p.Network[0].Endpoints
}

// connectionFor finds how a request's connection was allowed: by the base, or by
// what has been learned since.
func (l *Learner) connectionFor(c netrules.Connection) (netrules.Decision, error) {
	if d := decideWithAnyAncestor(l.network, c); d.Allowed {
		return d, nil
	}
	grants, err := l.grants()
	if err != nil {
		return netrules.Decision{}, err
	}
	policy, err := l.load(grants)
	if err != nil {
		return netrules.Decision{}, err
	}
	learned, err := netrules.Compile(policy, l.workdir, l.home)
	if err != nil {
		return netrules.Decision{}, err
	}
	return decideWithAnyAncestor(learned, c), nil
}

// decideWithAnyAncestor is for records, which do not say which ancestor had the grant.
func decideWithAnyAncestor(rules *netrules.Rules, c netrules.Connection) netrules.Decision {
	d := rules.Decide(c)
	for _, listed := range rules.Binaries() {
		if !d.Allowed {
			d = rules.Decide(netrules.Connection{Binary: c.Binary, Ancestors: []string{listed}, Host: c.Host, Port: c.Port})
		}
	}
	return d
}

// grantRequest adds a rule to an endpoint that is already inspected.
func (l *Learner) grantRequest(c netrules.Connection, r netrules.Request, recordedFix string) error {
	d, err := l.connectionFor(c)
	if err != nil {
		return err
	}
	if !d.Allowed {
		return refusal("The base policy does not list this endpoint; give the policy of the recorded run as --policy.")
	}
	verdict := d.DecideRequest(r)
	switch verdict.Endpoint.Protocol {
	case policies.WebSocket:
		r.Upgrade = true
		verdict = d.DecideRequest(r)
	case policies.GraphQL, policies.JSONRPC, policies.MCP:
		return l.grantCall(c, verdict, recordedFix)
	}
	if verdict.Decision == records.Allow {
		return nil
	}
	if endpoints := verdict.Lacks.Endpoints(); endpoints != nil {
		return l.addEndpoints(c, endpoints)
	}
	return refusal("No grant allows it: " + verdict.Reason)
}

// grantCall is the one use of a record's fix, as nothing else says what the body
// held. It takes one literal name from there, and binds it to the target's path.
func (l *Learner) grantCall(c netrules.Connection, verdict netrules.Verdict, recordedFix string) error {
	e := *verdict.Endpoint
	recorded := endpointsOf(recordedFix)
	if len(recorded) != 1 || recorded[0].Protocol != e.Protocol || len(recorded[0].Rules) != 1 || !namesOneCall(e.Protocol, recorded[0].Rules[0].Allow) {
		return refusal("Its record does not name one call.")
	}
	scope, err := glob.Compile(cmp.Or(e.Path, "**"), '/')
	if err != nil || !scope.Match(verdict.Path) || strings.ContainsAny(verdict.Path, wildcards+"$") || records.Printable(verdict.Path) != verdict.Path {
		return refusal("Its path is not a plain one within the base policy's endpoint.")
	}
	rule := recorded[0].Rules[0].Allow
	e.Host = c.Host.String()
	e.Ports = []uint16{c.Port}
	e.Path = verdict.Path
	e.Access = ""
	e.DenyRules = nil
	e.Rules = []policies.AllowRule{{Allow: policies.Rule{Method: rule.Method, Tool: rule.Tool, Operation: rule.Operation}}}
	if e.MCP != nil {
		e.MCP = &policies.MCPOptions{MaxBodyBytes: e.MCP.MaxBodyBytes, StrictToolNames: e.MCP.StrictToolNames, Versions: e.MCP.Versions}
	}
	return l.addEndpoints(c, []policies.Endpoint{e})
}

const wildcards = `*?[]{}\`

func namesOneCall(protocol policies.Protocol, r policies.Rule) bool {
	names := append([]string{r.Method, r.Type, r.Name}, r.Fields...)
	if r.Tool != nil {
		names = append(names, r.Tool.Any...)
	}
	switch all := strings.Join(names, ""); {
	case strings.ContainsAny(all, wildcards) || records.Printable(all) != all:
		return false
	case protocol == policies.GraphQL:
		return r.Type != "" && len(r.Fields) > 0
	case protocol == policies.MCP && r.Method == "tools/call":
		return r.Tool != nil && len(r.Tool.Any) == 1
	}
	return r.Method != "" && r.Tool == nil
}

func (l *Learner) addEndpoints(c netrules.Connection, endpoints []policies.Endpoint) error {
	if doubt := advice.DoubtAboutProgram(c.Binary); doubt != "" {
		return refusal(doubt)
	}
	if l.adviser.UsesCredential(c, endpoints) {
		return refusal("It would let a new program use a credential.")
	}
	l.endpoints[c.Binary] = append(l.endpoints[c.Binary], endpoints...)
	return nil
}

// mergeEndpoints joins those that differ only in their rules, and then those
// that differ only in their port.
func mergeEndpoints(endpoints []policies.Endpoint) []policies.Endpoint {
	endpoints = join(endpoints, func(e *policies.Endpoint) { e.Rules = nil }, func(into *policies.Endpoint, e policies.Endpoint) {
		into.Rules = slices.Concat(into.Rules, e.Rules)
	})
	for i := range endpoints {
		endpoints[i].Rules = foldRules(endpoints[i].Rules)
	}
	return join(endpoints, func(e *policies.Endpoint) { e.Ports = nil }, func(into *policies.Endpoint, e policies.Endpoint) {
		into.Ports = slices.Sorted(slices.Values(slices.Concat(into.Ports, e.Ports)))
	})
}

// join groups the endpoints that read the same once ignore has cleared a field.
func join(endpoints []policies.Endpoint, ignore func(*policies.Endpoint), add func(into *policies.Endpoint, e policies.Endpoint)) (joined []policies.Endpoint) {
	groups := map[string]*policies.Endpoint{}
	for _, e := range endpoints {
		rest := e
		ignore(&rest)
		if key := keyOf(rest); groups[key] == nil {
			groups[key] = &e
		} else {
			add(groups[key], e)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		joined = append(joined, *groups[key])
	}
	return joined
}

// foldRules drops repeats, and replaces GETs of sibling paths with one. A method
// that changes something keeps its exact path.
func foldRules(rules []policies.AllowRule) (folded []policies.AllowRule) {
	siblings := map[string]set{}
	parent := func(r policies.Rule) string {
		dir, last := path.Split(r.Path)
		if r.Method != http.MethodGet || r.Query != nil || len(dir) <= 1 || last == "" || strings.ContainsAny(r.Path, wildcards) {
			return ""
		}
		return dir
	}
	for _, r := range rules {
		if dir := parent(r.Allow); siblings[dir] != nil {
			siblings[dir][r.Allow.Path] = true
		} else if dir != "" {
			siblings[dir] = set{r.Allow.Path: true}
		}
	}
	distinct := map[string]policies.AllowRule{}
	for _, r := range rules {
		if dir := parent(r.Allow); len(siblings[dir]) >= foldAt {
			r.Allow.Path = dir + "*"
		}
		distinct[keyOf(r)] = r
	}
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		folded = append(folded, distinct[key])
	}
	return folded
}

// keyOf leaves out where a value was written, which its encoding does not hold.
func keyOf[T policies.Endpoint | policies.AllowRule](value T) string {
	key, _ := json.Marshal(value) // plain data
	return string(key)
}
