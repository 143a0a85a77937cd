package gate

import (
	"slices"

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
