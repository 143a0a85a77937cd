package fsrules

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
)

// addLifts compiles protect.except.
func (m *model) addLifts(entries []policies.Path) error {
	var problems []error
	for _, entry := range entries {
		patterns, err := m.compilePatterns(entry)
		problems = append(problems, err)
		for _, lift := range patterns {
			lift.base = m.resolveUnsteered(lift.base)
			m.lifts = append(m.lifts, lift)
		}
	}
	return errors.Join(problems...)
}

// resolveUnsteered follows only the links that no tool could have made. Any
// other could point protect.except at whatever a tool wants let through.
func (m *model) resolveUnsteered(p string) string {
	for start := p; start != ""; start = parent(start) {
		found := resolve(start)
		if !m.steerable(found) || found.path == m.workdir {
			return path.Join(found.path, p[len(start):])
		}
	}
	return p
}

// lifted reports whether protect.except covers p.
func (m *model) lifted(p string) bool {
	return slices.ContainsFunc(m.lifts, func(lift pattern) bool { return lift.matches(p) })
}

// liftsRepository reports whether p is covered by an exception that is meant for
// a repository: it names a part of one, or lets the whole workdir through.
func (m *model) liftsRepository(p string) bool {
	return slices.ContainsFunc(m.lifts, func(lift pattern) bool {
		return lift.matches(p) && (m.namesRepository(lift) || lift.matches(m.workdir+AnyEntry))
	})
}

func (m *model) namesRepository(lift pattern) bool {
	written := path.Join(strings.TrimPrefix(lift.base, m.workdir), lift.rest())
	if isAmong(path.Base(written), "config", "config.worktree", "hooks") || isAmong(path.Base(path.Dir(written)), "hooks") {
		return true
	}
	return slices.ContainsFunc(strings.Split(written, "/"), func(name string) bool { return hasSuffixFold(name, ".git") })
}
