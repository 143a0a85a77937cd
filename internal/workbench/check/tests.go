package check

import (
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// TestResult is the answer to one check of a test file.
type TestResult struct {
	records.Answer
	Name   string           `json:"name,omitempty"`
	Source string           `json:"source"`
	Expect records.Decision `json:"expect,omitempty"`
	Passed bool             `json:"passed"`
}

// TestResults are the answers to a test file, in its order.
type TestResults struct {
	Tests        []TestResult `json:"tests"`
	SandboxTests []TestResult `json:"sandbox_tests"`
	Failed       int          `json:"failed"`
}

// Test answers every check. One that cannot be answered is an error, so that
// it never passes for an expected denial.
func (c *Checker) Test(checks *policies.Checks) (all TestResults, err error) {
	answer := func(list []policies.Check) []TestResult {
		results := []TestResult{}
		for _, check := range list {
			answer, failure := c.Check(check.Question)
			if failure == nil {
				failure = c.findSlip(check, answer)
			}
			if failure != nil && err == nil {
				err = fmt.Errorf("%s: %w", check.Source, failure)
			}
			answer.Reason = c.citeRule(answer)
			o := TestResult{Answer: answer, Name: check.Name, Source: check.Source, Expect: records.Decision(check.Expect)}
			o.Passed = o.Expect == "" || o.Expect == o.Decision
			if !o.Passed {
				all.Failed++
			}
			results = append(results, o)
		}
		return results
	}
	all.Tests = answer(checks.Tests)
	all.SandboxTests = answer(checks.SandboxTests)
	return all, err
}

// citeRule follows a rule's own words with its id, as they do not name it.
func (c *Checker) citeRule(answer records.Answer) string {
	g, err := c.gate()
	if err != nil {
		return answer.Reason
	}
	for _, id := range answer.Policies {
		if reason := g.ReasonOf(id); reason != "" && strings.HasPrefix(answer.Reason, reason) {
			return reason + " (" + id + ")" + answer.Reason[len(reason):]
		}
	}
	return answer.Reason
}
