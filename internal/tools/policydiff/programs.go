package policydiff

import (
	"github.com/sandboxd/sandboxd/policies"
)

func programs(a, b *side) (changes []Change) {
	if b.Exec.NoShell && !a.Exec.NoShell {
		changes = append(changes, change(b.at("exec", "shell"), "run a shell"))
	}
	switch {
	case !b.Exec.Restricted:
		return changes
	case !a.Exec.Restricted:
		return append(changes, change(b.at("exec", "allow"), "run any readable program"))
	}
	var theirs []string
	for _, p := range b.Exec.Allow {
		theirs = append(theirs, b.runnable(p)...)
	}
	listed := make(map[string]bool, len(theirs))
	for _, pattern := range theirs {
		listed[pattern] = true
	}
	for _, p := range a.Exec.Allow {
		if !every(a.runnable(p), func(pattern string) bool { return listed[pattern] || a.globs.covered('/', pattern, theirs...) }) {
			changes = append(changes, change(p.Source, "run", p.Text))
		}
	}
	return changes
}

// runnable returns globs for the files that an item of exec.allow lets run.
func (s *side) runnable(p policies.Path) []string {
	var patterns []string
	for _, alternative := range s.alternatives(p) {
		patterns = append(patterns, s.files.Runnable(alternative)...)
	}
	return patterns
}
