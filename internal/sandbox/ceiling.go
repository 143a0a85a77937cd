package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// checkCeilings refuses a policy that exceeds a ceiling, once it also passes the variables
// that env names. Each way by which a sandbox gets a policy comes through here.
func (p *Prepared) checkCeilings(policy *policies.Policy, env ...string) error {
	if policy.Ceilings() == nil {
		return nil
	}
	passing := *policy
	passing.Environment.Pass = slices.Concat(policy.Environment.Pass, slices.DeleteFunc(slices.Clone(env), func(item string) bool {
		return strings.Contains(item, "=")
	}))
	return policydiff.CheckCeilings(&passing, p.Plan.Host.Workdir)
}

// keepUnderCeilings binds what one command has been given, beside its sandbox's policy.
func (p *Process) keepUnderCeilings() error {
	s := p.sandbox
	policy := s.Plan.Policy
	for _, ceiling := range policy.Ceilings() {
		most := ceiling.Policy.Limits.Timeout
		if most > 0 && p.timeout > most {
			p.note(fmt.Sprintf("the timeout is %s, as the ceiling %s allows no more", most, ceiling.Name))
		}
		if most > 0 && (p.timeout == 0 || p.timeout > most) {
			p.timeout = most
		}
	}
	// A session's caller has already looked up the variables that it passes.
	var passed []string
	for _, item := range p.command.Env {
		name, value, isSet := strings.Cut(item, "=")
		if !isSet || value == os.Getenv(name) && value != s.env[name] {
			passed = append(passed, name)
		}
	}
	if passed == nil {
		return nil
	}
	return s.checkCeilings(policy, passed...)
}

// ceilingNetworks compiles the ceilings' network rules, for their rates.
func (s *Sandbox) ceilingNetworks() (all []*netrules.Rules, err error) {
	for _, ceiling := range s.Plan.Policy.Ceilings() {
		rules, err := netrules.Compile(ceiling.Policy, s.Plan.Host.Workdir, s.Plan.Host.Home)
		if err != nil {
			return nil, fmt.Errorf("the ceiling %s: %w", ceiling.Name, err)
		}
		all = append(all, rules)
	}
	return all, nil
}
