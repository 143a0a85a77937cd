package policydiff

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
)

func toolPolicy(a, b *side) []Change {
	return slices.Concat(agent(a, b), deniedCapabilities(a, b), servers(a, b), cedar(a, b))
}

// eitherWay marks a change after which neither policy is the narrower.
func eitherWay(c Change) Change {
	c.unordered = true
	return c
}

// agent lets a file be renamed, unless a rule looks at the name that comes from it.
func agent(a, b *side) []Change {
	readsAgent := func(o toolrules.Outline) bool { return o.ReadsAgent }
	if a.Agent() == b.Agent() || a.ToolPolicy.Agent == b.ToolPolicy.Agent && !b.cedar.has(readsAgent) {
		return nil
	}
	return []Change{eitherWay(change(a.at("tool_policy", "agent"), "act as the agent", a.Agent(), "in place of", b.Agent()))}
}

func (s *side) refuses(t *policies.Tool) bool {
	return slices.ContainsFunc(s.ToolPolicy.DeniedCapabilities, t.Can)
}

func deniedCapabilities(a, b *side) (changes []Change) {
	for _, c := range b.ToolPolicy.DeniedCapabilities {
		if !a.refuses(&policies.Tool{Capabilities: []policies.Capability{c}}) {
			changes = append(changes, change(b.at("tool_policy", "denied_capabilities", string(c)), "call tools that need", string(c)))
		}
	}
	return changes
}

func servers(a, b *side) (changes []Change) {
	lists := func(s *side, server policies.Server) bool {
		return slices.ContainsFunc(s.ToolPolicy.Servers, func(o policies.Server) bool {
			return o.Name == server.Name && o.Kind == server.Kind && o.Endpoint.Host == server.Endpoint.Host &&
				o.Endpoint.Path == server.Endpoint.Path && slices.Equal(o.Endpoint.Ports, server.Endpoint.Ports)
		})
	}
	for _, theirs := range b.ToolPolicy.Servers {
		if !lists(a, theirs) {
			changes = append(changes, change(theirs.Endpoint.Source, "use", cmp.Or(theirs.URL, "stdio"), "without the rules for the", theirs.Kind, "server", theirs.Name))
		}
	}
	// A further server puts more under the rules, unless it takes requests from another.
	for _, mine := range a.ToolPolicy.Servers {
		host := newHosts(mine.Endpoint.Host)
		if !lists(b, mine) && slices.ContainsFunc(b.ToolPolicy.Servers, func(o policies.Server) bool {
			return (o.URL == "") == (mine.URL == "") && host.overlaps(new(newHosts(o.Endpoint.Host)))
		}) {
			changes = append(changes, change(mine.Endpoint.Source, "use", cmp.Or(mine.URL, "stdio"), "under the rules for the", mine.Kind, "server", mine.Name))
		}
	}
	return changes
}

func (s *side) mode() policies.ApprovalMode { return cmp.Or(s.Approvals.Mode, policies.AskRules) }

// asks ranks the mode, from 0 for the one that asks least.
func (s *side) asks() int {
	return slices.Index([]policies.ApprovalMode{policies.AskRules, policies.AskWrites, policies.AskAll}, s.mode())
}

func approvals(a, b *side) (changes []Change) {
	if a.asks() < b.asks() {
		changes = append(changes, change(b.at("approvals", "mode"), "ask less: mode", string(a.mode()), "in place of", string(b.mode())))
	}
	mine := a.Approvals.Patience()
	theirs := b.Approvals.Patience()
	if mine > theirs {
		changes = append(changes, change(a.at("approvals", "wait"), "be approved within", mine.String(), "in place of", theirs.String()))
	}
	if theirs := b.Approvals.Classifier; theirs != nil && !slices.Equal(a.Approvals.Classifier, theirs) {
		changes = append(changes, change(b.at("approvals", "classifier"), "act without the classifier", strings.Join(theirs, " ")))
	}
	if mine := a.Approvals.Notify; mine != nil && !slices.Equal(mine, b.Approvals.Notify) {
		changes = append(changes, change(a.at("approvals", "notify"), "run unconfined, for each question:", strings.Join(mine, " ")))
	}
	return changes
}
