package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/glob"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// session is the pod's one sandbox. A pod can wait in a warm pool for days, so until its
// first command it takes each change to the policy whole. From then on it reloads.
type session struct {
	options
	records io.Writer

	mu      sync.Mutex
	sandbox *launcher.Sandbox
	digest  string        // of the policy and ceilings that sandbox has
	timeout time.Duration // likewise
	isUsed  bool
	problem string // the last that was logged
}

func (s *session) load() (*policies.Policy, error) {
	policy, err := policies.Load(s.policies...)
	if err == nil {
		policy, err = policy.WithCeilings(s.ceilings...)
	}
	if err == nil {
		policy, err = plan.UnderCeilings(policy)
	}
	if err != nil {
		return nil, err
	}
	if s.tokenFile != "" {
		// The pods of a pool share the token, so a tool that read it could command them all.
		named, _ := filepath.Abs(s.tokenFile)
		for _, file := range []string{named, fsrules.Resolve(named)} {
			policy.Protect.Hidden = append(policy.Protect.Hidden, policies.Path{Text: glob.Escape(file), Source: "--token-file"})
		}
	}
	workdir, _ := filepath.Abs(s.workdir)
	return policy, policydiff.CheckCeilings(policy, workdir)
}

// check returns nil if a command would be taken.
func (s *session) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refresh()
}

// start starts a command, unless the policy has become invalid.
func (s *session) start(ctx context.Context, command launcher.Command) (*launcher.Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil {
		return nil, err
	}
	s.isUsed = true
	// A command's own timeout takes the place of the policy's, and a client may only shorten that.
	if s.timeout > 0 && command.Timeout > s.timeout {
		command.Timeout = s.timeout
	}
	return s.sandbox.Start(ctx, command)
}

func (s *session) refresh() error {
	err := s.open()
	if err == nil {
		s.problem = ""
		return nil
	}
	if err.Error() != s.problem {
		s.problem = err.Error()
		log.Print("not ready: ", records.Printable(s.problem))
	}
	return fmt.Errorf("the pod's policy cannot be used: %w", err)
}

func (s *session) open() error {
	policy, err := s.load()
	if err != nil {
		return err
	}
	digest := policy.Digest()
	for _, ceiling := range policy.Ceilings() {
		digest += ceiling.Policy.Digest()
	}
	if s.sandbox != nil && (s.isUsed || digest == s.digest) {
		return nil
	}
	config := launcher.Config{Name: "pod", Policy: policy, Workdir: s.workdir, Records: s.records}
	if len(policy.Files) > 0 {
		config.Reload = s.load
	}
	opened, err := launcher.Open(config)
	if err != nil {
		return err
	}
	if s.sandbox != nil {
		_ = s.sandbox.Close() // a later sandbox sweeps up what is left
	}
	s.sandbox = opened
	s.digest = digest
	s.timeout = policy.Limits.Timeout
	return nil
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sandbox != nil {
		_ = s.sandbox.Close() // the pod's files end with it
	}
}

// helper returns the words that run this program inside the sandbox.
func (s *session) helper(command string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	root, err := filepath.Abs(s.workdir)
	return []string{self, command, root}, err
}
