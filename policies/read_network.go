package policies

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/internal/base/glob"
)

const defaultMaxBodyBytes = 64 << 10

func readNetwork(v value) []Entry {
	var entries []Entry
	for _, item := range v.pairs() {
		entries = append(entries, readEntry(item))
	}
	return entries
}

func readEntry(v value) Entry {
	entry := Entry{Key: v.name, Source: v.keyAt.source()}
	if strings.HasPrefix(entry.Key, "_provider_") {
		v.d.fail(v.keyAt, "keys that start with _provider_ are reserved", "rename the entry")
	}
	v.name = fmt.Sprintf("entry %.80q", entry.Key)
	s := v.section()
	entry.Name = cmp.Or(s.get("name").text(), entry.Key)
	for _, item := range s.get("endpoints").list() {
		// An endpoint with errors would only add false ones when compared with others.
		before := len(v.d.errors)
		if e := readEndpoint(item); len(v.d.errors) == before {
			entry.Endpoints = append(entry.Endpoints, e)
		}
	}
	entry.Binaries = paths(s.get("binaries"), readBinary)
	s.close()
	if s.lacks("binaries") {
		v.d.advise(v.keyAt, v.name+" lists no binaries, so it allows nothing",
			`add "binaries: [{path: /usr/bin/curl}]"; the path "/**" means any program`)
	}
	if s.lacks("endpoints") {
		v.d.advise(v.keyAt, v.name+" lists no endpoints, so it allows nothing", `add "endpoints: [{host: example.com, port: 443}]"`)
	}
	return entry
}

func readBinary(v value) Path {
	if v.node.Kind == yaml.ScalarNode {
		v.failType("a map holding path", fmt.Sprintf("write {path: %.80q}", v.node.Value))
		return Path{}
	}
	s := v.section()
	at := s.get("path")
	if harness := s.get("harness"); harness.flag() {
		harness.advise("harness is obsolete and has no effect", "remove it")
	}
	s.close()
	if s.lacks("path") {
		v.fail("a binary needs a path", "")
	}
	p := fixedPath(anyPath)(at)
	switch {
	case p.Text != "" && !p.Anchored() && !strings.HasPrefix(p.Text, "**"):
		at.advise(fmt.Sprintf("binary %q is not an absolute path, so it matches nothing", p.Text), "PATH is not searched; give the full path")
	case strings.Contains(p.Text, "*"):
		warnGlob(at, p.Text)
	case strings.HasSuffix(p.Text, "/"):
		at.fail(fmt.Sprintf("binary %q is a directory, so it matches nothing", p.Text), fmt.Sprintf("write %q", p.Text+"**"))
	case strings.ContainsAny(p.Text, "?[,"):
		at.advise(fmt.Sprintf("binary %q has no *, so it is taken literally", p.Text), "list each program")
	}
	return p
}

// warnGlob is checkGlob for the patterns that OpenShell loads regardless.
func warnGlob(v value, pattern string) {
	if _, err := glob.Compile(pattern, '/'); err != nil {
		v.advise(fmt.Sprintf("%q matches nothing, because %v", pattern, err), "put a backslash before a character that is meant literally")
	}
}

func readEndpoint(v value) Endpoint {
	v.name = "an endpoint"
	s := v.section()
	host := s.get("host")
	e := Endpoint{
		Host:       checkHost(host, host.text()),
		AnyHost:    s.get("any_host").flag(),
		Ports:      readPorts(s.get("port"), s.get("ports")),
		AllowedIPs: collect(s.get("allowed_ips"), value.text),
		Source:     v.at.source(),
		at:         v.at,
	}
	before := len(v.d.errors)
	e.readInspection(s)
	e.readCredentials(s)
	e.readBodyOptions(s)
	s.close()
	// After a mistyped key or protocol, checks across keys would mislead.
	if len(v.d.errors) == before {
		e.checkProtocol(s)
	}
	if len(v.d.errors) == before && e.Rate != "" && (!e.Inspected() || e.Raw()) {
		s.peek("rate").fail("rate counts requests, and this endpoint's are not read", `add "protocol: rest" and "access: full", without "tls: skip"`)
	}
	e.checkSigning(s)
	if e.AnyHost {
		checkAnyHost(s)
	} else if s.lacks("host", "allowed_ips") {
		v.fail("an endpoint needs a host or allowed_ips", "")
	}
	if s.lacks("port", "ports") {
		v.fail("an endpoint needs a port from 1 to 65535", `add "port: 443"`)
	}
	e.checkTrailingDot(host)
	e.checkRanges(s.peek("allowed_ips"))
	return e
}

// checkTrailingDot finds a host that no run connects to, as lookups drop the dot.
func (e *Endpoint) checkTrailingDot(host value) {
	bare, dotted := strings.CutSuffix(e.Host, ".")
	if !dotted || e.Protocol == TCP { // which has its own error
		return
	}
	report := host.advise
	if e.Inspected() {
		report = host.fail // a wildcard could let the same requests through unchecked
	}
	report(fmt.Sprintf("no connection has the host %q", e.Host), fmt.Sprintf("write %q", bare))
}

func checkHost(v value, text string) string {
	if text == "" {
		return ""
	}
	if strings.HasPrefix(text, "!") {
		v.fail(fmt.Sprintf("host %.80q does not leave a host out", text), "list it under denied_hosts")
		return ""
	}
	if mended := withoutPlaceholders(text); mended != text && !strings.Contains(text, "${") {
		v.fail(fmt.Sprintf("host %.80q has a placeholder", text), fmt.Sprintf("write %.80q", mended))
		return ""
	}
	if strings.Contains(text, "*") {
		host := strings.ToLower(text)
		if _, err := glob.CompileHost(host); err != nil {
			v.fail(fmt.Sprintf("host %.80q is not valid: %v", text, err), `"*.example.com" takes one label, and "**.example.com" one or more; for every public host, write any_host: true`)
		}
		return host
	}
	host, err := glob.CanonicalHost(text)
	if err != nil {
		v.fail(fmt.Sprintf("host %.80q is not valid: %v", text, err), "give an ASCII name or an IP address, with no scheme, port or path")
	}
	return host
}

func (e *Endpoint) checkRanges(v value) {
	ranges, err := e.Ranges()
	switch {
	case err != nil:
		v.advise(fmt.Sprintf("%v, so every connection to this endpoint fails", err), "list ranges such as 10.0.0.0/8")
	case len(ranges) > 0 && glob.IsLocalHost(e.Host) && !isGatewayAlias(e.Host):
		v.warn(fmt.Sprintf("%q reaches this host's loopback whatever allowed_ips says", e.Host), "remove allowed_ips")
	}
}

func (e *Endpoint) readInspection(s *section) {
	protocol := s.get("protocol")
	tls := s.get("tls")
	scope := s.get("path")
	e.Protocol = Protocol(protocol.foldedWord("tcp", "rest", "websocket", "graphql", "mcp", "json-rpc", "sql"))
	if e.Protocol == "sql" {
		protocol.fail("protocol sql is not supported", "use tcp, which allows the connection without reading it")
	}
	e.TLS = tls.word("skip", "terminate", "passthrough")
	if e.TLS != "" && e.TLS != "skip" {
		tls.advise(fmt.Sprintf("tls: %s is deprecated and acts as the default", e.TLS), "remove it")
	}
	e.Path = scope.text()
	if e.Path != "" && e.Path != "**" && e.Path[0] != '/' {
		scope.fail(fmt.Sprintf("path %q must be ** or start with /", e.Path), "")
	}
	warnGlob(scope, e.Path)
	if strings.HasPrefix(e.Path, "/") {
		foreignPath(e.Path).reportAt(s.d, scope.at)
	}
	e.Enforcement = s.get("enforcement").word("enforce", "audit")
	e.Access = s.get("access").word("read-only", "read-write", "full")
	for _, item := range s.get("rules").list() {
		e.Rules = append(e.Rules, AllowRule{Allow: readAllowRule(item)})
	}
	for _, item := range s.get("deny_rules").list() {
		rule := readRule(item)
		rule.Path = deniedPath(rule.Path)
		e.DenyRules = append(e.DenyRules, rule)
	}
	e.Rate = readRate(s.get("rate"))
	e.AllowEncodedSlash = s.get("allow_encoded_slash").flag()
	e.FollowRedirects = s.get("follow_redirects").flag()
}

func (e *Endpoint) readCredentials(s *section) {
	e.WebSocketCredentialRewrite = s.get("websocket_credential_rewrite").flag()
	e.RequestBodyCredentialRewrite = s.get("request_body_credential_rewrite").flag()
	e.AllowUninspectedCredentials = s.get("allow_uninspected_credentials").flag()
	if v := s.get("credential_binding"); !v.blank() {
		binding := v.section()
		e.CredentialBinding = &CredentialBinding{Provider: binding.get("provider").text()}
		binding.close()
		if binding.lacks("provider") {
			v.fail("credential_binding needs a provider", "")
		}
	}
	e.readSigning(s)
}

func (e *Endpoint) readBodyOptions(s *section) {
	e.PersistedQueries = s.get("persisted_queries").word("deny", "allow_registered")
	for _, v := range s.get("graphql_persisted_queries").pairs() {
		if e.GraphQLPersistedQueries == nil {
			e.GraphQLPersistedQueries = map[string]Operation{}
		}
		item := v.section()
		e.GraphQLPersistedQueries[v.name] = readOperation(item)
		item.close()
		if item.lacks("operation_type") || item.lacks("fields") {
			v.fail(fmt.Sprintf("persisted query %.80q needs operation_type and fields", v.name), "")
		}
	}
	e.GraphQLMaxBodyBytes = uint32(s.get("graphql_max_body_bytes").number(0, math.MaxUint32))
	if v := s.get("json_rpc"); !v.blank() {
		options := v.section()
		e.JSONRPC = &JSONRPCOptions{MaxBodyBytes: readBodyLimit(options)}
		options.close()
	}
	if v := s.get("mcp"); !v.blank() {
		options := v.section()
		e.MCP = &MCPOptions{
			MaxBodyBytes:         readBodyLimit(options),
			AllowAllKnownMethods: options.get("allow_all_known_mcp_methods").flag(),
		}
		e.MCP.Versions = readMCPVersions(options.get("versions"))
		if strict := options.get("strict_tool_names"); !strict.blank() {
			e.MCP.StrictToolNames = new(strict.flag())
		}
		options.close()
	}
}

func readMCPVersions(v value) []string {
	// Removing the last item must not allow every revision.
	if v.written() && !v.given() {
		v.fail("versions is empty", "list the MCP revisions to allow, or remove it to allow any")
	}
	versions := collect(v, func(item value) string { return item.word("2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28") })
	slices.Sort(versions)
	return versions
}

func readBodyLimit(s *section) uint32 {
	return cmp.Or(uint32(s.get("max_body_bytes").number(0, math.MaxUint32)), defaultMaxBodyBytes)
}

func readAllowRule(v value) Rule {
	const hint = `write "- allow: {method: GET, path: /a}"`
	s := v.section()
	allow := s.get("allow")
	if !s.broken && !allow.written() {
		v.fail("an item of rules must be a map holding only allow", hint)
		return Rule{}
	}
	s.close()
	return readRule(allow)
}

func readRule(v value) Rule {
	v.name = "a rule"
	s := v.section()
	scope := s.get("path")
	r := Rule{Method: s.get("method").text(), Path: scope.text(), Operation: readOperation(s), Source: v.at.source(), at: v.at}
	warnGlob(scope, r.Path)
	for _, item := range s.get("query").pairs() {
		if r.Query == nil {
			r.Query = map[string]Matcher{}
		}
		r.Query[item.name] = readMatcher(item)
	}
	tool := s.get("tool")
	if tool.written() && !isNull(tool.node) {
		r.Tool = new(readMatcher(tool))
	}
	params := s.get("params").section()
	if name := params.get("name"); name.written() {
		if r.Tool != nil {
			tool.warn("tool has no effect beside params.name", "keep one of them")
		}
		r.Tool = new(readMatcher(name))
	}
	params.close()
	s.get("command").unsupported()
	s.close()
	return r
}

func readOperation(s *section) Operation {
	name := s.get("operation_name")
	op := Operation{
		Type:   s.get("operation_type").foldedWord("query", "mutation", "subscription"),
		Name:   name.text(),
		Fields: collect(s.get("fields"), readPattern),
	}
	warnGlob(name, op.Name)
	return op
}

func readPattern(v value) string {
	text := v.text()
	warnGlob(v, text)
	return text
}

func readMatcher(v value) Matcher {
	const hint = "give a glob, or {any: [glob, glob]}"
	empty := fmt.Sprintf("the matcher for %.80q is empty", v.name)
	switch {
	case v.blank():
		v.fail(empty, hint)
	case v.node.Kind == yaml.SequenceNode:
		v.failType("a matcher", hint)
	case v.node.Kind == yaml.ScalarNode:
		return Matcher{Any: []string{readPattern(v)}}
	default:
		s := v.section()
		m := Matcher{Any: collect(s.get("any"), readPattern)}
		s.close()
		if s.lacks("any") {
			v.fail(empty, hint)
		}
		return m
	}
	return Matcher{}
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
