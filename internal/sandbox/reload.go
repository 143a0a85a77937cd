package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// reloadInterval separates looks at the policy files.
const reloadInterval = 100 * time.Millisecond

// reloader keeps a running sandbox's network sections equal to its files'.
type reloader struct {
	sandbox *Sandbox
}

// startReloading starts watching the policy's files, if that was asked for and
// has not begun.
func (s *Sandbox) startReloading() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Reload == nil || s.stopReloading != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopReloading = cancel
	r := &reloader{sandbox: s}
	s.background.Go(func() { r.watch(ctx) })
}

func (r *reloader) watch(ctx context.Context) {
	files := r.sandbox.Plan.Policy.Files
	ticks := time.Tick(reloadInterval)
	// The first look always loads, as the files may have changed since they were read.
	var loaded, seen []paths.Version
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := paths.Versions(files)
		// A file must hold still first: half of one can be valid, and lack its deny rules.
		holdsStill := slices.Equal(now, seen)
		seen = now
		if !holdsStill || slices.Equal(now, loaded) {
			continue
		}
		next, err := r.load()
		if slices.Equal(now, paths.Versions(files)) {
			loaded = now
			r.apply(next, err)
		}
	}
}

func (r *reloader) load() (*policies.Policy, error) {
	s := r.sandbox
	next, err := s.config.Reload()
	if err != nil {
		return nil, err
	}
	for _, file := range next.Extended() {
		if !slices.Contains(s.Plan.Policy.Files, file) {
			return nil, fmt.Errorf("it now extends %s, which this run has not kept from its tool", file)
		}
	}
	next, err = plan.UnderCeilings(next)
	if err != nil {
		return nil, err
	}
	next, err = plan.WithGuardrails(next, s.Plan.Host.Workdir)
	if err != nil {
		return nil, err
	}
	// The running tool may have written the npmrc or pip.conf that a preset has just read.
	return next, next.Clients.Check(s.filesInForce().Exposes)
}

// apply adopts a policy that loaded, and tells every command how that went.
func (r *reloader) apply(next *policies.Policy, err error) {
	s := r.sandbox
	s.enacting.Lock()
	defer s.enacting.Unlock()
	old, _ := s.policyInForce() // a command has started, so this has worked
	record := records.PolicyReload{PolicySHA256: old.sha256, Warnings: []string{}}
	if err == nil {
		err = r.adopt(next, &record)
	}
	warnings := record.Warnings
	if err != nil {
		record.Error = err.Error()
		warnings = append([]string{"the policy was not reloaded, and the old one stays in force: " + record.Error}, warnings...)
	}
	if record.Policy == nil && len(warnings) == 0 {
		return
	}
	s.announceReload(record, warnings)
}

func (r *reloader) adopt(next *policies.Policy, record *records.PolicyReload) error {
	s := r.sandbox
	changed := *s.current.Load()
	old, _ := changed.describeWritten()
	changed.written = r.merge(changed.written, next)
	changed.describeWritten = describeLazily(changed.written)
	written, err := changed.describeWritten()
	if err != nil {
		return err
	}
	wanted, _ := next.Redacted().MarshalJSON()
	if !bytes.Equal(wanted, written.json) && !s.AmendedItsPolicy() {
		record.Warnings = append(record.Warnings, "only network_policies, denied_hosts, network_middlewares and the endpoints of credentials are reloaded; the policy's other changes apply from the next run")
	}
	if written.sha256 == old.sha256 {
		return nil
	}
	// The merged one keeps the ceilings that the run began with, and next has them as they are now.
	if err := cmp.Or(s.checkCeilings(changed.written), s.checkCeilings(next)); err != nil {
		return err
	}
	if err := s.enact(changed); err != nil {
		return err
	}
	if s.Gate != nil {
		s.Gate.Bind(written.sha256)
	}
	described, _ := s.policyInForce() // its parts have encoded
	record.Policy = described.json
	record.PolicySHA256 = described.sha256
	for _, problem := range next.RunWarnings() {
		record.Warnings = append(record.Warnings, problem.String())
	}
	return nil
}

// merge returns the policy in force with the sections of next that can change.
func (r *reloader) merge(old, next *policies.Policy) *policies.Policy {
	merged := *old
	merged.Network = next.Network
	merged.Middlewares = next.Middlewares
	merged.DeniedHosts = next.DeniedHosts
	merged.Credentials = nil
	for _, c := range next.Credentials {
		// The values and the tool's variables were fixed at the start.
		wasLoaded := slices.ContainsFunc(r.sandbox.Plan.Policy.Credentials, func(first policies.Credential) bool {
			return first.Name == c.Name && first.SameOrigin(&c)
		})
		if wasLoaded {
			merged.Credentials = append(merged.Credentials, c)
		}
	}
	return &merged
}
