package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	globCharacters = "*?[]{}"
	toolsCall      = "tools/call"
)

// checkProtocol checks that an endpoint's keys suit its protocol.
func (e *Endpoint) checkProtocol(s *section) {
	if e.Protocol == TCP {
		e.checkTCP(s)
		return
	}
	if e.Protocol == "" && e.impliesREST() {
		e.Protocol = REST
	}
	if e.FollowRedirects && e.Protocol != REST {
		s.peek("follow_redirects").fail("follow_redirects needs protocol rest", `add "access: read-only"`)
	}
	e.checkRuleSets(s)
	switch e.Protocol {
	case "":
		e.warnUninspected(s)
		return
	case REST, WebSocket:
		e.checkHTTP(s)
	case GraphQL:
		e.checkGraphQL(s.d)
	case JSONRPC:
		e.checkJSONRPC(s)
	case MCP:
		e.checkMCP(s)
	}
	e.checkNotation(s.d)
	e.checkDenyRules(s.d)
	e.checkPaths(s)
	e.warnOtherProtocols(s)
	e.Enforcement = cmp.Or(e.Enforcement, "enforce")
	if e.TLS != "skip" {
		return
	}
	tls := s.peek("tls")
	switch {
	case !e.restrictsRequests():
		tls.advise("with tls: skip, requests are not checked", "keep only the host, the port and tls")
	case e.Enforcement == "enforce":
		tls.fail("with tls: skip, requests are not checked, so these rules would not hold", "remove tls: skip, or keep only the host, the port and tls")
	default:
		tls.warn("with tls: skip, requests are not checked", "remove tls: skip for the rules to apply")
	}
}

// impliesREST reports whether an endpoint that names no protocol has rules.
// "access: full" beside "tls: skip" is a common way to write a plain tunnel.
func (e *Endpoint) impliesREST() bool {
	hasRules := e.Access != "" || len(e.Rules) > 0 || len(e.DenyRules) > 0
	return hasRules && (e.TLS != "skip" || e.restrictsRequests())
}

func (e *Endpoint) restrictsRequests() bool {
	return e.Access != "full" || len(e.DenyRules) > 0 || e.scoped()
}

func (e *Endpoint) scoped() bool { return e.Path != "" && e.Path != "**" && e.Path != "/**" }

func (e *Endpoint) checkTCP(s *section) {
	host := s.peek("host")
	if !host.given() || isAddress(e.Host) || strings.HasSuffix(e.Host, ".") || strings.Contains(e.Host, "_") {
		host.fail("protocol tcp needs a DNS name as its host, with no trailing dot or underscore", "remove protocol; the connection is allowed just the same")
	}
	accepted := []string{"host", "port", "ports", "protocol", "tls", "allowed_ips", "allow_uninspected_credentials"}
	for _, v := range s.pairs {
		if v.given() && !slices.Contains(accepted, v.name) {
			s.d.fail(v.keyAt, "protocol tcp does not accept "+v.name, "remove it, or use protocol rest")
		}
	}
}

func (e *Endpoint) allowRules() []Rule {
	rules := make([]Rule, len(e.Rules))
	for i, r := range e.Rules {
		rules[i] = r.Allow
	}
	return rules
}

func (e *Endpoint) allRules() []Rule { return append(e.allowRules(), e.DenyRules...) }

func (e *Endpoint) allowsAllMCP() bool {
	return e.Protocol == MCP && e.MCP != nil && e.MCP.AllowAllKnownMethods
}

// StrictToolNames reports whether an MCP tool's name must be a plain one.
func (e *Endpoint) StrictToolNames() bool {
	return e.MCP == nil || e.MCP.StrictToolNames == nil || *e.MCP.StrictToolNames
}

// MCPVersions returns the revisions of MCP that requests may use, or nil for any.
func (e *Endpoint) MCPVersions() []string {
	if e.MCP == nil {
		return nil
	}
	return e.MCP.Versions
}

func (r Rule) hasHTTP() bool    { return r.Method != "" || r.hasTarget() }
func (r Rule) hasTarget() bool  { return r.Path != "" || len(r.Query) > 0 }
func (r Rule) hasGraphQL() bool { return r.Type != "" || r.Name != "" || len(r.Fields) > 0 }
func (r Rule) saysAnything() bool {
	return r.hasHTTP() || r.hasGraphQL() || r.Tool != nil
}

func (e *Endpoint) checkRuleSets(s *section) {
	rpc := e.Protocol == JSONRPC || e.Protocol == MCP
	switch {
	case e.Access != "" && len(e.Rules) > 0:
		s.peek("access").fail("access and rules exclude each other", "keep one; deny_rules can narrow access")
	case e.Access != "" && rpc:
		s.peek("access").fail(fmt.Sprintf("protocol %s does not accept access", e.Protocol), "list the methods under rules")
	case e.allowsAllMCP():
	case len(e.Rules) == 0 && rpc:
		s.fail(fmt.Sprintf("protocol %s needs rules", e.Protocol), "list the methods to allow")
	case len(e.Rules) == 0 && e.Access == "" && len(e.DenyRules) > 0:
		s.fail(fmt.Sprintf("protocol %s needs access or rules", e.Protocol), `add "access: full" to allow whatever deny_rules leaves`)
	case len(e.Rules) == 0 && e.Access == "" && e.Protocol != "":
		s.fail(fmt.Sprintf("protocol %s needs access or rules", e.Protocol), `add "access: read-only"`)
	case len(e.Rules) > 0 && !slices.ContainsFunc(e.allowRules(), Rule.saysAnything):
		s.peek("rules").fail("every allow in rules is empty", "give each a method and a path")
	}
	if e.Protocol == MCP {
		return
	}
	for _, r := range e.allRules() {
		if r.Tool != nil {
			s.d.fail(r.at, "tool and params need protocol mcp", "")
		}
	}
	if e.MCP != nil && (e.MCP.StrictToolNames != nil || e.MCP.AllowAllKnownMethods) {
		s.peek("mcp").fail("strict_tool_names and allow_all_known_mcp_methods need protocol mcp", "")
	}
	if e.MCPVersions() != nil {
		s.peek("mcp").fail("versions needs protocol mcp", "")
	}
}

func (e *Endpoint) warnUninspected(s *section) {
	if e.scoped() && e.CredentialBinding == nil {
		s.peek("path").fail("path limits nothing on an endpoint without access or rules", `add "access: full" to allow only that path`)
		return
	}
	var idle []string
	for _, key := range [...]string{
		"path", "enforcement", "access", "allow_encoded_slash", "persisted_queries",
		"graphql_persisted_queries", "graphql_max_body_bytes", "json_rpc", "mcp",
	} {
		if s.peek(key).given() {
			idle = append(idle, key)
		}
	}
	if len(idle) > 0 {
		s.advise(fmt.Sprintf("%s has no protocol, so every request is allowed regardless of %s", e.describe(), strings.Join(idle, " and ")),
			`add access or rules to have requests checked, or keep only the host and port`)
	}
}

// warnOtherProtocols finds keys that only another protocol reads.
func (e *Endpoint) warnOtherProtocols(s *section) {
	var idle []string
	if e.Protocol != GraphQL {
		idle = append(idle, "persisted_queries", "graphql_persisted_queries", "graphql_max_body_bytes")
		for _, r := range e.allRules() {
			if r.hasGraphQL() && e.Protocol != WebSocket { // which has its own error
				s.d.fail(r.at, fmt.Sprintf("GraphQL keys have no effect with protocol %s", e.Protocol), "use protocol graphql")
			}
		}
	}
	if v := s.peek("graphql_persisted_queries"); e.Protocol == GraphQL && v.given() && e.PersistedQueries != "allow_registered" {
		s.d.advise(v.keyAt, "graphql_persisted_queries has no effect while persisted queries are denied", `add "persisted_queries: allow_registered"`)
	}
	if e.Protocol != JSONRPC && e.Protocol != MCP {
		idle = append(idle, "json_rpc", "mcp")
	} else if e.MCP != nil && e.JSONRPC != nil {
		s.peek("json_rpc").warn("json_rpc has no effect beside mcp", "set mcp.max_body_bytes")
	}
	for _, key := range idle {
		if v := s.peek(key); v.given() {
			s.d.advise(v.keyAt, fmt.Sprintf("%s has no effect with protocol %s", key, e.Protocol), "remove it")
		}
	}
}

func (e *Endpoint) checkHTTP(s *section) {
	methods := []string{"*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	if e.Protocol == WebSocket {
		methods = []string{"*", "GET", "WEBSOCKET_TEXT"}
		if len(e.GraphQLPersistedQueries) > 0 || e.PersistedQueries == "allow_registered" || slices.ContainsFunc(e.allRules(), Rule.hasGraphQL) {
			s.fail("GraphQL rules on a WebSocket are not supported", "allow its messages with the method WEBSOCKET_TEXT")
			return
		}
	}
	for _, r := range e.allowRules() {
		checkHTTPRule(s.d, r, methods, false)
	}
	for _, r := range e.DenyRules {
		checkHTTPRule(s.d, r, methods, true)
	}
}

func checkHTTPRule(d *decoder, r Rule, methods []string, denies bool) {
	report := d.advise
	if denies {
		report = d.fail
	}
	impossible := impossibleMethod(r.Method)
	misspelt := misspeltMethod(r.Method, methods)
	switch {
	case r.Method == "" || r.Path == "":
		report(r.at, "a rule without both method and path never matches", `"*" is any method, and "**" any path`)
	case slices.Contains(methods, strings.ToUpper(r.Method)):
	case strings.HasPrefix(r.Method, "!"): // checkNotation reports it
	case denies && impossible.message != "":
		impossible.reportAt(d, r.at)
	case impossible.message != "":
		d.warn(r.at, impossible.message, impossible.hint)
	case denies && misspelt.message != "":
		misspelt.reportAt(d, r.at)
	default:
		d.advise(r.at, fmt.Sprintf("%q is an unusual method", r.Method), "the usual ones are "+strings.Join(methods, ", "))
	}
}

func (e *Endpoint) checkGraphQL(d *decoder) {
	for _, r := range e.allRules() {
		if r.Type == "" {
			d.fail(r.at, "a GraphQL rule needs operation_type", "give query, mutation or subscription")
		} else if r.hasHTTP() {
			d.fail(r.at, "method, path and query do not narrow a GraphQL rule", "remove them, and scope the endpoint with its own path")
		}
	}
}

func (e *Endpoint) checkJSONRPC(s *section) {
	for _, r := range e.allRules() {
		checkNoTarget(s.d, r, JSONRPC)
		if r.Method == "" {
			s.d.fail(r.at, "a json-rpc rule needs a method", `"*" is any method`)
		} else if r.Method != "*" && strings.ContainsAny(r.Method, globCharacters) {
			s.d.fail(r.at, fmt.Sprintf("json-rpc method %q cannot be a glob", r.Method), `name each method, or use a lone "*"`)
		}
	}
}

func checkNoTarget(d *decoder, r Rule, p Protocol) {
	if r.hasTarget() {
		d.fail(r.at, fmt.Sprintf("a rule for protocol %s does not accept path or query", p), "set path on the endpoint")
	}
}

func (e *Endpoint) checkMCP(s *section) {
	if !s.peek("host").given() {
		s.fail("protocol mcp needs a host", "")
	}
	isGlob := func(text string) bool { return strings.ContainsAny(text, globCharacters) }
	perTool := slices.ContainsFunc(e.allowRules(), func(r Rule) bool { return r.Tool != nil })
	for _, r := range e.allRules() {
		checkNoTarget(s.d, r, MCP)
		switch {
		case r.Method == "" && !e.allowsAllMCP():
			s.d.fail(r.at, "an mcp rule needs a method unless allow_all_known_mcp_methods is true", `a tool is called with "method: tools/call"`)
		case isGlob(r.Method) && !strings.HasPrefix(r.Method, "tools/"):
			s.d.fail(r.at, fmt.Sprintf("mcp method glob %q must start with tools/", r.Method), "name each method, or set allow_all_known_mcp_methods")
		case r.Tool != nil && cmp.Or(r.Method, toolsCall) != toolsCall:
			s.d.fail(r.at, "a tool matcher needs the method tools/call", "")
		case r.Tool != nil && !e.StrictToolNames() && slices.ContainsFunc(r.Tool.Any, isGlob):
			s.d.fail(r.at, "a tool glob needs strict_tool_names", "name each tool, or leave strict_tool_names on")
		case r.Tool == nil && perTool && (r.Method == "" || matches(r.Method, '.', toolsCall)):
			s.d.fail(r.at, "a rule that covers every tools/call cannot sit beside rules that allow single tools", "give it a tool, or remove it")
		}
	}
}
