package fsrules

import (
	"fmt"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// addLifts compiles protect.except.
func (r *Rules) addLifts(entries []policies.Path) error {
	for _, entry := range entries {
		patterns, err := r.compilePattern(entry)
		if err != nil {
			return fmt.Errorf("%s: %q: %w", entry.Source, entry.Text, err)
		}
		for _, lift := range patterns {
			lift.base = r.resolveUnsteered(lift.base)
			r.lifts = append(r.lifts, lift)
		}
	}
	return nil
}

// resolveUnsteered follows only the links that no tool could have made. Any
// other could point protect.except at whatever a tool wants let through.
func (r *Rules) resolveUnsteered(p string) string {
	rest := ""
	for at := p; at != ""; at = parent(at) {
		found := resolve(at)
		if !r.steerable(found) || found.path == r.workdir {
			if found.path == "/" && rest != "" {
				return rest
			}
			return found.path + rest
		}
		rest = p[len(parent(at)):]
	}
	return p
}

// lifted reports whether protect.except covers p.
func (r *Rules) lifted(p string) bool {
	return slices.ContainsFunc(r.lifts, func(lift exception) bool {
		matched, _ := lift.walk(p)
		return matched
	})
}

// changesLifted reports whether moving a directory could carry a protected file
// to an excepted name, or back from one after it was changed there.
func (r *Rules) changesLifted(from, to string) bool {
	return slices.ContainsFunc(r.lifts, func(lift exception) bool {
		_, before := lift.walk(from)
		_, after := lift.walk(to)
		return before != after || withinFold(lift.base, from) || withinFold(lift.base, to)
	})
}
