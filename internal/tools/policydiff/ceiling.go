package policydiff

import (
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// OverCeiling says what a policy allows that a ceiling does not.
type OverCeiling struct {
	Ceiling string
	Over    []Change
}

func (e *OverCeiling) Error() string {
	const mostShown = 20
	lines := []string{fmt.Sprintf("this allows more than the ceiling, %s, does:", e.Ceiling)}
	for _, c := range e.Over[:min(len(e.Over), mostShown)] {
		lines = append(lines, records.Printable(fmt.Sprintf("  %s: %s (%s)", c.Section, c.Allows, c.Source)))
	}
	if more := len(e.Over) - mostShown; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// CheckCeilings returns an *OverCeiling if a restricted policy exceeds one of its ceilings, in any of the workdirs.
func CheckCeilings(policy *policies.Policy, workdirs ...string) error {
	for _, c := range policy.Ceilings() {
		mine, ceiling := c.Comparable(policy)
		name := policy.File()
		if name == "" {
			name = "the policy"
		}
		var over []Change
		for _, workdir := range workdirs {
			a := newSide(named{Policy: mine, name: name, unsaved: true}, workdir)
			b := newSide(named{Policy: ceiling, name: c.Name, unsaved: true}, workdir)
			for _, s := range sections() {
				over = append(over, s.run(a, b)...)
			}
		}
		if over != nil {
			return &OverCeiling{Ceiling: c.Name, Over: distinct(over)}
		}
	}
	return nil
}
