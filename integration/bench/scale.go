package main

import (
	"fmt"
	"path/filepath"
	"strconv"
)

// A dimension is something that a run can have more of. Ten times its size
// stays within the limits on policies and records.
type dimension struct {
	things, decision string
	size             int
	// at gives the run whose whole time is the cost, and one that prints the
	// time of a decision.
	at func(n int) (cost, decide job)
}

func measureScale(b *bench) error {
	origin := newOrigin()
	origin.Start()
	defer origin.Close()
	// What is used comes last in each policy, where a linear search is slowest.
	dimensions := []dimension{
		{"paths", "open", 20, func(n int) (job, job) {
			paths := generate(n, func(i int) string { return b.dir(fmt.Sprintf("granted/%03d", i)) })
			file := b.file(filepath.Join("granted", filepath.Base(paths[n-1]), "file"), "")
			policy := b.policy(fmt.Sprint("paths", n), readOnly(append([]string{b.self}, paths...)...))
			return b.job(b.dir("empty"), "true").in(policy), b.client("open", file, 1000).in(policy)
		}},
		{"endpoints", "connection", 100, func(n int) (job, job) {
			unused := generate(n-1, func(i int) string { return fmt.Sprintf("{host: host%d.example.com, port: 443}", i) })
			policy := b.clientPolicy(fmt.Sprint("endpoints", n), append(unused, endpoint(origin))...)
			return b.job(b.dir("empty"), "true").in(policy), b.client("connect", origin.URL, 100).in(policy)
		}},
		{"live processes", "connection", 30, func(n int) (job, job) {
			policy := b.clientPolicy("processes", endpoint(origin))
			crowd := "-processes=" + strconv.Itoa(n)
			return b.client("connect", origin.URL, 1, crowd).in(policy), b.client("connect", origin.URL, 100, crowd).in(policy)
		}},
		{"violations", "denial", 90, func(n int) (job, job) {
			for i := range n {
				b.file(fmt.Sprint("denied/", i), "")
			}
			j := b.client("denied", b.dir("denied"), n).in(b.policy("violations", readOnly(b.self)))
			j.violations = n
			return j, j
		}},
	}
	for _, d := range dimensions {
		smallCost, smallDecide := d.at(d.size)
		largeCost, largeDecide := d.at(10 * d.size)
		taken, err := b.compare(7, largeCost.seconds, smallCost.seconds, largeDecide.printed, smallDecide.printed)
		if err != nil {
			return err
		}
		large, small := fmt.Sprintf("with %d %s", 10*d.size, d.things), fmt.Sprint("with ", d.size)
		timeRow("A run "+large, taken[0], small, taken[1]).print()
		timeRow("One "+d.decision+" "+large, taken[2], small, taken[3]).print()
	}
	return nil
}
