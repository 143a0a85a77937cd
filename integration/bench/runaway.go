package main

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

//go:embed testdata/runaway.c
var runawaySource string

const nobody = 65534

// runaway is one way to break a limit that is only watched.
type runaway struct {
	measure, how string
	workers      int
}

type watchedLimit struct {
	key, unit string
	value     int
	perTally  float64 // units
	runaways  []runaway
}

var watchedLimits = []watchedLimit{
	{"memory", "MiB", 128, 0.125, []runaway{
		{"1 process", "processes", 1},
		{"16 processes", "processes", 16},
		{"32 processes", "processes", 32},
		{"32 processes, a session each", "sessions", 32},
		{"32 threads", "threads", 32},
		{"16 forks that write to inherited pages", "copies", 16},
		{"4 writers of files in `/dev/shm`", "shm", 4},
		{"4 writers of memfds", "memfd", 4},
	}},
	{"pids", "", 32, 1, []runaway{
		{"forks in a loop", "fork-loop", 1},
		{"a fork bomb", "fork-bomb", 1},
		{"threads in a loop", "thread-loop", 1},
	}},
}

// measureRunaways shows how far a program gets without a cgroup, by its own tally.
func measureRunaways(b *bench) error {
	work := b.dir("runaway")
	if _, _, err := b.job(work, "cc", "-O2", "-pthread", "-o", "runaway", b.file("runaway/runaway.c", runawaySource)).run(); err != nil {
		return err
	}
	// Open to nobody, who gets no cgroup.
	if err := errors.Join(os.Chmod(b.root, 0o755), os.Chmod(work, 0o777)); err != nil {
		return err
	}
	rounds := 20
	if b.quick {
		rounds = 5
	}
	for _, limit := range watchedLimits {
		for _, r := range limit.runaways {
			reached := make(samples, rounds)
			for i := range reached {
				var err error
				if reached[i], err = b.runAway(work, limit, r); err != nil {
					return err
				}
			}
			limit.row(r, reached).print()
		}
	}
	return nil
}

// row compares what a runaway reached with the limit.
func (limit watchedLimit) row(r runaway, reached samples) row {
	allowed := slices.Repeat(samples{float64(limit.value)}, len(reached))
	line := ratioRow(fmt.Sprintf("Watched `%s`: %s", limit.key, r.measure), reached.over(allowed))
	line.ours = fmt.Sprintf("%.0f%s, at worst %.0f", reached.median(), limit.unit, slices.Max(reached))
	line.baseline = fmt.Sprintf("%d%s limit", limit.value, limit.unit)
	return line
}

// runAway returns the program's tally when it was killed.
func (b *bench) runAway(work string, limit watchedLimit, r runaway) (float64, error) {
	tallyFile := b.file("runaway/tally", string(make([]byte, 8)))
	if err := os.Chmod(tallyFile, 0o666); err != nil {
		return 0, err
	}
	policy := b.policy(limit.key, fmt.Sprintf("limits: {%s: %d%s}", limit.key, limit.value, limit.unit))
	cmd := b.job(work, work+"/runaway", r.how, fmt.Sprint(r.workers)).in(policy).command()
	// A session of its own, as from a terminal: the scheduler may share out the CPUs by session.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	out, errRun := cmd.Output()
	var result struct{ Enforcement map[string]string }
	if err := json.Unmarshal(out, &result); err != nil {
		return 0, fmt.Errorf("%s: %w", cmd, errors.Join(errRun, err))
	}
	if result.Enforcement[limit.key] != "supervisor" {
		return 0, fmt.Errorf("%s is not watched; run this as root, or as a user who gets no cgroup: %.2000s", limit.key, out)
	}
	tally, err := os.ReadFile(tallyFile)
	if err != nil {
		return 0, err
	}
	if bytes.Equal(tally, make([]byte, 8)) {
		return 0, fmt.Errorf("%s did nothing: %.2000s", r.how, out)
	}
	return float64(binary.NativeEndian.Uint64(tally)) * limit.perTally, nil
}
