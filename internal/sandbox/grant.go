package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/events"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/tools/approvals"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// A session is widened by its operator, or by an agent's plan that a person approves.
// Each is a request in the approvals store, where it can be seen and revoked, and a run
// in the records.

// Granted is what came of either.
type Granted struct {
	// ID is the approval's. It is empty if the policy already allows all that was asked for.
	ID       string `json:"id,omitempty"`
	Approved bool   `json:"approved"`
	// Reason says why not.
	Reason string `json:"reason,omitempty"`
	// Widens is what it allows, as "policy diff" puts it.
	Widens string    `json:"widens"`
	Until  time.Time `json:"until,omitzero"`
}

// Grant widens the session on its operator's word. A period of 0 is until it ends.
func (s *Sandbox) Grant(source policies.Source, period time.Duration, command Command) (*Granted, error) {
	if s.desk == nil {
		return nil, errors.New("this session leaves reads to the kernel, whose rules cannot grow; use a policy with watch: all")
	}
	if period > approvals.MaxRemember {
		return nil, errors.New("a grant can last at most 30 days, or else until the session ends")
	}
	g, err := s.prepareGrant(source)
	if err != nil {
		return nil, err
	}
	command.Argv = []string{"grant", source.Name}
	request := approvals.Request{Summary: "grant " + source.Name, Grant: s.secrets.Hide(cmp.Or(string(source.Text), source.Name)), Policies: []string{}, Reason: "The operator granted it."}
	request.Action, _ = json.Marshal(map[string]string{"kind": "grant", "policy": source.Name}) // it always encodes
	ctx, cancel := context.WithCancelCause(s.untilClosed)
	defer cancel(nil)
	granted, err := s.putGrant(ctx, command, request, g, func(_ *Process, e *approvals.Entry) {
		if err := e.Approve(approvals.ForSession, period); err != nil {
			cancel(err)
		}
	})
	if err == nil && !granted.Approved {
		return nil, errors.Join(errors.New(granted.Reason), context.Cause(ctx))
	}
	return granted, err
}

// Propose puts an agent's plan to a person, and waits until ctx ends.
func (s *Sandbox) Propose(ctx context.Context, needs plan.Needs, command Command) (*Granted, error) {
	if s.desk == nil || !s.asks() {
		return nil, plan.NeedsError("plans are taken only under a policy with on_violation: ask")
	}
	period, err := needs.Check()
	if err != nil {
		return nil, err
	}
	g, text, err := s.prepareNeeds(needs)
	if err != nil {
		return nil, err
	}
	command.Argv = []string{"plan"}
	command.Task = needs.Task
	request := approvals.Request{
		Summary: s.secrets.Hide(fmt.Sprintf("a plan for %s: %s", period, needs.Task)), Grant: s.secrets.Hide(text), LastsMS: period.Milliseconds(),
		Policies: []string{"on_violation"}, Reason: "The agent asks for all of this at once.",
	}
	action, _ := json.Marshal(struct { // it always encodes
		Kind string `json:"kind"`
		plan.Needs
	}{"plan", needs})
	request.Action = json.RawMessage(s.secrets.Hide(string(action)))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.untilClosed, cancel)()
	return s.putGrant(ctx, command, request, g, func(p *Process, e *approvals.Entry) {
		p.handle(events.Approval{Approval: e.Record(), IsNew: true, Summary: e.Summary})
	})
}

func (s *Sandbox) prepareNeeds(needs plan.Needs) (g *asking.Grant, text string, err error) {
	now := s.current.Load()
	written, err := now.network.Recompile(now.written)
	if err != nil {
		return nil, "", err
	}
	wanted, cautions, err := s.Plan.GrantFor(needs, s.files, written)
	if err != nil {
		return nil, "", err
	}
	g = &asking.Grant{Addition: &policies.Addition{}}
	if !wanted.Empty() {
		g, err = s.prepareOffer("plan", wanted)
		if err != nil {
			return nil, "", plan.NeedsError(err.Error())
		}
	}
	for _, caution := range cautions {
		g.Widens += "  ! " + records.Printable(caution) + "\n"
	}
	return g, wanted.Fix(), s.addCommands(g, needs.Commands)
}

// addCommands names those that an approver would otherwise be asked about, one by one.
func (s *Sandbox) addCommands(g *asking.Grant, commands []string) error {
	var lines strings.Builder
	for _, text := range commands {
		command := asking.Command{Text: strings.TrimSpace(text)}
		words := strings.Fields(text)
		// One that is not there yet, or is the shell's own, can still be matched as a script.
		if program, err := s.Plan.FindProgram(words, s.env["PATH"], s.Plan.Host.Workdir); err == nil {
			command.Binary = fsrules.Resolve(plan.Absolute(s.Plan.Host.Workdir, program))
			if d := s.files.Decide(fsrules.Exec, command.Binary); !d.Allowed && exists(command.Binary) {
				return plan.NeedsError(fmt.Sprintf("the command %.200q cannot be granted to a running sandbox: %s", text, d.Reason()))
			}
		}
		g.Commands = append(g.Commands, command)
		lines.WriteString("  + run without further approval: " + records.Printable(s.secrets.Hide(command.Text)) + "\n")
	}
	if len(commands) > 0 && s.Gate != nil {
		g.Widens += "approvals\n" + lines.String()
	}
	return nil
}

func (s *Sandbox) putGrant(ctx context.Context, command Command, what approvals.Request, g *asking.Grant, pending func(*Process, *approvals.Entry)) (*Granted, error) {
	if g.Widens == "" && len(g.Variables) == 0 {
		return &Granted{Approved: true}, nil
	}
	p := s.newDeed(command)
	defer p.callbacks.close()
	defer p.closeHistory()
	p.beginHistory()
	var outcome *approvals.Entry
	err := p.writeFirstRecord()
	if err == nil {
		request := p.request().About(what)
		request.Detail = "This widens the policy:\n" + s.secrets.Hide(g.Widens)
		outcome, err = s.desk.Put(ctx, request, g, func(e *approvals.Entry) { pending(p, e) })
	}
	if err != nil {
		_, _ = p.conclude(err)
		return nil, err
	}

	p.handle(events.Approval{Approval: outcome.FinalRecord()})
	granted := &Granted{ID: outcome.ID, Reason: outcome.WhyNot(), Widens: s.secrets.Redact(g.Widens), Until: outcome.Until}
	granted.Approved = granted.Reason == ""
	if !granted.Approved {
		p.result.Reason = records.PolicyViolation
		p.result.ExitCode = ExitRefused
	}
	_, _ = p.conclude(nil) // the grant stands, even if the last record cannot be written
	return granted, nil
}
