package learn

import (
	"maps"
	"path/filepath"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/plan/advice"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// foldAt is how many siblings stand for their directory.
const foldAt = 3

// grantFile takes the fix that `policy check` gives for the same path.
func (l *Learner) grantFile(v records.Violation) error {
	if why := advice.Unwritable(v.Target); why != "" {
		return refusal("Its path " + why + ".")
	}
	var q policies.Question
	switch fsrules.Op(v.Operation) {
	case fsrules.Read:
		q.Read = v.Target
	case fsrules.Exec:
		q.Exec = v.Target
	case fsrules.Write, fsrules.Metadata, fsrules.Create, fsrules.Delete, fsrules.Rename:
		q.Write = v.Target
	default:
		return refusal("That is not an operation on a file.")
	}
	answer, err := l.checker.Check(q)
	if err != nil || answer.Decision == records.Allow {
		return err
	}
	if answer.Fix == "" {
		return refusal(answer.Reason)
	}
	if err := l.admits(answer.Fix); err != nil {
		return err
	}
	fix := grant.OfFix(answer.Fix)
	l.presets.add(fix.Presets)
	l.reads.add(fix.Files.ReadOnly)
	l.writes.add(fix.Files.ReadWrite)
	l.programs.add(fix.Exec.Allow)
	return nil
}

// fold replaces siblings with their directory wherever that is safe, and leaves
// out what another path or covered already takes in.
func (l *Learner) fold(paths set, write bool, covered set) set {
	paths = maps.Clone(paths)
	for folded := true; folded; {
		children := map[string]int{}
		for path := range paths {
			// Besides being of no use, read_only inside read_write would take writing away.
			if dir := filepath.Dir(path); paths.covers(dir) || covered.covers(path) {
				delete(paths, path)
			} else {
				children[dir]++
			}
		}
		folded = false
		for dir, n := range children {
			if n >= foldAt && filepath.Dir(dir) != "/" && l.adviser.Unsafe(dir, write) == "" {
				paths[dir] = true
				folded = true
			}
		}
	}
	return paths
}

// covers reports whether the set holds an absolute path or a directory above it.
func (s set) covers(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if s[path] {
			return true
		}
	}
	return false
}

func (s set) add(items []string) {
	for _, item := range items {
		s[item] = true
	}
}
