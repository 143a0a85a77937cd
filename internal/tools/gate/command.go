package gate

import (
	"os/user"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
)

// For returns a gate for one command, with the same rules but its own task and
// Recorder. It follows g's Bind.
func (g *Gate) For(task string) *Gate {
	setting := func() toolrules.Setting {
		s := g.setting()
		s.Task = task
		return s
	}
	return &Gate{policy: g.policy, rules: g.rules, places: g.places, setting: setting, digest: g.digest}
}

// inWorkdir makes the rules about a path in the workdir hold for a dry run's copy of it.
func (g *Gate) inWorkdir(a Attempt) Attempt {
	if g.Original == nil {
		return a
	}
	a.Binary = g.Original(a.Binary)
	a.Dir = g.Original(a.Dir)
	a.Argv = slices.Clone(a.Argv)
	for i, word := range a.Argv {
		a.Argv[i] = g.Original(word)
	}
	return a
}

// StartedBy returns a gate that judges as if another user had started the run. One who has
// no account here has no groups, and the id -1.
func (g *Gate) StartedBy(name string) *Gate {
	s := g.setting()
	s.User = name
	s.UID = -1
	s.Groups = nil
	if account, err := user.Lookup(name); err == nil {
		s.UID, _ = strconv.Atoi(account.Uid)
		ids, _ := account.GroupIds()
		for _, id := range ids {
			if group, err := user.LookupGroupId(id); err == nil {
				s.Groups = append(s.Groups, group.Name)
			}
		}
	}
	other := g.For(s.Task)
	other.setting = func() toolrules.Setting { return s }
	return other
}

// ReasonOf returns the @reason of the rule with an id, or "".
func (g *Gate) ReasonOf(id string) string { return g.rules.ReasonOf(id) }

// RuleCount returns how many Cedar rules there are.
func (g *Gate) RuleCount() int { return len(g.rules.Outlines()) }
