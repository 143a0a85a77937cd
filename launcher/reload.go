package launcher

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// reloadInterval separates looks at the policy files.
const reloadInterval = 100 * time.Millisecond

// reloader keeps a running sandbox's network sections equal to its files'.
type reloader struct {
	*run
	policy *policies.Policy
	rules  *netrules.Rules
	sum    string
}

func (r *run) watchPolicy(ctx context.Context) {
	w := reloader{r, r.spec.Policy, r.plan.network, r.result.PolicySHA256}
	// The first look always loads, as the files may have changed since they were read.
	var loaded, seen []paths.Version
	for ticks := time.Tick(reloadInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// A file must hold still first: half of one can be valid, and lack its deny rules.
		now := paths.Versions(r.spec.Policy.Files)
		if slices.Equal(now, seen) && !slices.Equal(now, loaded) {
			next, err := r.spec.Reload()
			if slices.Equal(now, paths.Versions(r.spec.Policy.Files)) {
				loaded = now
				w.apply(next, err)
			}
		}
		seen = now
	}
}

func (w *reloader) apply(next *policies.Policy, err error) {
	record := records.PolicyReload{PolicySHA256: w.sum, Warnings: []string{}}
	if err == nil {
		next, err = withGuardrails(next, w.plan.host.Workdir)
	}
	if err == nil {
		// The running tool may have written the npmrc or pip.conf that a preset has just read.
		err = next.Clients.Check(w.plan.exposure())
	}
	if err == nil {
		err = w.adopt(next, &record)
	}
	if err != nil {
		record.Error = err.Error()
		w.warn("the policy was not reloaded, and the old one stays in force: " + record.Error)
	}
	for _, warning := range record.Warnings {
		w.warn(warning)
	}
	if record.Error != "" || record.Policy != nil || len(record.Warnings) > 0 {
		w.journal.Reloaded(record)
	}
}

func (w *reloader) adopt(next *policies.Policy, record *records.PolicyReload) error {
	merged := *w.policy
	merged.Network, merged.Credentials = next.Network, nil
	for _, c := range next.Credentials {
		// The values and the tool's variables were fixed at the start.
		if slices.ContainsFunc(w.spec.Policy.Credentials, func(first policies.Credential) bool {
			return first.Name == c.Name && first.FromEnv == c.FromEnv && first.FromFile.Text == c.FromFile.Text
		}) {
			merged.Credentials = append(merged.Credentials, c)
		}
	}
	rules, err := w.rules.Recompile(&merged)
	if err != nil {
		return err
	}
	described, err := merged.Redacted().MarshalJSON()
	if err != nil {
		return fmt.Errorf("encode the policy: %w", err)
	}
	if wanted, _ := next.Redacted().MarshalJSON(); !bytes.Equal(wanted, described) {
		record.Warnings = append(record.Warnings, "only network_policies and the endpoints of credentials are reloaded; the policy's other changes apply from the next run")
	}
	if sum := digest(described); sum != w.sum {
		if w.plan.gate != nil {
			w.plan.gate.Bind(sum)
		}
		w.broker.Load().Reload(rules)
		w.policy, w.rules, w.sum = &merged, rules, sum
		record.Policy, record.PolicySHA256 = described, sum
		for _, problem := range next.Warnings {
			record.Warnings = append(record.Warnings, problem.String())
		}
		record.Warnings = append(record.Warnings, rules.Warnings()...)
	}
	return nil
}
