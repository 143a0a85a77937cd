package sandbox

import (
	"fmt"
	"maps"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/tools/asking"
	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// A running sandbox's policy changes in two ways: its files are reloaded, or a person
// grants more. Both end here.

// inForce is the policy that a sandbox runs under. A change replaces it whole.
type inForce struct {
	// written is what the policy's files say, as far as a reload has taken them in.
	written *policies.Policy
	grants  []*asking.Grant
	// policy is both together.
	policy *policies.Policy

	describeWritten, describe func() (description, error)

	network   *netrules.Rules
	files     *fsrules.Rules
	variables map[string]string // that the grants set
}

// mayWiden reports whether the sandbox can be granted more while it runs. Where reads
// skip the broker, nothing could supply a new path.
func (s *Sandbox) mayWiden() bool {
	return s.dry == nil && !s.files.KernelReads() && (s.lasting || s.asks())
}

func (s *Sandbox) asks() bool { return s.Plan.Policy.OnViolation == policies.Ask }

func (s *Sandbox) mayChange() bool { return s.config.Reload != nil || s.mayWiden() }

// enact puts a policy and grants in force. The caller holds s.enacting.
func (s *Sandbox) enact(next inForce) error {
	var additions []*policies.Addition
	var extras []fsrules.Extra
	next.variables = map[string]string{}
	for _, g := range next.grants {
		additions = append(additions, g.Addition)
		extras = append(extras, g.Files...)
		maps.Copy(next.variables, g.Variables)
	}
	var err error
	next.policy, err = next.written.With(additions...)
	if err != nil {
		return err
	}
	narrowed := next.policy
	if tool := s.Plan.Bound.Within; tool != nil {
		narrowed = narrowed.Narrowed(tool)
	}
	next.network, err = next.network.Recompile(narrowed)
	if err != nil {
		return err
	}
	next.files, err = s.files.Widened(extras)
	if err != nil {
		return err
	}
	next.describe = describeLazily(next.policy)

	s.current.Store(&next)
	if s.broker != nil {
		s.broker.Reload(next.network, next.files)
	}
	return nil
}

// followGrants is told of each change to the session's grants.
func (s *Sandbox) followGrants(grants []*asking.Grant) {
	s.enacting.Lock()
	defer s.enacting.Unlock()
	next := *s.current.Load()
	next.grants = grants
	record := records.PolicyReload{Warnings: []string{}}
	if err := s.enact(next); err != nil {
		// The rules in force may have a grant that has just been revoked.
		record.Warnings = append(record.Warnings, fmt.Sprintf("the session's grants have been set aside, as they could not be put in force: %v", err))
		next.grants = nil
		_ = s.enact(next) // it was in force before any grant
	}
	described, _ := s.policyInForce() // it encoded before, and grants add only names
	record.Policy = described.json
	record.PolicySHA256 = described.sha256
	s.announceReload(record, record.Warnings)
}

func (s *Sandbox) announceReload(record records.PolicyReload, warnings []string) {
	for _, p := range s.liveProcesses() {
		for _, warning := range warnings {
			p.warn(warning)
		}
		p.recordReload(record)
	}
}

func (s *Sandbox) policyInForce() (description, error) { return s.current.Load().describe() }

// filesInForce returns the file rules with the grants. s.files is without them.
func (s *Sandbox) filesInForce() *fsrules.Rules {
	if files := s.current.Load().files; files != nil {
		return files
	}
	return s.files // it is still opening, or has failed to
}
