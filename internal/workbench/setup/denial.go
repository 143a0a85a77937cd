package setup

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Denial is a real run that the project's policy has stopped.
type Denial struct {
	Argv       []string            `json:"argv"`
	Violations []records.Violation `json:"violations"`
	Summary    string              `json:"summary"`
}

// ShowDenial lists a directory that the policy keeps from a tool. It only reads, so it
// would be harmless even if it were let through.
func (p *Plan) ShowDenial(ctx context.Context) (*Denial, error) {
	// The policy can name commands that run unconfined.
	if err := p.trust().Check(p.policyFile()); err != nil {
		return nil, err
	}
	policy, err := project.Load(p.policyFile())
	if err != nil {
		return nil, err
	}
	// Nobody is to be asked about a demonstration.
	policy.OnViolation = policies.Continue
	policy.Approvals = policies.Approvals{}
	spec := launcher.Spec{Policy: policy, Workdir: p.Project, Agent: "sandboxd init"}
	dir, err := refusedDirectory(spec)
	if err != nil {
		return nil, err
	}
	spec.Argv = []string{"ls", dir}
	result, err := launcher.Run(ctx, spec)
	if len(result.Violations) == 0 {
		return nil, errors.Join(errors.New(`the files are written, but a trial run was not refused as it should be; see "sandboxd doctor"`), err)
	}
	return &Denial{Argv: spec.Argv, Violations: result.Violations, Summary: result.Summary(result.Violations)}, nil
}

func refusedDirectory(spec launcher.Spec) (string, error) {
	checker, err := check.New(spec)
	if err != nil {
		return "", err
	}
	home, _ := os.UserHomeDir()
	for _, dir := range []string{filepath.Join(home, ".ssh"), filepath.Join(home, ".config"), "/var/log", "/var/lib", "/run", filepath.Dir(spec.Workdir)} {
		_, closed := os.ReadDir(dir) // what its permissions refuse is no violation
		answer, err := checker.Check(policies.Question{Read: dir})
		if err != nil {
			return "", err
		}
		if closed == nil && answer.Decision == records.Deny {
			return dir, nil
		}
	}
	return "", errors.New("the files are written, but the policy lets a tool read so much that no denial could be shown")
}
