package hook

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Config is the hook's flags.
type Config struct {
	Harness  string
	Policies []string // presets' names and absolute paths; default: strict
	Workdir  string   // absolute
	Records  string   // absolute, or "" to keep none
	Trusted  []string // patterns for tools that we do not know, and do not judge
}

// setup is a Config that has been checked against this host.
type setup struct {
	Config
	self, bash string
	checker    *check.Checker
	plan       *plan.Plan
}

// check refuses whatever depends on the current directory, which follows the
// model's cd.
func (c Config) check() (s *setup, err error) {
	if !filepath.IsAbs(c.Workdir) {
		return nil, errors.New("--workdir needs an absolute path")
	}
	if c.Records != "" && !filepath.IsAbs(c.Records) {
		return nil, errors.New("--records needs an absolute path")
	}
	c = c.withDefaults()
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	policy, err := policies.Load(sources...)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if file, _ := filepath.Abs(source); !filepath.IsAbs(source) && slices.Contains(policy.Files, file) {
			return nil, fmt.Errorf("--policy needs a preset's name or an absolute path, such as %s", file)
		}
	}
	s = &setup{Config: c}
	s.self, err = os.Executable()
	if err != nil {
		return nil, err
	}
	s.bash, err = findBash()
	if err != nil {
		return nil, err
	}
	s.checker, err = check.New(launcher.Spec{Policy: policy, Workdir: s.Workdir})
	if err != nil {
		return nil, err
	}
	s.plan, err = s.checker.Plan()
	if err != nil {
		return nil, err
	}
	return s, s.checkReach()
}

func (c Config) withDefaults() Config {
	if len(c.Policies) == 0 {
		c.Policies = []string{"strict"} // named, or the run would heed SANDBOXD_POLICY
	}
	return c
}

// sources checks the project's policy at each call, since a pull can change it.
func (c Config) sources() ([]string, error) {
	return sandbox.PolicySources(c.withDefaults().Policies, c.Workdir)
}

// checkReach refuses a policy under which one call could undo the next one's sandbox.
func (s *setup) checkReach() error {
	refuseWritable := func(path, problem string) error {
		answer, err := s.checker.Check(policies.Question{Write: path})
		if err == nil && answer.Decision == records.Allow {
			return errors.New(problem)
		}
		return err
	}
	// With a link in the workdir's place, the next call could write wherever it leads.
	for _, dir := range [...]string{filepath.Clean(s.Workdir), fsrules.Resolve(s.Workdir)} {
		for dir != "/" {
			dir = filepath.Dir(dir)
			problem := fmt.Sprintf("the policy lets a tool write in %s, and so replace the workdir; move the workdir or narrow the policy", dir)
			if err := refuseWritable(filepath.Join(dir, "any-new-name"), problem); err != nil {
				return err
			}
		}
	}
	if s.Records != "" && s.checker.Exposes(s.Records) {
		return fmt.Errorf("a tool could change %s; keep the records outside the workdir and the writable paths", s.Records)
	}
	return refuseWritable(s.self, fmt.Sprintf("the policy lets a tool replace %s; install sandboxd outside the writable paths", s.self))
}

// findBash ignores PATH, which may lead into the workdir.
func findBash() (string, error) {
	for _, path := range [...]string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("bash was not found in the system's directories")
}

// flags mean the same to the hook and to the run.
func (c Config) flags() (words []string) {
	for _, source := range c.Policies {
		words = append(words, "--policy", source)
	}
	words = append(words, "--workdir", c.Workdir)
	if c.Records != "" {
		words = append(words, "--records", c.Records)
	}
	return words
}

// checkTrusted refuses a pattern that would be ignored.
func (c Config) checkTrusted(h harness) error {
	for _, pattern := range c.Trusted {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--trust-tool %q: %w", pattern, err)
		}
		if _, known := h.tools[pattern]; known {
			return fmt.Errorf("--trust-tool is for tools that sandboxd does not know; %s is always judged by the policy", pattern)
		}
	}
	return nil
}
