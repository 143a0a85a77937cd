package launcher

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/tools/gate"
	"github.com/sandboxd/sandboxd/internal/tools/toolargs"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// refusal is an action that the tool policy stopped before the tool ran.
type refusal struct{ records.Violation }

func (r refusal) Error() string { return fmt.Sprintf("%.200q was refused", r.Target) }

// compileGate leaves the plan without a gate if nothing would use one.
func (p *plan) compileGate() (err error) {
	policy, err := withGuardrails(p.spec.Policy, p.host.Workdir)
	if err != nil {
		return err
	}
	if p.spec.Policy = policy; policy.Gated() || p.spec.Call != nil || p.spec.Mediate != nil {
		if p.gate, err = gate.New(policy, toolargs.Places{Workdir: p.host.Workdir, Home: p.host.Home}, p.spec.Task); err != nil {
			return err
		}
		for _, warning := range p.gate.Warnings() {
			p.warn("%s", warning)
		}
	}
	for _, warning := range policy.Warnings {
		p.warn("%s", warning)
	}
	// The classifier runs unconfined, so the tool must not rewrite it or its script.
	for _, word := range policy.Approvals.Classifier {
		if info, err := os.Stat(word); filepath.IsAbs(word) && (err != nil || !info.IsDir()) {
			p.host.Guarded = append(p.host.Guarded, word)
		}
	}
	return nil
}

// prepareCall turns a named tool into a command, under a narrower policy.
func (p *plan) prepareCall() error {
	call := p.spec.Call
	if call == nil {
		return nil
	}
	if p.spec.Argv != nil || p.spec.Reload != nil {
		return fmt.Errorf("a call of %.200q takes no command and no reload", call.Tool)
	}
	action, v := p.gate.Prepare(call.Tool, call.Args)
	if p.call = (gate.Attempt{Action: action, Detail: func() string { return call.Preview }}); v.Decision == records.Deny {
		return refusal{p.call.Record(v)}
	}
	p.spec.Argv, p.policy = action.Argv, p.policy.Narrowed(p.policy.Tool(call.Tool))
	return nil
}

// passGate judges the command while the tool waits in its execve, before its
// first instruction. Until then the terminal is ours, and can be asked.
func (r *run) passGate(ctx context.Context, signals *signalRelay) error {
	p := r.plan
	if p.gate == nil {
		return nil
	}
	p.gate.Recorder = gate.Recorder{State: p.host.State, Hide: p.secrets.Hide, Decided: r.report, Approval: r.noteApproval}
	p.gate.Bind(r.result.PolicySHA256)
	attempts := []gate.Attempt{{Action: toolrules.Action{Kind: toolrules.Exec, Binary: fsrules.Resolve(p.absolute(r.command)), Argv: r.spec.Argv}}}
	if r.spec.Call != nil {
		attempts[0].Nested = true
		// Nobody is asked about a call whose program would then be refused.
		if attempts = append(attempts, p.call); p.gate.Judge(attempts[0]).Decision != records.Deny || p.gate.Judge(p.call).Decision == records.Deny {
			slices.Reverse(attempts)
		}
	}
	ctx, stop := signals.until(ctx)
	defer stop()
	for _, a := range attempts {
		a.Prompt = r.spec.Dedicated && isTerminal(fsrules.Stream{FD: unix.Stdin})
		if v := p.gate.Pass(ctx, a); v.Decision != records.Allow {
			// Ctrl-C at the question must stop the caller's loop, whether or not the tool's death is seen.
			signals.sawInterrupt = signals.interrupted()
			r.result.Interrupted = signals.sawInterrupt
			return refusal{a.Record(v)}
		}
	}
	return nil
}

func (r *run) noteApproval(a records.Approval) {
	notify(&r.heard, r.spec.OnApproval, func() (records.Approval, bool) { return r.journal.Approval(a) })
	// Before the tool starts, a prompt on the terminal may follow, and what the
	// callback prints must not land in the middle of it.
	if r.spec.Dedicated && r.broker.Load() == nil {
		r.heard.wait()
	}
}

// adviseCall explains a denial that a named tool's own declaration causes,
// which no grant would lift.
func (p *plan) adviseCall(v *records.Violation) bool {
	if p.spec.Call == nil || v.Kind == records.Tool {
		return false
	}
	var needs policies.Capability
	switch {
	case v.Kind == records.File && v.Operation == string(fsrules.Read):
		needs = policies.FilesystemRead
	case v.Kind == records.File:
		needs = policies.FilesystemWrite
	case v.Kind == records.Network:
		needs = policies.NetworkRead
	case slices.Contains(v.Policies, "exec.shell"):
		needs = policies.Shell
	}
	tool := p.spec.Policy.Tool(p.spec.Call.Tool)
	if needs == "" || tool.Can(needs) {
		return false
	}
	v.Policies, v.Fix = []string{cmp.Or(tool.Source, "tools")}, ""
	v.Reason = fmt.Sprintf("The tool %s does not declare the capability %s, so it cannot %s %q.", tool.Name, needs, v.Operation, v.Target)
	return true
}
