package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

func testCommand() *cobra.Command {
	var f checkerFlags
	cmd := &cobra.Command{
		Use:   "test FILE",
		Short: "Answer a file of checks; exits 1 if a decision is not the expected one",
		Long: "Answer a YAML or JSON file of checks. Nothing is run, resolved or dialled.\n\n" +
			"  policy: agent.yaml    # relative to this file; --policy overrides it\n  tests:\n" +
			"    - {name: keys stay private, read: ~/.ssh/id_ed25519, expect: deny}\n" +
			"    - {binary: /usr/bin/git, host: git.example.com, port: 443, expect: allow}\n\n" +
			"A test has the keys of `policy check`'s flags, or a url. The exit status is 1 if an\nexpectation fails, and 125 if the tests could not run.",
		Example: "  sandboxd policy test agent.test.yaml\n  sandboxd policy test --policy proposed.yaml --json agent.test.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "workdir"); err != nil {
				return err
			}
			checks, err := policies.LoadChecks(args[0])
			if err != nil {
				return err
			}
			if f.sources == nil {
				f.sources = checks.Policy
			}
			checker, err := f.checker(checks)
			if err != nil {
				return err
			}
			outcomes, err := checker.Test(checks)
			switch {
			case err != nil:
			case f.json:
				err = printJSON(outcomes)
			default:
				printResults(outcomes)
			}
			if err == nil && outcomes.Failed > 0 {
				return answerNo
			}
			return err
		},
	}
	f.register(cmd)
	return cmd
}

func printResults(all check.TestResults) {
	passed := 0
	outcomes := slices.Concat(all.Tests, all.SandboxTests)
	for _, o := range outcomes {
		what := fmt.Sprintf("%-5s %s", o.Decision, o.Target)
		if o.Name != "" {
			what += " (" + o.Name + ")"
		}
		what = records.Printable(what)
		switch {
		case !o.Passed:
			printf("FAIL  %s\n      %s: expected %s. %s\n", what, records.Printable(o.Source), o.Expect, records.Printable(o.Reason))
		case o.Expect == "":
			printf("-     %s\n", what)
		default:
			passed++
			printf("ok    %s\n", what)
		}
	}
	printf("%d passed, %d failed", passed, all.Failed)
	if open := len(outcomes) - passed - all.Failed; open > 0 {
		printf(", %d with no expectation", open)
	}
	printf("\n")
}
