package gate

import "github.com/sandboxd/sandboxd/internal/tools/toolrules"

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
