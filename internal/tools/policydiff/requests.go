package policydiff

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/policies"
)

// requests lists what the route may send that the other policy may refuse.
func (r *route) requests() []Change { return append(r.directRequests(), r.redirects()...) }

// redirects lists the downloads from other hosts that only this route gets.
func (r *route) redirects() []Change {
	e := r.e
	alsoFollows := func(o *endpoint) bool { return o.FollowRedirects && e.liesWithin(o) }
	if !e.FollowRedirects || slices.ContainsFunc(r.sure, alsoFollows) {
		return nil
	}
	return []Change{change(e.Source, "follow redirects to any public host from", r.address(), e.under())}
}

func (r *route) directRequests() (changes []Change) {
	e := r.e
	judges := filter(r.near.theirs, (*endpoint).judges)
	sure := filter(r.sure, (*endpoint).judges)
	if !e.judges() {
		for _, judge := range judges {
			if !r.keeps(judge, (*endpoint).judges) {
				return []Change{change(e.Source, "send anything to", r.address()+", free of the rules at", judge.Source)}
			}
		}
		return nil
	}
	if r.passEverything(judges, sure) {
		return nil
	}
	rivals := filter(judges, e.sharesPaths)
	if !e.enforces() && !r.auditIsMatched(judges, sure, rivals) {
		return []Change{change(e.Source, "send any request to", r.address(), e.under(), "as its rules are only audited")}
	}
	for _, rival := range rivals {
		if laxer := e.laxerThan(rival); laxer != nil && r.mayChoose(rival, sure) {
			for _, what := range laxer {
				changes = append(changes, change(e.Source, "send", r.address(), what))
			}
		}
	}
	if !slices.ContainsFunc(rivals, (*endpoint).enforces) && slices.ContainsFunc(sure, e.liesWithin) {
		return changes // the other policy only audits these paths
	}
	// MCP's event stream and responses need no rule.
	if e.Protocol == policies.MCP && !slices.ContainsFunc(sure, func(o *endpoint) bool {
		return o.Protocol == policies.MCP && r.a.globs.scopeWithin(e, o)
	}) {
		changes = append(changes, change(e.Source, "open an MCP stream on", r.address(), e.under()))
	}
	for _, rule := range e.allow {
		if !slices.ContainsFunc(sure, func(o *endpoint) bool { return r.a.globs.anyRuleCovers(o, o.allow, e, rule) }) {
			changes = append(changes, change(rule.Source, rule.String(), "on", r.address(), e.under()))
		}
	}
	return append(changes, r.undenied(rivals)...)
}

// passEverything reports whether the other policy's rules refuse nothing that e could pass.
func (r *route) passEverything(judges, sure []*endpoint) bool {
	if !every(judges, func(o *endpoint) bool {
		return o.Protocol == policies.REST && (o.AllowEncodedSlash || !r.e.AllowEncodedSlash)
	}) {
		return false
	}
	whole := filter(sure, (*endpoint).unscoped)
	if !slices.ContainsFunc(judges, (*endpoint).enforces) {
		return len(judges) <= 1 || whole != nil
	}
	anything := policies.Rule{Method: "*", Path: "/**"}
	return every(judges, func(o *endpoint) bool { return len(o.deny) == 0 }) &&
		slices.ContainsFunc(whole, func(o *endpoint) bool { return r.a.globs.anyRuleCovers(o, o.allow, o, anything) })
}

// auditIsMatched reports whether the other policy only audits wherever e does.
func (r *route) auditIsMatched(judges, sure, rivals []*endpoint) bool {
	e := r.e
	if !slices.ContainsFunc(sure, e.liesWithin) ||
		slices.ContainsFunc(rivals, func(o *endpoint) bool { return o.enforces() && r.mayChoose(o, sure) }) {
		return false
	}
	// Where it is the only one with rules, it passes requests outside its path too.
	return e.unscoped() || len(filter(matching(r.near.mine, e, r.binary), (*endpoint).judges)) > 1 ||
		len(judges) == 1 && judges[0].Path == e.Path
}

// mayChoose reports whether o could set the protocol and enforcement, under the
// other policy, of a request for which e sets them.
func (r *route) mayChoose(o *endpoint, sure []*endpoint) bool {
	if slices.ContainsFunc(sure, func(s *endpoint) bool { return s.rank() > o.rank() && r.e.liesWithin(s) }) {
		return false
	}
	return !r.keeps(o, func(n *endpoint) bool { return n.judges() && n.rank() > r.e.rank() && o.liesWithin(n) })
}

// keeps reports whether each of the route's connections that o matches is also
// matched by an endpoint of our own that passes test.
func (r *route) keeps(o *endpoint, test func(*endpoint) bool) bool {
	kept := filter(r.near.mine, func(n *endpoint) bool { return test(n) && (n.covers(&o.hosts) || n.covers(&r.e.hosts)) })
	admits := func(binary string) bool {
		return slices.ContainsFunc(kept, func(n *endpoint) bool { return n.callers.include(binary) })
	}
	return admits(r.binary) || every(o.callers.patterns, admits)
}

// undenied lists the deny rules that no longer stand in the way of e's allow rules.
func (r *route) undenied(rivals []*endpoint) (changes []Change) {
	for _, o := range rivals {
		for _, d := range r.droppedFrom(o) {
			matters := family(o) != family(r.e) ||
				slices.ContainsFunc(r.e.allow, func(allow policies.Rule) bool { return rulesMayOverlap(r.e, allow, d) })
			if matters && !r.keeps(o, r.denies(o, d)) {
				changes = append(changes, change(d.Source, d.String(), "on", r.address(), o.under(), "without this deny rule"))
			}
		}
	}
	return changes
}

func (r *route) denies(o *endpoint, d policies.Rule) func(*endpoint) bool {
	return func(n *endpoint) bool { return r.a.globs.anyRuleCovers(n, n.deny, o, d) }
}

// droppedFrom returns the deny rules of o that are not kept for all its hosts
// and binaries. Working that out once spares each route most of its search.
func (r *route) droppedFrom(o *endpoint) []policies.Rule {
	key := endpointKey{o, r.near.ports.First}
	dropped, ok := r.dropped[key]
	if ok || len(o.deny) == 0 {
		return dropped
	}
	own := filter(r.near.mine, func(n *endpoint) bool { return n.covers(&o.hosts) && every(o.callers.patterns, n.callers.include) })
	for _, d := range o.deny {
		if !slices.ContainsFunc(own, r.denies(o, d)) {
			dropped = append(dropped, d)
		}
	}
	r.dropped[key] = dropped
	return dropped
}

// laxerThan lists the settings by which e accepts what o refuses before any rule is tried.
func (e *endpoint) laxerThan(o *endpoint) (laxer []string) {
	if e.Protocol != o.Protocol {
		return []string{phrase(string(e.Protocol), "requests in place of", string(o.Protocol), o.under())}
	}
	if e.AllowEncodedSlash && !o.AllowEncodedSlash {
		laxer = append(laxer, "paths with an encoded slash")
	}
	if e.BodyLimit() > o.BodyLimit() {
		laxer = append(laxer, "bodies of up to "+size(e.BodyLimit()))
	}
	if e.Protocol == policies.MCP && !e.StrictToolNames() && o.StrictToolNames() {
		laxer = append(laxer, "tool names of any form")
	}
	if theirs := o.MCPVersions(); theirs != nil {
		if e.MCPVersions() == nil {
			laxer = append(laxer, "any revision of MCP")
		}
		for _, version := range e.MCPVersions() {
			if !slices.Contains(theirs, version) {
				laxer = append(laxer, "MCP "+version)
			}
		}
	}
	if e.Protocol == policies.GraphQL && e.PersistedQueries == "allow_registered" {
		for _, id := range slices.Sorted(maps.Keys(e.GraphQLPersistedQueries)) {
			mine := e.GraphQLPersistedQueries[id]
			theirs := o.GraphQLPersistedQueries[id]
			if o.PersistedQueries != e.PersistedQueries || mine.Type != theirs.Type || mine.Name != theirs.Name ||
				!slices.Equal(slices.Sorted(slices.Values(mine.Fields)), slices.Sorted(slices.Values(theirs.Fields))) {
				laxer = append(laxer, "the persisted query "+id)
			}
		}
	}
	return laxer
}

func (e *endpoint) unscoped() bool { return e.Path == "" || e.Path == "**" || e.Path == "/**" }

// liesWithin reports whether o is in the running for each request that e is.
// That choice matches paths more loosely than a glob, so only plain cases count.
func (e *endpoint) liesWithin(o *endpoint) bool {
	dir, isTree := strings.CutSuffix(o.Path, "/**")
	return o.unscoped() || e.Path == o.Path || isTree && glob.Escape(dir) == dir && strings.HasPrefix(e.Path, dir+"/")
}

// sharesPaths errs towards true. When an endpoint is chosen, "/a/**" takes in "/a".
func (e *endpoint) sharesPaths(o *endpoint) bool {
	loose := func(scope string) string {
		if dir, isTree := strings.CutSuffix(scope, "/**"); isTree {
			return dir + "*"
		}
		return scope
	}
	mine := loose(e.scope())
	theirs := loose(o.scope())
	return headsAgree(mine, theirs) && glob.MayOverlap(mine, theirs)
}
