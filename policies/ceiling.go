package policies

import (
	"cmp"
	"fmt"
	"slices"
)

// Ceiling is a policy that another may not exceed.
type Ceiling struct {
	Name   string // its file or preset
	Policy *Policy
}

// WithCeilings returns a copy of the policy that is held to more ceilings, each a file or a
// preset. The launcher applies their restrictions, and refuses a policy that exceeds one.
func (p *Policy) WithCeilings(sources ...string) (*Policy, error) {
	with := *p
	for _, source := range sources {
		if slices.ContainsFunc(with.ceilings, func(c Ceiling) bool { return c.Name == source }) {
			continue
		}
		ceiling, err := Load(source)
		if err != nil {
			return nil, fmt.Errorf("the ceiling cannot be used:\n%w", err)
		}
		with.ceilings = append(slices.Clip(with.ceilings), Ceiling{source, ceiling})
		// A tool that could change one of these would raise the ceiling.
		with.Files = union(slices.Clip(with.Files), ceiling.Files...)
		with.Clients.uses = slices.Concat(with.Clients.uses, ceiling.Clients.uses)
	}
	return &with, nil
}

// Ceilings returns those that WithCeilings has added.
func (p *Policy) Ceilings() []Ceiling { return p.ceilings }

// Restricted returns a copy of the policy with its ceilings' restrictions, and with their
// limits where it sets none. It gains no grant. A value that it does set is left to be compared.
func (p *Policy) Restricted() *Policy {
	l := p.asLayer()
	var tightest Limits
	for _, ceiling := range p.ceilings {
		c := ceiling.Policy
		tightest.tighten(c.Limits)
		l.takeRestrictions(c)
		l.takeToolRestrictions(c)
	}
	own := &l.Limits
	*own = Limits{
		Timeout: cmp.Or(own.Timeout, tightest.Timeout), CPUTime: cmp.Or(own.CPUTime, tightest.CPUTime), Idle: cmp.Or(own.Idle, tightest.Idle),
		CPUs: cmp.Or(own.CPUs, tightest.CPUs), Memory: cmp.Or(own.Memory, tightest.Memory), Pids: cmp.Or(own.Pids, tightest.Pids),
		Output: cmp.Or(own.Output, tightest.Output), FileSize: cmp.Or(own.FileSize, tightest.FileSize),
	}
	return &l.Policy
}

func (l *layer) takeRestrictions(c *Policy) {
	l.Landlock.HardRequirement = l.Landlock.HardRequirement || c.Landlock.HardRequirement
	l.Process = Process{cmp.Or(l.Process.RunAsUser, c.Process.RunAsUser), cmp.Or(l.Process.RunAsGroup, c.Process.RunAsGroup)}
	l.Protect.ReadOnly = unionPaths(slices.Clone(l.Protect.ReadOnly), c.Protect.ReadOnly)
	l.Protect.Hidden = unionPaths(slices.Clone(l.Protect.Hidden), c.Protect.Hidden)
	l.DeniedHosts = unionDenied(slices.Clone(l.DeniedHosts), c.DeniedHosts)
	l.Offline = l.Offline || c.Offline
	l.Exec.NoShell = l.Exec.NoShell || c.Exec.NoShell
	if c.Exec.Restricted && !l.Exec.Restricted {
		l.Exec.Restricted = true
		l.Exec.Allow = c.Exec.Allow
	}
	l.Middlewares = slices.Clone(l.Middlewares)
	l.addMiddlewares(slices.DeleteFunc(slices.Clone(c.Middlewares), func(theirs Middleware) bool {
		return slices.ContainsFunc(l.Middlewares, func(mine Middleware) bool { return mine.Source == theirs.Source })
	}))
	if c.OnViolation == Kill && l.OnViolation == Continue {
		l.OnViolation = Kill
	}
	if !l.Undo.Off {
		if c.Undo.Keep > defaultUndoKeep {
			l.Undo.Keep = cmp.Or(l.Undo.Keep, c.Undo.Keep)
		}
		if c.Undo.MaxSize > defaultUndoSize {
			l.Undo.MaxSize = cmp.Or(l.Undo.MaxSize, c.Undo.MaxSize)
		}
	}
}

func (l *layer) takeToolRestrictions(c *Policy) {
	t := &l.ToolPolicy
	t.Agent = cmp.Or(t.Agent, c.ToolPolicy.Agent)
	t.Guardrails = union(slices.Clip(t.Guardrails), c.ToolPolicy.Guardrails...)
	t.DeniedCapabilities = union(slices.Clip(t.DeniedCapabilities), c.ToolPolicy.DeniedCapabilities...)
	// Rules have permits, which would widen those of a policy that has its own.
	if t.Rules == nil {
		t.Rules = c.ToolPolicy.Rules
	}
	for _, theirs := range c.ToolPolicy.Servers {
		if !slices.ContainsFunc(t.Servers, func(mine Server) bool { return mine.Name == theirs.Name }) {
			t.Servers = append(slices.Clip(t.Servers), theirs)
		}
	}
	a := &l.Approvals
	a.Mode = cmp.Or(a.Mode, c.Approvals.Mode)
	a.Wait = cmp.Or(a.Wait, c.Approvals.Wait)
	if a.Classifier == nil {
		a.Classifier = c.Approvals.Classifier
	}
}

// Comparable returns a restricted policy and its ceiling, less the differences that give no
// more authority than the ceiling has. What only the policy then allows is over the ceiling.
func (c Ceiling) Comparable(p *Policy) (mine, ceiling *Policy) {
	mine = new(*p)
	ceiling = new(*c.Policy)
	// A tool can set any variable for itself.
	mine.Environment.Set = ceiling.Environment.Set
	mine.Environment.Path = ceiling.Environment.Path
	if ceiling.ToolPolicy.Agent == "" {
		mine.ToolPolicy.Agent = p.Agent()
		ceiling.ToolPolicy.Agent = p.Agent()
	}
	// Each answer is held to the ceiling.
	if mine.OnViolation == Ask && ceiling.OnViolation == Continue {
		mine.OnViolation = Continue
	}
	// A named tool runs within the rest of the policy. The MCP server's own come from no file.
	mine.Tools = slices.DeleteFunc(slices.Clone(mine.Tools), func(t Tool) bool { return ceiling.Tools == nil || t.at.file == "" })

	// The ceiling's rates are counted beside the policy's.
	ceiling.Tools = slices.Clone(ceiling.Tools)
	for i := range ceiling.Tools {
		ceiling.Tools[i].Rate = ""
	}
	ceiling.Network = slices.Clone(ceiling.Network)
	for i := range ceiling.Network {
		endpoints := slices.Clone(ceiling.Network[i].Endpoints)
		for j := range endpoints {
			endpoints[j].Rate = ""
		}
		ceiling.Network[i].Endpoints = endpoints
	}
	return mine, ceiling
}
