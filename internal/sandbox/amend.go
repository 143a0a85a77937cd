package sandbox

import (
	"errors"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/grant"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/policies"
)

// An approval for good is written to the policy's file by the run that asked, with its own
// rights. If the approver wrote it, any user could have root change a file of their choice.

// amendments tells our own changes to the policy's files from anyone else's.
type amendments struct {
	mu sync.Mutex
	// versions are those of the files when they last meant what the sandbox runs under.
	versions []paths.Version
	made     bool
}

func (s *Sandbox) noteVersions() { s.amendments.versions = paths.Versions(s.config.Policy.Files) }

// amendableFile returns the file that an approval for good would go into, or "".
func (s *Sandbox) amendableFile() string {
	if file := s.config.Policy.File(); file != "" && policyfile.Writable(file) {
		return file
	}
	return ""
}

func (s *Sandbox) amend(g grant.Grant) error {
	a := &s.amendments
	a.mu.Lock()
	defer a.mu.Unlock()
	file := s.amendableFile()
	if file == "" {
		return errors.New("it cannot be written")
	}
	wasCurrent := slices.Equal(a.versions, paths.Versions(s.config.Policy.Files))
	source, err := policies.ReadSource(file)
	if err != nil {
		return err
	}
	text, err := policies.Edit{Add: g.Fix()}.Apply(source)
	if err != nil {
		return err
	}
	if _, problems := (policies.Source{Name: file, Text: text}).Examine(); len(problems) > 0 {
		return problems
	}
	write := func() error { return policyfile.ReplacePath(file, source.Text, text) }
	if err := (project.Trust{State: s.Plan.Host.State}).Keeping(file, write); err != nil {
		return err
	}
	if wasCurrent {
		s.noteVersions()
		a.made = true
	}
	return nil
}

// AmendedItsPolicy reports whether the policy's files have changed, and only by approvals
// for good in this sandbox.
func (s *Sandbox) AmendedItsPolicy() bool {
	a := &s.amendments
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.made && slices.Equal(a.versions, paths.Versions(s.config.Policy.Files))
}
