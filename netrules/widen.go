package netrules

import (
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// With returns the same rules with further entries.
func (r *Rules) With(entries []policies.Entry) (*Rules, error) {
	if len(entries) == 0 {
		return r, nil
	}
	wider := *r
	wider.entries = slices.Clip(r.entries)
	wider.warnings = nil
	wider.known = map[string]binary{}
	maps.Copy(wider.known, r.known)
	for _, entry := range entries {
		if err := wider.addEntry(entry); err != nil {
			return nil, err
		}
	}
	return &wider, nil
}

// With decides an allowed connection again, under its rules and further entries.
func (d Decision) With(entries []policies.Entry) Decision {
	if len(entries) == 0 || !d.Allowed {
		return d
	}
	wider, err := d.rules.With(entries)
	if err != nil {
		return d
	}
	return wider.Decide(d.connection)
}
