package console

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/sandboxd/sandboxd/internal/workbench/console/drafts"
)

// workdirs lists the console's own, and then those of this user's runs.
func (c *Console) workdirs() []string {
	own := c.config.Workdir
	return append([]string{own}, slices.DeleteFunc(c.runs().OwnWorkdirs(), func(dir string) bool { return dir == own })...)
}

func (c *Console) knownWorkdir(dir string) (string, error) {
	if dir == "" {
		return c.config.Workdir, nil
	}
	if !slices.Contains(c.workdirs(), dir) {
		return "", notFound("%.200q is neither the console's workdir nor that of one of your runs", dir)
	}
	return dir, nil
}

func (c *Console) listGuardrails(r *http.Request) (any, error) {
	workdir, err := c.knownWorkdir(r.URL.Query().Get("workdir"))
	if err != nil {
		return nil, err
	}
	return map[string]any{"workdir": workdir, "workdirs": c.workdirs(), "guardrails": drafts.Guardrails(workdir)}, nil
}

type guardrailText struct {
	Text    string `json:"text"`
	Version string `json:"version"`
}

func checkGuardrail(r *http.Request) (any, error) {
	request, err := decode[guardrailText](r)
	if err != nil {
		return nil, err
	}
	return drafts.CheckGuardrail("guardrail", request.Text), nil
}

func (c *Console) saveGuardrail(r *http.Request, record *change) (any, error) {
	workdir, err := c.knownWorkdir(r.URL.Query().Get("workdir"))
	if err != nil {
		return nil, err
	}
	request, err := decode[guardrailText](r)
	if err != nil {
		return nil, err
	}
	saved, err := drafts.SaveGuardrail(workdir, r.PathValue("name"), request.Text, request.Version)
	if err != nil {
		return nil, err
	}
	record.did("save guardrail", saved.Path, fmt.Sprintf("%d rules, with the SHA-256 %s", saved.Rules, saved.Version))
	return saved, nil
}

func (c *Console) deleteGuardrail(r *http.Request, record *change) (any, error) {
	workdir, err := c.knownWorkdir(r.URL.Query().Get("workdir"))
	if err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	if err := drafts.DeleteGuardrail(workdir, name, r.URL.Query().Get("version")); err != nil {
		return nil, err
	}
	record.did("delete guardrail", name, "in "+workdir)
	return map[string]string{"name": name, "state": "deleted"}, nil
}
