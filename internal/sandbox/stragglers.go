package sandbox

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/spawn"
	"github.com/sandboxd/sandboxd/records"
)

// A straggler is a process that outlives the first, as the gzip in
// `seq 9 > >(gzip >o.gz)` does. Stragglers may go on for one period, and then
// for as long as they worked in the last one, up to stragglerPatience.
const (
	stragglerPatience = 5 * time.Second
	lookInterval      = 25 * time.Millisecond
	looksPerPeriod    = 12
	// A period was worked if either is reached. A daemon's timers reach neither,
	// and a process that waits for a processor or a disk reaches the first.
	leastBusyLooks = 4
	leastBusyCPU   = 40 * time.Millisecond

	maxKilledNamed = 32
)

// awaitStragglers returns the guardian's last event, if they all ended in time.
// The broker and the limits go on as before.
func (p *Process) awaitStragglers(ctx context.Context, events <-chan spawn.Event) (last spawn.Event) {
	ctx, cancel := context.WithTimeout(ctx, stragglerPatience)
	defer cancel()
	watch := activity{tree: p.tree()}
	for {
		select {
		case last = <-events:
			return last
		case <-time.After(lookInterval):
			if watch.hasCeased() {
				return last
			}
		case <-ctx.Done():
			return last
		case <-p.stopped:
			return last
		}
	}
}

// activity tells a tree that works from one that waits.
type activity struct {
	tree             proc.Tree
	looks, busyLooks int
	cpuBefore        time.Duration
}

// hasCeased takes one look, and reports whether that ends an idle period.
func (a *activity) hasCeased() bool {
	busy, cpu := a.look()
	if a.looks == 0 {
		a.cpuBefore = cpu
	}
	if busy {
		a.busyLooks++
	}
	a.looks++
	if a.looks < looksPerPeriod {
		return false
	}
	// The sum falls when the guardian reaps a process, which is progress too.
	worked := a.busyLooks >= leastBusyLooks || (cpu-a.cpuBefore).Abs() >= leastBusyCPU
	*a = activity{tree: a.tree}
	return !worked
}

func (a *activity) look() (busy bool, cpu time.Duration) {
	a.tree.Walk(func(pid int) {
		if stat, err := proc.ReadStat(pid); err == nil {
			cpu += stat.CPU + stat.ChildCPU
			busy = busy || isBusy(stat) || stat.Threads > 1 && hasBusyThread(pid)
		}
	})
	return busy, cpu
}

func isBusy(stat proc.Stat) bool { return stat.State == 'R' || stat.State == 'D' }

func hasBusyThread(pid int) bool {
	for _, name := range proc.Names(pid, "task") {
		tid, _ := strconv.Atoi(name)
		if stat, err := proc.ReadStat(tid); err == nil && isBusy(stat) {
			return true
		}
	}
	return false
}

// nameStragglers puts those that are about to be killed in the result.
func (p *Process) nameStragglers() {
	end := &p.result.RunEnd
	p.tree().Walk(func(pid int) {
		stat, err := proc.ReadStat(pid)
		if err != nil || isDead(stat) {
			return
		}
		end.KilledCount++
		if len(end.Killed) < maxKilledNamed {
			end.Killed = append(end.Killed, records.KilledProcess{PID: pid, Binary: binaryOf(pid)})
		}
	})
	if end.KilledCount > 0 {
		p.note(describeKilled(end))
	}
}

// binaryOf falls back on the name of a process that hides its program.
func binaryOf(pid int) string {
	if binary, err := os.Readlink(proc.Path(pid, "exe")); err == nil {
		return binary
	}
	name, _ := proc.Read(pid, "comm")
	return strings.TrimSuffix(string(name), "\n")
}

func describeKilled(end *records.RunEnd) string {
	const mostShown = 5
	var names []string
	for _, killed := range end.Killed[:min(len(end.Killed), mostShown)] {
		names = append(names, fmt.Sprintf("%q (pid %d)", killed.Binary, killed.PID))
	}
	if more := end.KilledCount - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return "killed what the command left running: " + strings.Join(names, ", ") + "; to let it finish, have the command wait for it"
}
