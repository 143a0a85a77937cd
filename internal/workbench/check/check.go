// Package check answers what a policy would decide, without running anything.
package check

import (
	"sync"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func decision(allowed bool) records.Decision {
	if allowed {
		return records.Allow
	}
	return records.Deny
}

// Checker answers questions by the decision functions of a run. It resolves no
// names, dials nothing and changes nothing.
type Checker struct {
	config sandbox.Config
	plan   *plan.Plan
	actor  string // who is taken to have started the run, if not the caller
	// Each side is compiled when asked for: a connection can be judged on a
	// host that could not run the policy.
	network func() (*netrules.Rules, error)
	files   func() (*fileSide, error)
	gate    func() (*gate.Gate, error)
}

// fileSide is a sandbox as far as it is needed to judge files and programs.
type fileSide struct {
	*sandbox.Prepared
	rules *fsrules.Rules
}

// New prepares to answer for a Spec's policy, workdir and task.
func New(spec launcher.Spec) (*Checker, error) {
	p, err := plan.New(spec.Policy, spec.Workdir)
	if err != nil {
		return nil, err
	}
	if err := policydiff.CheckCeilings(p.Policy, p.Host.Workdir); err != nil {
		return nil, err
	}
	c := &Checker{plan: p}
	c.config = sandbox.Config{Policy: spec.Policy, Workdir: spec.Workdir, FixedWorkdir: spec.FixedWorkdir, Task: spec.Task, Records: spec.Records}
	c.gate = sync.OnceValues(func() (*gate.Gate, error) { return sandbox.NewGate(p, spec.Task) })
	c.network = sync.OnceValues(c.compileNetwork)
	c.files = sync.OnceValues(func() (*fileSide, error) { return compileFiles(c.config) })
	return c, nil
}

func (c *Checker) compileNetwork() (*netrules.Rules, error) {
	rules, err := netrules.Compile(c.plan.Policy, c.plan.Host.Workdir, c.plan.Host.Home)
	if err != nil {
		return nil, err
	}
	g, err := c.gate()
	if err != nil {
		return nil, err
	}
	return g.Guard(rules), nil
}

func compileFiles(config sandbox.Config) (*fileSide, error) {
	prepared, err := sandbox.Preview(config)
	if err != nil {
		return nil, err
	}
	rules, err := prepared.Plan.CompileFiles(nil, config.RecordFiles())
	return &fileSide{prepared, rules}, err
}

// Check answers one question.
func (c *Checker) Check(q policies.Question) (records.Answer, error) {
	if err := q.Validate(); err != nil {
		return records.Answer{}, err
	}
	if q.User != "" {
		c = c.startedBy(q.User)
	}
	switch {
	case q.Read != "":
		return c.checkFile(fsrules.Read, q.Read)
	case q.Write != "":
		return c.checkFile(fsrules.Write, q.Write)
	case q.Exec != "":
		return c.checkProgram(q)
	case q.Tool != "":
		return c.checkCall(q)
	case q.URL != "":
		return c.checkURL(q)
	}
	return c.checkConnection(q)
}

// startedBy returns a checker whose tool policy takes another user for the run's.
func (c *Checker) startedBy(user string) *Checker {
	other := *c
	other.actor = user
	other.gate = func() (*gate.Gate, error) {
		g, err := c.gate()
		if err != nil {
			return nil, err
		}
		return other.asActor(g), nil
	}
	return &other
}

func (c *Checker) asActor(g *gate.Gate) *gate.Gate {
	if c.actor == "" {
		return g
	}
	return g.StartedBy(c.actor)
}

// resolve follows symlinks, as the kernel would.
func (c *Checker) resolve(path string) string {
	return fsrules.Resolve(plan.Absolute(c.plan.Host.Workdir, c.expand(path)))
}
