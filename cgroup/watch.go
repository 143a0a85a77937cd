package cgroup

import (
	"context"
	"slices"
	"time"
)

const (
	// cgroupInterval is how often a cgroup's counters are read.
	cgroupInterval = 50 * time.Millisecond
	// A watched tree is sampled less often as sampling gets dearer, to stay
	// near 5% of a CPU. The ceiling stops a tool from buying itself time by
	// being expensive to look at.
	minInterval   = 20 * time.Millisecond
	maxInterval   = 250 * time.Millisecond
	restPerSample = 20
	// A tree that has used no CPU for idleAfter is sampled at idleInterval.
	idleAfter    = time.Second
	idleInterval = 100 * time.Millisecond
)

// Hit is a limit that was reached.
type Hit struct {
	Key         string // memory, pids or cpu_time
	Limit, Used int64  // bytes, tasks or nanoseconds
	Fatal       bool   // nothing else will stop the tree: the caller must end the run
}

// Watch calls hit, once for each key, until ctx ends, and then checks one last
// time. It also enforces a watched CPU share. Call it once, after Attach; hit
// may call Kill and Usage, and holds up enforcement while it runs. A tree that
// breaks a watched limit on memory or pids is left stopped, for the caller to kill.
func (g *Group) Watch(ctx context.Context, hit func(Hit)) {
	if g.limits == (Limits{}) {
		<-ctx.Done()
		return
	}
	report := g.withoutRepeats(hit)
	_, shareBacked := g.backing[keyCPUs]
	throttled := g.limits.CPUs > 0 && !shareBacked
	if throttled {
		g.throttle.start(g.tree, g.limits.CPUs)
		defer g.throttle.resume()
	}

	sleep := func(duration time.Duration) bool { return sleepOrEnd(ctx, duration) }
	// An alarm costs a thread, which only a race with the tool is worth.
	if g.watcher != nil && g.watcher.racesTheTool() {
		alarm := newAlarm(ctx)
		defer alarm.close()
		sleep = alarm.sleep
	}

	var lastCPU time.Duration
	lastBusy := time.Now()
	for rest := minInterval; g.rest(sleep, rest); {
		began := time.Now()
		cpu := g.check(report)
		if throttled && !g.watcher.broken {
			g.throttle.step(cpu)
		}
		if cpu != lastCPU {
			lastCPU = cpu
			lastBusy = began
		}
		rest = g.nextRest(time.Since(began), began.Sub(lastBusy))
		g.restWhileEmpty(ctx)
	}
	g.check(report)
}

// nextRest takes how long the last look took, and for how long the tree has used no CPU.
func (g *Group) nextRest(look, idle time.Duration) time.Duration {
	if g.watcher == nil {
		return cgroupInterval
	}
	rest := min(max(restPerSample*look, minInterval), maxInterval)
	if idle > idleAfter {
		return max(rest, idleInterval)
	}
	return rest
}

// withoutRepeats passes on the first hit of each limit. A shared group outlives
// a refused fork, and later commands must hear of theirs.
func (g *Group) withoutRepeats(hit func(Hit)) func(Hit) {
	return func(h Hit) {
		g.mu.Lock()
		repeat := slices.Contains(g.reported, h.Key)
		if !repeat {
			g.reported = append(g.reported, h.Key)
		}
		g.mu.Unlock()
		if !repeat || (g.shared() && !h.Fatal) {
			hit(h)
		}
	}
}

// rest waits for that long, or until the tripwire calls for a look. It returns
// false if the watch is over.
func (g *Group) rest(sleep func(time.Duration) bool, duration time.Duration) bool {
	if g.watcher == nil || g.watcher.broken {
		return sleep(duration)
	}
	wire := &g.watcher.tripwire
	end := time.Now().Add(duration)
	for sleep(min(wire.interval(), time.Until(end))) {
		if wire.glance() || !time.Now().Before(end) {
			return true
		}
	}
	return false
}

func sleepOrEnd(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// check reports every limit that has been reached, and returns the CPU time
// used if a limit depends on it.
func (g *Group) check(report func(Hit)) time.Duration {
	var now Usage
	if g.watcher != nil {
		now = g.watcher.sample(report)
	}
	if g.limits.CPUTime > 0 || g.limits.CPUs > 0 {
		for _, n := range g.nodes {
			now.CPU = max(now.CPU, n.cpuTime())
		}
	}
	memory, memoryBacked := g.backing[keyMemory]
	if memoryBacked && memory.v2 {
		// The only source of a peak before Linux 5.19.
		now.PeakMemory, _ = memory.number("memory.current")
	}
	used := g.raiseUsage(now)

	g.checkCounters(report)
	if g.limits.CPUTime > 0 && used.CPU >= g.limits.CPUTime {
		report(Hit{Key: keyCPUTime, Limit: int64(g.limits.CPUTime), Used: int64(used.CPU), Fatal: true})
	}
	return used.CPU
}

// checkCounters reports what the kernel has enforced.
func (g *Group) checkCounters(report func(Hit)) {
	g.counting.Lock()
	defer g.counting.Unlock()
	if memory, backed := g.backing[keyMemory]; backed && g.outOfMemory(memory) {
		report(Hit{Key: keyMemory, Limit: g.limits.Memory, Used: max(g.Usage().PeakMemory, g.limits.Memory), Fatal: true})
	}
	if refused := g.countRefusedForks(); refused > g.refusalsReported {
		g.refusalsReported = refused
		report(Hit{Key: keyPids, Limit: g.limits.Pids, Used: g.limits.Pids})
	}
}

func (g *Group) outOfMemory(n node) bool {
	if n.v2 {
		// Not oom_kill, which also counts the victims of an ancestor's limit.
		return n.field("memory.events", "oom") > 0
	}
	return g.oom.ours()
}

// countRefusedForks returns how many forks the limit refused before any Kill.
func (g *Group) countRefusedForks() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n, ok := g.backing[keyPids]; ok && !g.killed {
		g.refusedForks = max(g.refusedForks, n.refusedForks(g.limits.Pids))
	}
	return g.refusedForks
}
