package sandbox

import (
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/internal/events"

	"github.com/sandboxd/sandboxd/cgroup"
	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/records"
)

func (p *Process) timeOut() {
	p.stop(ending{reason: records.Timeout, exitCode: ExitTimeLimit})
	p.reportLimit("timeout", p.timeout.String(), fmt.Sprintf("The run was killed at its time limit of %s.", p.timeout))
}

// limitHit records a limit that was reached, and stops the command if nothing else will.
func (p *Process) limitHit(hit cgroup.Hit) {
	const mib = 1 << 20
	switch hit.Key {
	case "memory":
		p.stop(ending{reason: records.Memory, exitCode: exitKilled})
		limit := fmt.Sprintf("%.6gMiB", float64(hit.Limit)/mib)
		p.reportLimit(hit.Key, limit, fmt.Sprintf("The run was killed at its memory limit of %s, with a peak of %.1fMiB.", limit, float64(hit.Used)/mib))
	case "cpu_time":
		p.stop(ending{reason: records.CPUTime, exitCode: ExitTimeLimit})
		limit := time.Duration(hit.Limit).String()
		p.reportLimit(hit.Key, limit, fmt.Sprintf("The run was killed at its limit of %s of CPU time.", limit))
	default:
		outcome := "could not start another"
		if hit.Fatal {
			outcome = "was killed"
			p.stop(ending{reason: records.PolicyViolation, exitCode: ExitRefused})
		}
		p.reportLimit(hit.Key, fmt.Sprint(hit.Limit), fmt.Sprintf("The run reached its limit of %d processes and threads, and %s.", hit.Limit, outcome))
	}
}

func (p *Process) reportLimit(key, limit, reason string) {
	p.report(events.Verdict{
		Attempt:  events.Limit{Name: key, Target: limit},
		By:       events.Process{Binary: fsrules.Resolve(p.programPath()), PID: p.spawned.Tool},
		Policies: []string{"limits." + key},
		Reason:   reason,
	})
}
