package netrules

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/base/jsonrpc"
	"github.com/sandboxd/sandboxd/policies"
)

// rpcCall is a call or notification of JSON-RPC or MCP.
type rpcCall struct {
	protocol     policies.Protocol
	method, tool string
}

func (c rpcCall) matches(r *rule, _ bool) bool {
	switch {
	case r.Tool != nil:
		return c.method == jsonrpc.ToolsCall && r.tools.match(c.tool)
	case r.ExceptToolCalls && c.method == jsonrpc.ToolsCall:
		return false
	case r.Method == "*" || r.Method == "":
		return true
	}
	return r.Method == c.method || c.protocol == policies.MCP && r.method.match(c.method)
}

func (c rpcCall) readBy(p policies.Protocol) bool { return p == c.protocol }

func (c rpcCall) allowing() policies.Rule {
	r := policies.Rule{Method: c.method}
	if c.protocol == policies.MCP {
		r.Method = glob.Escape(c.method)
	}
	if c.tool != "" {
		r.Tool = &policies.Matcher{Any: []string{glob.Escape(c.tool)}}
	}
	return r
}

func (c rpcCall) String() string {
	if c.tool != "" {
		return fmt.Sprintf("the MCP tool %.200q", c.tool)
	}
	return fmt.Sprintf("the method %.200q", c.method)
}

// uncovered is an action that no rule can allow, though audit lets it through.
type uncovered struct{ httpAction }

func (uncovered) readBy(policies.Protocol) bool { return false }

func rpcActions(e *policies.Endpoint, plain httpAction, header textproto.MIMEHeader, body []byte) (all []action, err error) {
	if err := checkMCPVersion(e.MCPVersions(), header, body); err != nil {
		return nil, err
	}
	mcp := e.Protocol == policies.MCP
	streams := slices.ContainsFunc(header["Accept"], func(kinds string) bool { return strings.Contains(kinds, "text/event-stream") })
	switch {
	case mcp && body == nil && plain.method == "GET" && streams:
		return nil, nil // the stream of the server's own messages
	case mcp && body == nil && plain.method != "POST":
		return []action{uncovered{plain}}, nil
	case plain.method != "POST":
		return nil, fmt.Errorf("%s takes only POST", e.Protocol)
	}
	messages, err := jsonrpc.Parse(body)
	for _, m := range messages {
		call := rpcCall{protocol: e.Protocol, method: m.Method}
		switch {
		case m.Method == "" && !mcp:
			return nil, errors.New("it is a response, and only a server sends those")
		case mcp:
			call.tool, err = checkMCP(e, m, header)
			if err != nil {
				return nil, err
			}
		}
		if m.Method != "" {
			all = append(all, call)
		}
	}
	return all, err
}

// checkMCP returns the tool that a message calls, if it calls one.
func checkMCP(e *policies.Endpoint, m jsonrpc.Message, header textproto.MIMEHeader) (tool string, err error) {
	subject, err := m.Subject()
	if err != nil {
		return "", err
	}
	// A gateway may route by these and never read the body.
	methodAgrees := every(header["Mcp-Method"], func(text string) bool { return text == m.Method })
	nameAgrees := subject == "" || every(header["Mcp-Name"], func(text string) bool { return jsonrpc.HeaderText(text) == subject })
	if !methodAgrees || !nameAgrees {
		return "", errors.New("its Mcp-Method or Mcp-Name header differs from its body")
	}
	if m.Method != jsonrpc.ToolsCall {
		return "", nil
	}
	const maxNameBytes = 128
	const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
	if e.StrictToolNames() && (len(subject) > maxNameBytes || strings.Trim(subject, nameCharacters) != "") {
		return "", fmt.Errorf("the tool name %.200q is not 1 to %d letters, digits and _.-", subject, maxNameBytes)
	}
	return subject, nil
}
