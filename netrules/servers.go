package netrules

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/policies"
)

// maxCallBytes bounds the body of a request to an MCP server in tool_policy.servers.
const maxCallBytes = 4 << 20

// server is one of tool_policy.servers.
type server struct {
	*endpoint
	name string
	mcp  bool
}

// ServerRequest is what the tool policy must judge of a request.
type ServerRequest struct {
	// Server is empty for a host that the policy does not list as one. Only forbids judge that.
	Server string
	// Paths has all that a server could take the path for.
	Paths []string
	// Methods has the request's own, and any that a header asks for instead.
	// It is empty for a message of MCP, which only Calls describes.
	Methods []string
	Calls   []ToolCall
}

// ToolCall is a tools/call of MCP.
type ToolCall struct {
	Name string
	Args json.RawMessage
}

func (r *Rules) compileServers(servers []policies.Server) error {
	for _, s := range servers {
		if s.URL == "" {
			continue
		}
		// Or plain HTTP would be a way round the rules for an https server.
		if port := s.Endpoint.Ports[0]; port == 80 || port == 443 {
			s.Endpoint.Ports = []uint16{80, 443}
		}
		e, err := r.compileEndpoint(s.Endpoint, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Endpoint.Source, err)
		}
		r.servers = append(r.servers, server{e, s.Name, s.Kind == "mcp"})
	}
	return nil
}

// serverFor returns the server of that host whose path is the longest to hold
// the request's, or else the first: no path takes a request out of the rules.
func (r *Rules) serverFor(c Connection, path string) (found *server) {
	best := -2
	for i, s := range r.servers {
		rank := -1
		if strings.HasPrefix(path+"/", s.Path+"/") {
			rank = len(s.Path)
		}
		if rank > best && s.listensAt(c) {
			found = &r.servers[i]
			best = rank
		}
	}
	return found
}

func (s server) listensAt(c Connection) bool {
	if !slices.Contains(s.Ports, c.Port) {
		return false
	}
	return s.names(c.Host) || s.exact.Is(c.Host.text)
}

// DecideForServers judges a request as if network_policies allowed everything,
// which leaves what it asks of the tool policy.
func (r *Rules) DecideForServers(c Connection, request Request) Verdict {
	open := []*endpoint{{entry: &entry{}}}
	return Decision{Allowed: true, rules: r, connection: c, endpoints: open, matched: open, forbids: r.forbidsOn(c)}.DecideRequest(request)
}

// governed reports whether the tool policy has a say in the connection's requests.
func (d Decision) governed() bool {
	return d.rules.readOnly || len(d.forbids) > 0 || d.rules.serverFor(d.connection, "") != nil
}

// methods returns the request's method, and those that many servers would act on in its place.
func (r Request) methods() []string {
	methods := []string{strings.ToUpper(r.Method)}
	for _, name := range [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		for _, method := range r.Header[name] {
			methods = append(methods, strings.ToUpper(method))
		}
	}
	return methods
}

// govern follows the endpoints' own rules, for a request that they let pass.
func (j *judgement) govern(t sentTarget) error {
	methods := j.request.methods()
	if j.request.Upgrade {
		// Both must pass: a server may answer it as a plain GET, and otherwise it is no mere read.
		methods = append(methods, "WEBSOCKET")
	}
	if j.d.isDryRun() && !every(methods, policies.ReadsOnly) {
		j.denyOutright(dryRunRule, fmt.Sprintf("This is a dry run, so it may send only GET, HEAD and OPTIONS to %s.", j.where()))
		return nil
	}
	if j.d.rules.readOnly && !every(methods, policies.ReadsOnly) {
		j.denyOutright("tools", fmt.Sprintf("The tool declares network_read and not network_write, so it may send only GET, HEAD and OPTIONS to %s.", j.where()))
		return nil
	}
	s := j.d.rules.serverFor(j.d.connection, t.Readings[0])
	if s == nil {
		if len(j.d.forbids) > 0 {
			j.Governed = &ServerRequest{Paths: t.everyPath(), Methods: methods}
		}
		return nil
	}
	if t.EncodedSlash && !j.Endpoint.AllowEncodedSlash {
		return errEncodedSlash
	}
	if slices.ContainsFunc(t.Readings, func(path string) bool { return j.d.rules.serverFor(j.d.connection, path) != s }) {
		return errors.New("servers differ on which of tool_policy.servers its path belongs to")
	}
	// A permit would have to cover the misreadings too, and an encoded slash was opted into.
	j.Governed = &ServerRequest{Server: s.name, Paths: t.Readings, Methods: methods}
	if !t.EncodedSlash {
		j.Governed.Paths = t.everyPath()
	}
	if s.mcp {
		return j.governMCP(s, t)
	}
	return nil
}

// governMCP finds the tool calls in a request to an MCP server.
func (j *judgement) governMCP(s *server, t sentTarget) error {
	body, err := j.body(maxCallBytes)
	if j.request.Upgrade {
		return errors.New("tool calls on a WebSocket could not be judged")
	}
	if err != nil {
		return err
	}
	atServersPath := len(t.Readings) == 1 && strings.TrimSuffix(t.Readings[0], "/") == s.Path
	if atServersPath && isMCPsOwn(j.Governed.Methods, body) {
		j.Governed.Methods = nil
	}
	if body == nil {
		return nil
	}
	// Whatever the path, as the server may answer on several.
	return j.collectToolCalls(body)
}

// isMCPsOwn reports whether a request is one that the protocol defines: a
// message, the server's stream, or the end of a session.
func isMCPsOwn(methods []string, body []byte) bool {
	if len(methods) != 1 {
		return false
	}
	if body != nil {
		return methods[0] == "POST"
	}
	return methods[0] == "GET" || methods[0] == "DELETE"
}

func (j *judgement) collectToolCalls(body []byte) error {
	messages, err := jsonrpc.Parse(body)
	if err != nil {
		return err
	}
	for _, m := range messages {
		tool, err := checkMCP(j.Endpoint, m, j.request.Header)
		if err != nil {
			return err
		}
		if tool != "" {
			j.Governed.Calls = append(j.Governed.Calls, ToolCall{tool, m.Arguments()})
		}
	}
	return nil
}
