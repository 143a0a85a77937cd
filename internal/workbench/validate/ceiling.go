package validate

import (
	"errors"
	"fmt"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/policies"
)

// overCeilings lists what a policy allows beyond the organisation's ceiling and those named.
func overCeilings(source string, policy *policies.Policy, ceilings []string, workdir string) (problems policies.Problems, err error) {
	policy, err = policy.WithCeilings(ceilings...)
	if err == nil {
		policy, err = plan.UnderCeilings(policy)
	}
	if err != nil {
		return nil, err
	}
	// The policy may be meant for another directory than CI's.
	err = policydiff.CheckCeilings(policy, workdir, policydiff.AnyWorkdir)
	excess, isOver := errors.AsType[*policydiff.OverCeiling](err)
	if !isOver {
		return nil, err
	}
	for _, c := range excess.Over {
		problems = append(problems, policies.Problem{File: source, Message: fmt.Sprintf("over the ceiling %s: %s: %s (%s)", excess.Ceiling, c.Section, c.Allows, c.Source)})
	}
	return problems, nil
}
