package cgroup

import "time"

// burst is how long a tree may save its share for, like a cgroup's period.
const burst = 100 * time.Millisecond

// throttle holds a watched tree to a CPU share by stopping it while it has
// used more than it has earned.
type throttle struct {
	pause
	cpus float64

	at   time.Time
	used time.Duration
	debt float64 // CPU seconds
}

func (t *throttle) start(tr tree, cpus float64) {
	t.tree = tr
	t.cpus = cpus
	t.at = time.Now()
}

// step takes the CPU time used so far, and stops or continues the tree.
func (t *throttle) step(used time.Duration) {
	now := time.Now()
	t.debt += (used - t.used).Seconds() - t.cpus*now.Sub(t.at).Seconds()
	t.debt = max(t.debt, -t.cpus*burst.Seconds())
	t.at = now
	t.used = used
	if t.debt <= 0 {
		t.resume()
		return
	}
	// At every step: the last walk may have missed a new child, and that child
	// may have continued the rest. What they used meanwhile is owed all the same.
	t.stop()
}
