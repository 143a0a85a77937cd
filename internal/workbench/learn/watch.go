package learn

import (
	"context"
	"fmt"

	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

// Bounds on how often a watched command runs.
const (
	DefaultRuns = 20
	MaxRuns     = 100
)

// Watch runs a command under the base policy, grants what was blocked, and runs
// it again until that adds nothing. The command is never unconfined, and never
// has what is withheld. starting hears of each run before it begins.
func (l *Learner) Watch(ctx context.Context, spec launcher.Spec, runs int, starting func(run int)) (*Proposal, error) {
	if runs < 1 || runs > MaxRuns {
		return nil, fmt.Errorf("the number of runs must be from 1 to %d", MaxRuns)
	}
	for run := 1; ; run++ {
		before, err := l.grants()
		if err != nil {
			return nil, err
		}
		spec.Policy, err = l.load(before)
		if err != nil {
			return nil, err
		}
		// These decide only how much one run reveals.
		spec.Policy.Watch = policies.WatchAll
		spec.Policy.OnViolation = policies.Continue
		starting(run)
		result, errRun := launcher.Run(ctx, spec)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		// A command that was refused has a violation to learn from.
		if errRun != nil && len(result.Violations) == 0 {
			return nil, errRun
		}
		for _, v := range result.Violations {
			if err := l.add(v); err != nil {
				return nil, err
			}
		}
		after, err := l.grants()
		switch {
		case err != nil:
			return nil, err
		case after == before:
			l.noteLastRun(result)
		case run < runs:
			continue
		default:
			l.note(fmt.Sprintf("Run %d, the last, still needed more; these grants have not been tried together.", run))
		}
		proposal, err := l.propose()
		if err == nil {
			proposal.Runs = run
		}
		return proposal, err
	}
}

func (l *Learner) noteLastRun(result *launcher.Result) {
	if result.ExitCode != 0 {
		l.note(fmt.Sprintf("The last run ended with status %d (%s), so it may not have shown all that it needs.", result.ExitCode, result.Reason))
	}
	if !result.RecordsComplete {
		l.note("The records of the last run are incomplete.")
	}
	if len(result.Violations) > 0 && len(l.withheld) == 0 {
		v := result.Violations[0]
		l.note(fmt.Sprintf("The last run was still refused %s %.*q.", v.Operation, maxQuoted, v.Target))
	}
}
