package sandbox

import (
	"fmt"

	"github.com/sandboxd/sandboxd/internal/events"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/records"
)

// Prepared is a Config worked out as far as it can be before anything is made
// for it. Only the file rules are left, as they need the private directories.
type Prepared struct {
	Plan *plan.Plan // nil if the Config had no policy or no workdir
	Gate *gate.Gate // nil if there is no tool policy
	// Call is the call of a named tool, with its command filled in.
	Call gate.Attempt

	tmp *scratch.Tmp
	own *scratch.OwnFiles
}

// refusal is an action that the tool policy stopped before the tool ran.
type refusal struct{ events.Verdict }

func (r refusal) Error() string { return fmt.Sprintf("%.200q was refused", r.Record().Target) }

// Preview prepares as a run would, but leaves the host as it is.
func Preview(config Config) (*Prepared, error) {
	p := &Prepared{}
	return p, p.prepare(config, lookOnly)
}

// access says whether sandboxd's own directories may be made.
type access bool

const (
	lookOnly access = false
	mayMake  access = true
)

// prepare leaves in p whatever it got to, for the records of a run that fails.
func (p *Prepared) prepare(config Config, access access) (err error) {
	if err := plan.CheckVariables(config.Env); err != nil {
		return err
	}
	p.Plan, err = plan.New(config.Policy, config.Workdir)
	if err != nil {
		return err
	}
	p.Plan.Host.FixedWorkdir = config.FixedWorkdir
	if err := p.checkCeilings(p.Plan.Policy, config.Env...); err != nil {
		return err
	}
	if err := p.compileGate(config); err != nil {
		return err
	}
	if err := p.Plan.FitHost(); err != nil {
		return err
	}
	if err := p.bind(access); err != nil {
		return err
	}
	if err := p.prepareCall(config); err != nil {
		return err
	}
	return p.Plan.CompileNetwork(config.Hosts)
}

// NewGate compiles the tool policy of a plan.
func NewGate(p *plan.Plan, task string) (*gate.Gate, error) {
	return gate.New(p.Policy, toolargs.Places{Workdir: p.Host.Workdir, Home: p.Host.Home}, task)
}

func (p *Prepared) compileGate(config Config) (err error) {
	if !p.Plan.Policy.Gated() && config.Call == nil && config.Tool == "" && !config.Gated {
		return nil
	}
	p.Gate, err = NewGate(p.Plan, config.Task)
	if err != nil {
		return err
	}
	for _, warning := range p.Gate.Warnings() {
		p.Plan.Warn("%s", warning)
	}
	return nil
}

func (p *Prepared) bind(access access) error {
	findState := scratch.State
	if access == lookOnly {
		findState = scratch.StatePath
	}
	state, err := findState()
	if err != nil {
		return err
	}
	user := p.Plan.User
	workspace := scratch.Workspace{State: state, Workdir: fsrules.Resolve(p.Plan.Host.Workdir), UID: user.UID, GID: user.GID}
	p.tmp = &scratch.Tmp{Workspace: workspace}
	p.own = &scratch.OwnFiles{Workspace: workspace}
	p.Plan.Host.Own = p.own
	findCache := workspace.Cache
	if access == lookOnly {
		findCache = func() (string, error) { return workspace.CachePath(), nil }
	}
	checkouts := scratch.Checkouts{State: state}
	nested := p.Plan.NestedCheckout()
	if nested != "" && access == mayMake {
		if err := checkouts.Remember(nested); err != nil {
			return err
		}
	}
	return p.Plan.Bind(plan.Places{State: state, Cache: findCache, Tmp: p.tmp, CheckoutMark: checkouts.Mark})
}

// prepareCall turns a named tool into a command, under a narrower policy.
func (p *Prepared) prepareCall(config Config) error {
	if config.Tool != "" {
		return p.narrowTo(config)
	}
	call := config.Call
	if call == nil {
		return nil
	}
	action, verdict := p.Gate.Prepare(call.Tool, call.Args)
	p.Call = gate.Attempt{Action: action, Detail: func() string { return call.Preview }}
	if verdict.Decision == records.Deny {
		return refusal{p.Call.Event(verdict)}
	}
	p.Plan.Narrow(call.Tool)
	return nil
}
