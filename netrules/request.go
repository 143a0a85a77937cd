package netrules

import (
	"errors"
	"fmt"
	"mime"
	"net/textproto"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Request is an HTTP request on an allowed connection.
type Request struct {
	Method string
	Target string // the path and query, as they were sent
	Header textproto.MIMEHeader
	// Upgrade means that it opens a WebSocket.
	Upgrade bool
	// Body returns the body, or any more than limit bytes of it. It is called
	// only where the verdict depends on the body. Nil means none.
	Body func(limit int64) ([]byte, error)
}

func (r Request) hasBody() bool {
	if r.Body == nil {
		return false
	}
	body, err := r.Body(0)
	return err != nil || len(body) > 0
}

// checkPathOverride refuses the headers that some frameworks route by, in place of the path.
func (r Request) checkPathOverride() error {
	for _, name := range [...]string{"X-Original-Url", "X-Rewrite-Url"} {
		if !every(r.Header[name], func(target string) bool { return target == r.Target }) {
			return fmt.Errorf("its %s header names another path", name)
		}
	}
	return nil
}

// Verdict is the answer for one request. The zero value refuses.
type Verdict struct {
	// Decision is Warn for a request that breaks the rules of an endpoint under audit.
	Decision records.Decision
	Policies []string // the deciding rules, as "file:line"
	Reason   string   // empty when the request is allowed
	Lacks    grant.Grant

	// Path is what must be forwarded if the request passes: the path as it was
	// sent, or that without its dot segments. Otherwise it is what was refused.
	Path string
	// Untouched means that nothing depended on the path, so it may go as it was sent.
	Untouched bool
	// Entry is the name of the entry that holds Endpoint, which set the protocol.
	Entry    string
	Endpoint *policies.Endpoint
	// Credentials names those that may be added to the request.
	Credentials []string
	// Signing is set if the request must be signed.
	Signing *Signing
	// Middlewares are the built-in ones that the request must go through.
	Middlewares []*policies.Middleware
	// MiddlewareFailed means that this is why the request is refused.
	MiddlewareFailed bool
	// Governed is set if the tool policy must pass the request too.
	Governed *ServerRequest
}

// Passes reports whether the request may be forwarded.
func (v Verdict) Passes() bool { return v.Decision == records.Allow || v.Decision == records.Warn }

// Inspects reports whether each request on the connection must pass
// DecideRequest, because rules or credentials depend on it.
func (d Decision) Inspects() bool {
	if !d.Allowed || d.Raw() {
		return false
	}
	if len(d.middlewares()) > 0 || slices.ContainsFunc(d.matched, (*endpoint).Signs) {
		return true
	}
	return slices.ContainsFunc(d.matched, (*endpoint).Inspected) || len(d.bindings()) > 0 || d.governed()
}

// Raw reports whether the policy says that the connection need not be HTTP.
func (d Decision) Raw() bool {
	return len(d.matched) > 0 && every(d.matched, (*endpoint).Raw)
}

// DecideRequest judges a request on the connection that d allows.
func (d Decision) DecideRequest(r Request) Verdict {
	if !d.Allowed {
		return Verdict{Decision: records.Deny, Policies: d.Policies, Reason: d.Reason, Lacks: d.Lacks, Path: rawPath(r)}
	}
	t, err := parseTarget(r.Target)
	v := d.decideTarget(r, t, err)
	if v.Decision == records.Allow || err != nil || t.Resolved == t.Sent {
		return v
	}
	// A server that does not resolve dot segments could read it as something
	// that the rules refuse. Resolving them first leaves it no choice.
	t, err = parseTarget(t.Resolved + strings.TrimPrefix(r.Target, t.Sent))
	return d.decideTarget(r, t, err)
}

// decideTarget judges a request whose target parsed as t, or failed to with parseErr.
func (d Decision) decideTarget(r Request, t sentTarget, parseErr error) Verdict {
	j := d.newJudgement(r)
	bindings := d.bindings()
	credentialNeedsPath := slices.ContainsFunc(bindings, func(b binding) bool { return b.Path != "" })
	j.Untouched = len(j.inspected) == 0 && !d.governed() && !credentialNeedsPath
	if !j.Untouched {
		j.judgeTarget(t, parseErr)
	}
	if !j.Passes() {
		return j.Verdict
	}
	for _, b := range bindings {
		// Not holds: a secret goes only to paths that its glob plainly names.
		if b.Path == "" || every(t.Readings, b.rules().scope.Match) {
			j.Credentials = append(j.Credentials, b.credential)
		}
	}
	j.selectMiddlewares()
	if j.Passes() {
		j.planSigning()
	}
	return j.Verdict
}

// DecideText judges the client's text messages on the WebSocket that r opened.
func (d Decision) DecideText(r Request) Verdict {
	r.Method = websocketText
	r.Header = nil
	return d.DecideRequest(r)
}

func rawPath(r Request) string {
	path, _, _ := strings.Cut(r.Target, "?")
	return path[:min(len(path), maxPathBytes)]
}

var errEncodedSlash = errors.New("the path has an encoded slash, which servers read differently; set allow_encoded_slash on the endpoint if it needs them")

// judgement is a verdict in the making.
type judgement struct {
	Verdict
	d         Decision
	request   Request
	inspected []*endpoint
	pool      []*endpoint // those whose path matches
}

// newJudgement starts from a verdict that allows the request.
func (d Decision) newJudgement(r Request) *judgement {
	j := &judgement{d: d, request: r}
	j.Verdict = Verdict{Decision: records.Allow, Policies: d.Policies, Path: rawPath(r)}
	j.use(d.matched[0])
	for _, e := range d.matched {
		if e.Inspected() && !d.Raw() {
			j.inspected = append(j.inspected, e)
		}
	}
	return j
}

func (j *judgement) judgeTarget(t sentTarget, parseErr error) {
	if len(t.Readings) > 0 {
		j.Path = t.Readings[0]
	}
	err := parseErr
	if err == nil {
		err = j.applyRules(t)
	}
	if err != nil {
		// Even under audit: we cannot say what such a request would do.
		j.denyOutright(j.Endpoint.Source, fmt.Sprintf("The request to %s cannot be judged, so it is refused: %v.", j.where(), err))
	}
	if j.Passes() {
		j.Path = t.Sent
	}
}

// applyRules fails if the request cannot be judged.
func (j *judgement) applyRules(t sentTarget) error {
	if err := j.request.checkPathOverride(); err != nil {
		return err
	}
	if err := j.judgeReadings(t); err != nil {
		return err
	}
	if j.Passes() && j.d.governed() {
		return j.govern(t)
	}
	return nil
}

// denyOutright refuses the request even under audit, and offers no fix.
func (j *judgement) denyOutright(by, reason string) {
	j.Decision = records.Deny
	j.Policies = []string{by}
	j.Reason = reason
	j.Lacks = grant.Grant{}
}

func (j *judgement) use(e *endpoint) {
	j.Entry = e.entry.name
	j.Endpoint = &e.Endpoint
}

func (j *judgement) where() string { return j.d.connection.Host.withPort(j.d.connection.Port) }

// judgeReadings keeps the strictest verdict on what the target could mean, so
// that it can be forwarded as it was sent.
func (j *judgement) judgeReadings(t sentTarget) error {
	if len(j.inspected) == 0 {
		return nil
	}
	unjudged := *j
	err := j.judge(t.readAs(t.Readings[0]))
	for _, path := range t.Readings[1:] {
		if err != nil || !j.Passes() {
			return err
		}
		other := unjudged
		other.Path = path
		err = other.judge(t.readAs(path))
		if err == nil && other.Endpoint.Protocol != j.Endpoint.Protocol {
			err = errors.New("servers differ on which endpoint its path belongs to")
		}
		j.adoptIfStricter(other, t)
	}
	if err == nil && j.Passes() {
		j.denyAnyMeaning(unjudged, t)
	}
	return err
}

// denyAnyMeaning holds the deny rules against what only some servers would make of the target.
func (j *judgement) denyAnyMeaning(unjudged judgement, t sentTarget) {
	for _, meaning := range t.everyMeaning()[1:] {
		other := unjudged
		other.Path = meaning.path
		other.choose(meaning.path)
		for _, method := range j.request.methods() {
			if other.denies(httpAction{method, meaning}) {
				j.adoptIfStricter(other, t)
			}
		}
	}
}

func (j *judgement) adoptIfStricter(other judgement, t sentTarget) {
	if other.Decision == records.Allow || other.Decision == j.Decision || !j.Passes() {
		return
	}
	*j = other
	j.Reason += fmt.Sprintf(" Some servers would read the request for %.300q that way.", t.Sent)
}

// denies refuses the request if a deny rule matches the action.
func (j *judgement) denies(a action) bool {
	denying := j.find(a, true)
	if denying != nil {
		j.refuse([]string{denying.Source}, fmt.Sprintf("%s on %s is forbidden by the deny rule at %s.", a, j.where(), denying.Source))
	}
	return denying != nil
}

func (j *judgement) judge(t target) error {
	scoped := j.choose(t.path)
	if t.encodedSlash && !j.Endpoint.AllowEncodedSlash {
		return errEncodedSlash
	}
	plain := httpAction{strings.ToUpper(j.request.Method), t}
	if !scoped {
		j.refuse(sources(j.inspected), fmt.Sprintf("%s is outside the path of every endpoint for %s.", plain, j.where()))
		if len(j.inspected) > 1 {
			j.Decision = records.Deny // there is no telling whose enforcement applies
		}
		return nil
	}
	actions, err := j.actions(plain)
	if err != nil {
		return err
	}
	// MCP's stream and responses need no rule, but they do need an endpoint's path.
	if len(actions) == 0 && !slices.ContainsFunc(j.pool, func(e *endpoint) bool { return e.Protocol == policies.MCP }) {
		actions = []action{uncovered{plain}}
	}
	// A deny rule for the method and path holds whatever the body says.
	if slices.ContainsFunc(append([]action{plain}, actions...), j.denies) {
		return nil
	}
	var allowing []string
	for _, a := range actions {
		found := j.find(a, false)
		if found == nil {
			j.refuse(sources(j.pool), fmt.Sprintf("No rule allows %s on %s%s.", a, j.where(), j.alternatives(a)))
			j.Lacks = j.fix(a)
			return nil
		}
		if !slices.Contains(allowing, found.Source) {
			allowing = append(allowing, found.Source)
		}
	}
	if allowing != nil {
		j.Policies = allowing
	}
	return nil
}

// choose picks the endpoint with the most specific path, and pools all that match.
func (j *judgement) choose(path string) (found bool) {
	j.use(j.inspected[0])
	best := -1
	for _, e := range j.inspected {
		if !e.holds(path) {
			continue
		}
		j.pool = append(j.pool, e)
		rank := len(e.Path) - strings.Count(e.Path, "*")
		if rank > best {
			best = rank
			j.use(e)
		}
	}
	return best >= 0
}

// holds reports whether a request lies within the endpoint's path. As in OpenShell,
// and unlike in a rule, "*" crosses slashes and "/a/**" takes in "/a" itself.
func (e *endpoint) holds(path string) bool {
	scope := e.rules().looseScope
	if e.rules().scope.Match(path) || scope.Match(flatten(path)) {
		return true
	}
	return strings.HasSuffix(e.Path, "/**") && scope.Match(flatten(path+"/"))
}

// actions returns what the request does. All must be allowed.
func (j *judgement) actions(plain httpAction) ([]action, error) {
	r := j.request
	protocol := j.Endpoint.Protocol
	actions := []action{plain}
	for _, method := range r.methods()[1:] {
		actions = append(actions, httpAction{method, plain.target})
	}
	switch {
	case protocol == policies.WebSocket && !r.Upgrade:
		return nil, errors.New("the endpoint takes only WebSocket upgrades")
	// A server that upgrades without reading the body takes it for the first
	// frames, which we would not have seen. See TestWebSocketTakesOnlyBareUpgrades.
	case protocol == policies.WebSocket && r.hasBody():
		return nil, errors.New("a WebSocket upgrade takes no body")
	case plain.readBy(protocol):
		return actions, nil
	case r.Upgrade || len(actions) > 1:
		return nil, fmt.Errorf("a %s endpoint takes no upgrade and no method override", protocol)
	}
	body, err := j.body(j.Endpoint.BodyLimit())
	switch {
	case err != nil:
		return nil, err
	case protocol == policies.GraphQL:
		return graphQLActions(j.Endpoint, plain, body)
	}
	return rpcActions(j.Endpoint, plain, r.Header, body)
}

func (j *judgement) body(limit int64) (body []byte, err error) {
	header := j.request.Header
	if j.request.Body != nil {
		body, err = j.request.Body(limit)
	}
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	charset := strings.ToLower(parameters["charset"])
	repeated := len(header["Content-Type"]) > 1
	malformed := kind == "" && header["Content-Type"] != nil
	switch {
	case err != nil:
		return nil, errors.New("its body broke off")
	case int64(len(body)) > limit:
		return nil, fmt.Errorf("its body is over the endpoint's limit of %d bytes", limit)
	case len(body) == 0:
		return nil, nil
	case header["Content-Encoding"] != nil:
		return nil, errors.New("its body is compressed")
	case repeated || malformed || (charset != "" && charset != "utf-8"):
		return nil, errors.New("its Content-Type is repeated or malformed, or names a charset other than UTF-8")
	// One body can be both valid JSON and a form that says something else.
	case !strings.Contains(kind, "json") && (j.Endpoint.Protocol == policies.GraphQL || strings.HasPrefix(kind, "multipart/")):
		return nil, errors.New("its Content-Type must be application/json")
	}
	return body, nil
}

func (j *judgement) find(a action, deny bool) *rule {
	for _, e := range j.pool {
		rules := e.rules().allow
		if deny {
			rules = e.rules().deny
		}
		for i := range rules {
			if a.readBy(e.Protocol) && a.matches(&rules[i], deny) {
				return &rules[i]
			}
		}
	}
	return nil
}

func (j *judgement) refuse(by []string, reason string) {
	j.Decision = records.Deny
	j.Policies = by
	j.Reason = reason
	if len(by) == 0 {
		j.Policies = []string{j.Endpoint.Source}
	}
	if j.Endpoint.Enforcement == "audit" {
		j.Decision = records.Warn
	}
}

// alternatives tells a model what it could do instead.
func (j *judgement) alternatives(a action) string {
	var allowed []string
	for _, e := range j.pool {
		for _, r := range e.rules().allow {
			if a.readBy(e.Protocol) {
				allowed = append(allowed, r.String())
			}
		}
	}
	if allowed == nil {
		return ""
	}
	return "; the policy allows " + enumerate(allowed)
}

// fix copies the endpoint's settings, since an overlapping one must agree with them.
func (j *judgement) fix(a action) grant.Grant {
	if !a.readBy(j.Endpoint.Protocol) {
		return grant.Grant{}
	}
	spec := *j.Endpoint
	spec.Access = ""
	spec.DenyRules = nil
	spec.Rules = []policies.AllowRule{{Allow: a.allowing()}}
	if spec.MCP != nil {
		spec.MCP = &policies.MCPOptions{MaxBodyBytes: spec.MCP.MaxBodyBytes, StrictToolNames: spec.MCP.StrictToolNames, Versions: spec.MCP.Versions}
	}
	proposed := &endpoint{Endpoint: spec}
	proposed.init()
	// An action whose name cannot be written as a rule gets no fix.
	if rules := proposed.rules(); !proposed.holds(j.Path) || spec.Rules[0].Allow.Method == "*" || !a.matches(&rules.allow[0], false) {
		return grant.Grant{}
	}
	return j.d.rules.fix(j.d.connection, []*endpoint{proposed})
}
