package main

import (
	"math"
	"slices"
)

// samples holds one value for each round, in the order of the rounds.
type samples []float64

func (s samples) median() float64 { return s.quantile(0.5) }

// quantile returns the value that the given share of the samples lies below,
// interpolating between its two neighbours.
func (s samples) quantile(share float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	position := share * float64(len(sorted)-1)
	below := sorted[int(math.Floor(position))]
	above := sorted[int(math.Ceil(position))]
	return below + (above-below)*(position-math.Floor(position))
}

// over divides each sample by the baseline's of the same round, so that load
// which slowed a whole round cancels out.
func (s samples) over(baseline samples) samples {
	ratios := make(samples, len(s))
	for round := range s {
		ratios[round] = s[round] / baseline[round]
	}
	return ratios
}
