package check

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// foreignURL starts the reason of a denial that no rule made.
const foreignURL = "The URL does not belong to "

func answerOf(v toolrules.Verdict, target string) records.Answer {
	return records.Answer{Decision: v.Decision, Policies: v.Policies, Reason: v.Reason, Target: target}
}

// stricter returns b, unless a is the stricter.
func stricter(a, b records.Answer) records.Answer {
	order := []records.Decision{records.Allow, records.Warn, records.RequiresApproval, records.Deny}
	if slices.Index(order, a.Decision) > slices.Index(order, b.Decision) || a.Decision == records.Deny {
		return a
	}
	return b
}

// judge follows the sandbox's answer with the tool policy's.
func (c *Checker) judge(answer records.Answer, actions ...toolrules.Action) (records.Answer, error) {
	for _, action := range actions {
		g, err := c.gate()
		if err != nil {
			return records.Answer{}, err
		}
		answer = stricter(answer, answerOf(g.Judge(gate.Attempt{Action: action}), answer.Target))
	}
	return answer, nil
}

func (c *Checker) checkCall(q policies.Question) (records.Answer, error) {
	g, err := c.gate()
	if err != nil {
		return records.Answer{}, err
	}
	action := toolrules.Action{Kind: toolrules.Call, Server: q.Server, Tool: q.Tool, Args: []byte(q.Args), Listing: q.Phase == "list"}
	switch tool := c.plan.Policy.Tool(q.Tool); {
	case q.Server != "": // only its rules are ours
	case action.Listing && tool != nil:
		action.Args = nil
		action.Capabilities = tool.Capabilities
	default:
		var v toolrules.Verdict
		action, v = g.Prepare(q.Tool, action.Args)
		if v.Decision == records.Deny {
			return answerOf(v, action.Target()), nil
		}
		return c.checkNamedTool(answerOf(g.Judge(gate.Attempt{Action: action}), action.Target()), &sandbox.Call{Tool: q.Tool, Args: []byte(q.Args)})
	}
	return c.judge(records.Answer{Target: action.Target()}, action)
}

func (c *Checker) checkURL(q policies.Question) (records.Answer, error) {
	address, err := c.absoluteURL(q)
	if err != nil {
		return records.Answer{}, err
	}
	u, port, err := policies.ParseURL(address)
	if err != nil {
		return records.Answer{}, err
	}
	host, errHost := netrules.ParseHost(u.Hostname())
	rules, err := c.network()
	if err := errors.Join(errHost, err); err != nil {
		return records.Answer{}, err
	}
	q.Path = u.RequestURI()
	conn := netrules.Connection{Host: host, Port: port}
	v := rules.DecideForServers(conn, requestOf(q))
	answer := records.Answer{Decision: v.Decision, Policies: []string{}, Reason: cmp.Or(v.Reason, "The request calls no tool."),
		Target: net.JoinHostPort(host.String(), strconv.Itoa(int(port))) + v.Path}
	if q.Server != "" {
		answer.Target = q.Server + " " + strings.ToUpper(q.Method) + " " + u.Host + v.Path
	}
	if v.Passes() && (v.Governed == nil || q.Server != "" && q.Server != v.Governed.Server) {
		answer.Decision = records.Deny
		answer.Reason = foreignURL + cmp.Or(q.Server, "any server") + "."
	}
	return c.judge(answer, gate.RequestActions(conn, v, u.RawQuery)...)
}

// absoluteURL puts a URL that is only a path beneath that of its server.
func (c *Checker) absoluteURL(q policies.Question) (string, error) {
	if !strings.HasPrefix(q.URL, "/") {
		return q.URL, nil
	}
	for _, server := range c.plan.Policy.ToolPolicy.Servers {
		if server.Name == q.Server && server.URL != "" {
			return strings.TrimSuffix(server.URL, "/") + q.URL, nil
		}
	}
	return "", fmt.Errorf("a url that is only a path needs a server that is listed with a url, and %.80q is not", q.Server)
}
