package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/spf13/cobra"
)

// policyFlags are the flags of every command that takes a policy.
type policyFlags struct {
	sources  []string
	ceilings ceilingFlag
	json     bool
	cmd      *cobra.Command
}

func (f *policyFlags) register(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringArrayVar(&f.sources, "policy", nil, "a policy `file`, a preset's name or \"project\"; repeatable (default $SANDBOXD_POLICY, the project's, or strict)")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
}

// named returns the sources to load. With none, strict applies.
func (f *policyFlags) named() ([]string, error) {
	given, err := f.given()
	if err != nil {
		return nil, err
	}
	workdir, _ := f.cmd.Flags().GetString("workdir") // not every command has it
	return sandbox.PolicySources(given, workdir)
}

func (f *policyFlags) given() ([]string, error) {
	if f.sources != nil {
		return f.sources, nil
	}
	sources := filepath.SplitList(os.Getenv("SANDBOXD_POLICY"))
	for _, source := range sources[min(1, len(sources)):] {
		// A message about the pieces of a URL would show its password.
		if first, _, _ := strings.Cut(source, "/"); strings.Contains(first, "=") {
			return nil, errors.New("SANDBOXD_POLICY cannot carry a preset's parameters; use --policy")
		}
	}
	return sources, nil
}

func (f *policyFlags) load() (*policies.Policy, error) {
	sources, err := f.named()
	if err != nil {
		return nil, err
	}
	policy, err := policies.Load(sources...)
	if err != nil {
		return nil, err
	}
	ceilings, err := f.ceilings.absolute()
	if err != nil {
		return nil, err
	}
	return policy.WithCeilings(ceilings...)
}

// ceilingFlag is the values of --ceiling.
type ceilingFlag []string

func (f *ceilingFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar((*[]string)(f), "ceiling", nil, "refuse a policy that allows more than this `file`, as /etc/sandboxd/ceiling.yaml does; repeatable")
}

// absolute makes sure that a file's name never means a preset, or another file in another process.
func (f *ceilingFlag) absolute() (files []string, err error) {
	for _, name := range *f {
		if name == "" {
			return nil, errors.New("--ceiling needs a path")
		}
		file, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
