package netrules

import (
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

// Rated returns the endpoints whose rates a request counts against: each that holds any
// path which a server could take it for, so that no spelling goes uncounted.
func (d Decision) Rated(r Request) (rated []*policies.Endpoint) {
	for _, e := range d.matched {
		if e.Rate == "" {
			continue
		}
		t, err := parseTarget(r.Target)
		if err != nil || slices.ContainsFunc(t.everyMeaning(), func(meaning target) bool { return e.holds(meaning.path) }) {
			rated = append(rated, &e.Endpoint)
		}
	}
	return rated
}
