package main

import (
	"math/rand/v2"
	"time"
)

// A contender takes one sample.
type contender func() (float64, error)

// compare returns each contender's samples. They take turns, so that other load
// on the machine falls on all, and in a new order each round, so that none
// always inherits the kernel's clearing up after another.
func (b *bench) compare(rounds int, contenders ...contender) ([]samples, error) {
	if b.quick {
		rounds = max(3, rounds/5)
	}
	taken := make([]samples, len(contenders))
	for range 1 + rounds {
		for _, i := range rand.Perm(len(contenders)) {
			sample, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			taken[i] = append(taken[i], sample)
		}
	}
	for i := range taken {
		taken[i] = taken[i][1:] // the first round warms the caches
	}
	return taken, nil
}

// trial is one measure of ours.
type trial struct {
	measure string
	ours    contender
}

// against prints a row for each trial, from the same rounds as the baseline.
func (b *bench) against(name string, baseline contender, rounds int, trials ...trial) error {
	contenders := []contender{baseline}
	for _, t := range trials {
		contenders = append(contenders, t.ours)
	}
	taken, err := b.compare(rounds, contenders...)
	if err != nil {
		return err
	}
	for i, t := range trials {
		timeRow(t.measure, taken[i+1], name, taken[0]).print()
	}
	return nil
}

// medianOf takes n samples in a row.
func medianOf(n int, sample contender) (float64, error) {
	var taken samples
	for range n {
		value, err := sample()
		if err != nil {
			return 0, err
		}
		taken = append(taken, value)
	}
	return taken.median(), nil
}

func timed(action func() error) contender {
	return func() (float64, error) {
		start := time.Now()
		err := action()
		return time.Since(start).Seconds(), err
	}
}
