package drafts

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"sync"

	"github.com/aymanbagabas/go-udiff"
	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/internal/workbench/validate"
	"github.com/sandboxd/sandboxd/policies"
)

// Place is where a policy is taken to run.
type Place struct{ Workdir, Home string }

// Report is what can be said of a draft without saving it.
type Report struct {
	Valid    bool               `json:"valid"`
	Errors   []policies.Problem `json:"errors"`
	Warnings []policies.Problem `json:"warnings"`
	// Document is the file's own keys, without presets or defaults, if it is YAML.
	Document json.RawMessage `json:"document,omitempty"`
	// The rest is set only if it is valid.
	Rules Counts `json:"rules"`
	// Wider and Narrower compare it with the saved policy, or with strict if that does not load.
	Wider    []policydiff.Change `json:"wider"`
	Narrower []policydiff.Change `json:"narrower"`
	Patch    string              `json:"patch"`
	// Stale says that a file has changed since it was read, so that saving would be refused.
	Stale bool `json:"stale"`
}

// Counts is how many rules of each kind a policy has, with its presets.
type Counts struct {
	Paths     int `json:"paths"`
	Endpoints int `json:"endpoints"`
	Cedar     int `json:"cedar"`
}

func newReport() Report {
	return Report{Errors: []policies.Problem{}, Warnings: []policies.Problem{}, Wider: []policydiff.Change{}, Narrower: []policydiff.Change{}}
}

func (r Report) failing(err error) Report {
	problems, isProblems := errors.AsType[policies.Problems](err)
	if !isProblems {
		problems = policies.Problems{{Message: err.Error()}}
	}
	r.Errors = problems
	return r
}

// Check is "policy validate" and "policy diff" for a draft.
func (d Draft) Check(where Place) Report {
	r := newReport()
	r.Document = documentOf(d.Text)
	policy, err := d.Load()
	if err != nil {
		return r.failing(err)
	}
	found, err := validate.Examined(d.Path, policy, nil, where.Workdir, where.Home)
	for _, warning := range found.Warnings {
		r.Warnings = append(r.Warnings, problemIn(warning))
	}
	if err != nil || !found.Valid {
		return r.failing(cmp.Or(err, error(policies.Problems(found.Errors))))
	}
	r.Valid = true
	r.Rules = countRules(policy)
	difference := policydiff.Between(d.Path, d.savedPolicy(), policy, where.Workdir)
	r.Wider = difference.Wider
	r.Narrower = difference.Narrower

	edits, err := d.edits()
	r.Stale = errors.Is(err, policyfile.ErrChanged)
	for _, e := range edits {
		r.Patch += udiff.Unified(e.before.Name, e.before.Name, e.before.Plain(), e.text)
	}
	return r
}

func (d Draft) savedPolicy() *policies.Policy {
	if before, err := Read(d.Path); err == nil && before.Version != "" {
		if policy, err := before.Load(); err == nil {
			if _, err := toolrules.Compile(&policy.ToolPolicy); err == nil {
				return policy
			}
		}
	}
	policy, _ := policies.Load() // strict always loads
	return policy
}

func countRules(p *policies.Policy) Counts {
	files := p.Filesystem
	c := Counts{Paths: len(files.ReadOnly) + len(files.ReadWrite) + len(files.ReadPublic) + len(p.Protect.ReadOnly) + len(p.Protect.Hidden)}
	for _, entry := range p.Network {
		c.Endpoints += len(entry.Endpoints)
	}
	if rules, err := toolrules.Compile(&p.ToolPolicy); err == nil {
		c.Cedar = len(rules.Outlines())
	}
	return c
}

// documentOf returns nil for text that has no form in JSON.
func documentOf(text string) json.RawMessage {
	// An edit refuses what is too large, or grows too much once its aliases are followed.
	if _, err := (policies.Edit{}).Apply(policies.Source{Text: []byte(text)}); err != nil {
		return nil
	}
	var document map[string]any
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return nil
	}
	encoded, _ := json.Marshal(document)
	return encoded
}

var placeInWarning = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^(.+?):(\d+)(?::(\d+))?: (.*)$`) })

// problemIn finds the place that a warning starts with.
func problemIn(warning string) policies.Problem {
	parts := placeInWarning().FindStringSubmatch(warning)
	if parts == nil {
		return policies.Problem{Message: warning}
	}
	line, _ := strconv.Atoi(parts[2])
	column, _ := strconv.Atoi(parts[3]) // there may be none
	return policies.Problem{File: parts[1], Line: line, Column: column, Message: parts[4]}
}
