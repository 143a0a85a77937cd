package gate

import (
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/records"
)

// Guard returns network rules under which every connection is read, or else
// refused, if one of the gate's forbids could match a request on it.
func (g *Gate) Guard(network *netrules.Rules) *netrules.Rules {
	forbids := g.rules.OnlyRequestForbids()
	if forbids == nil {
		return network
	}
	return network.GuardedBy(func(c netrules.Connection) []string {
		return forbids.CouldMatch(hostOf(c), c.Port, g.setting())
	})
}

// hostOf drops a trailing dot, which would get round a rule that names the host.
func hostOf(c netrules.Connection) string { return strings.TrimSuffix(c.Host.String(), ".") }

// judgeUnlisted needs no permit and asks nobody: those are for the policy's servers.
func (g *Gate) judgeUnlisted(a toolrules.Action) toolrules.Verdict {
	forbids := g.rules.OnlyRequestForbids()
	if forbids == nil {
		return toolrules.Verdict{Decision: records.Allow, Policies: []string{}}
	}
	return forbids.Decide(a, g.setting(), time.Now())
}

// PassUnlisted is Pass for a request to a host that is not one of the policy's
// servers. It records only a refusal.
func (g *Gate) PassUnlisted(a Attempt) toolrules.Verdict {
	v := g.judgeUnlisted(a.Action)
	if v.Decision != records.Allow {
		g.Events(a.Event(v))
	}
	return v
}

// RequestActions returns what a request that the sandbox allows asks of the
// tool policy. All must pass.
func RequestActions(conn netrules.Connection, v netrules.Verdict, query string) []toolrules.Action {
	if v.Governed == nil {
		return nil
	}
	var all []toolrules.Action
	for _, method := range v.Governed.Methods {
		for _, path := range v.Governed.Paths {
			all = append(all, toolrules.Action{Kind: toolrules.HTTP, Server: v.Governed.Server, Method: method,
				Host: hostOf(conn), Port: conn.Port, Path: path, Query: query})
		}
	}
	for _, call := range v.Governed.Calls {
		all = append(all, toolrules.Action{Kind: toolrules.Call, Server: v.Governed.Server, Tool: call.Name, Args: call.Args})
	}
	return all
}
