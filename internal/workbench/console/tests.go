package console

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/sandboxd/sandboxd/internal/workbench/check"
	"github.com/sandboxd/sandboxd/internal/workbench/console/drafts"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const testsName = "tests"

// testFile answers a whole test file, as "policy test" does.
func (c *Console) testFile(r *http.Request) (any, error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	checks, err := policies.ParseChecks(testsName, text)
	if err != nil {
		return nil, err
	}
	sources := checks.Policy
	if named := r.URL.Query().Get("policy"); named != "" {
		sources = []string{named}
	}
	for i, name := range sources {
		sources[i], err = c.sourceName(name)
		if err != nil {
			return nil, err
		}
	}
	policy, err := policies.Load(sources...)
	if err != nil {
		return nil, err
	}
	return c.test(policy, checks, r.URL.Query().Get("workdir"))
}

// testDraft does the same under a policy that is not saved.
func (c *Console) testDraft(r *http.Request) (any, error) {
	request, err := decode[struct {
		Draft   drafts.Draft    `json:"draft"`
		Workdir string          `json:"workdir"`
		File    json.RawMessage `json:"file"`
	}](r)
	if err != nil {
		return nil, err
	}
	checks, err := policies.ParseChecks(testsName, request.File)
	if err != nil {
		return nil, err
	}
	if checks.Policy != nil {
		return nil, badRequest("the draft is the policy, so the tests cannot name another")
	}
	draft, err := c.placed(request.Draft)
	if err != nil {
		return nil, err
	}
	policy, err := draft.Load()
	if err != nil {
		return nil, err
	}
	return c.test(policy, checks, request.Workdir)
}

func (c *Console) test(policy *policies.Policy, checks *policies.Checks, workdir string) (any, error) {
	workdir, err := c.knownWorkdir(workdir)
	if err != nil {
		return nil, err
	}
	policy, err = checks.Extend(policy)
	if err != nil {
		return nil, err
	}
	checker, err := check.New(launcher.Spec{Policy: policy, Workdir: workdir})
	if err != nil {
		return nil, badRequest("%v", err)
	}
	results, err := checker.Test(checks)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return results, nil
}
