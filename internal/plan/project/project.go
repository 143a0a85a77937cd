// Package project finds a project's own policy, and keeps track of whether the user trusts it.
//
// A policy can grant the user's keys, and can name commands that run unconfined. One that
// came with a checkout is a stranger's, so it counts only once the user has accepted that
// very text. Acceptance is kept in the state directory, which no tool can reach.
package project

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// PolicyFile is where a project keeps its policy.
	PolicyFile = ".sandboxd/policy.yaml"
	// Source stands for that file, once it is trusted, wherever a policy can be named.
	Source = "project"
)

// Find returns the policy of the nearest project that holds a directory, or "".
func Find(dir string) string {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return ""
	}
	for _, project := range plan.SettingsDirs(fsrules.Resolve(absolute)) {
		file := filepath.Join(project, PolicyFile)
		if _, err := os.Lstat(file); err == nil {
			return file
		}
	}
	return ""
}

// Load reads a project's policy, whether or not it is trusted.
func Load(file string) (*policies.Policy, error) {
	// A checkout could lead the name to a FIFO, or to a secret that an error would quote.
	if info, err := os.Lstat(file); err == nil && (!info.Mode().IsRegular() || fsrules.Resolve(file) != file) {
		return nil, fmt.Errorf("%s must be a regular file, with no link on the way to it", file)
	}
	return policies.Load(file)
}

// Trust is what one user has accepted.
type Trust struct{ State string }

func (t Trust) markOf(file string) string {
	return filepath.Join(t.State, "trusted", fmt.Sprintf("%x", sha256.Sum256([]byte(file))))
}

// Accept trusts a policy that Load has returned, until it or a file that it names changes.
func (t Trust) Accept(policy *policies.Policy) error {
	mark := t.markOf(policy.File())
	if err := os.MkdirAll(filepath.Dir(mark), 0o700); err != nil {
		return err
	}
	return os.WriteFile(mark, []byte(policy.Digest()), 0o600)
}

// Revoke forgets a file.
func (t Trust) Revoke(file string) error {
	if err := os.Remove(t.markOf(file)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Check returns an error unless a project's policy is as it was accepted.
func (t Trust) Check(file string) error {
	const advice = "read it, and then accept it with: sandboxd trust"
	accepted, err := os.ReadFile(t.markOf(file))
	if err != nil {
		// It is not even parsed, as its errors would be a stranger's words before an agent.
		return fmt.Errorf("the project's policy, %s, is not trusted yet; %s", file, advice)
	}
	if policy, err := Load(file); err != nil || policy.Digest() != string(accepted) {
		return fmt.Errorf("the project's policy, %s, has changed since you trusted it; %s", file, advice)
	}
	return nil
}

// Keeping runs a change that the user has just agreed to, and trusts the file afterwards
// if it was trusted before.
func (t Trust) Keeping(file string, change func() error) error {
	file = fsrules.Resolve(file)
	wasTrusted := t.Check(file) == nil
	if err := change(); err != nil || !wasTrusted {
		return err
	}
	policy, err := Load(file)
	if err != nil {
		return err
	}
	return t.Accept(policy)
}

// Expand puts the trusted policy of a directory's project in the place of Source.
func (t Trust) Expand(sources []string, dir string) ([]string, error) {
	i := slices.Index(sources, Source)
	if i < 0 {
		return sources, nil
	}
	file := Find(dir)
	if file == "" {
		return nil, fmt.Errorf("no directory from the workdir upwards has %s; make one with: sandboxd init", PolicyFile)
	}
	expanded := slices.Clone(sources)
	expanded[i] = file
	return expanded, t.Check(file)
}
