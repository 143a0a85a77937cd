package policydiff

import (
	"cmp"
	"slices"

	"github.com/sandboxd/sandboxd/policies"
)

func atRate(mine, theirs policies.Rate) string {
	return phrase("at", cmp.Or(string(mine), "any rate"), "in place of", string(theirs))
}

// endpointRates lists the endpoints that could take requests past one of b's rates.
func endpointRates(a, b *side) (changes []Change) {
	for _, theirs := range b.endpoints {
		if theirs.Rate == "" {
			continue
		}
		// One endpoint must count all that theirs does, as two would each have an allowance.
		sharing := slices.DeleteFunc(slices.Clone(a.endpoints), func(mine *endpoint) bool {
			return !mine.overlaps(&theirs.hosts) || !slices.ContainsFunc(mine.Ports, theirs.Ports.Has) || !mine.sharesPaths(theirs)
		})
		if slices.ContainsFunc(sharing, func(mine *endpoint) bool {
			return mine.digest == theirs.digest && slices.Equal(mine.Ports, theirs.Ports)
		}) {
			continue
		}
		for _, mine := range sharing {
			if len(sharing) > 1 || !mine.Rate.Within(theirs.Rate) {
				changes = append(changes, change(mine.Source, "send requests to", mine.Host+mine.Path, atRate(mine.Rate, theirs.Rate)))
			}
		}
	}
	return changes
}
