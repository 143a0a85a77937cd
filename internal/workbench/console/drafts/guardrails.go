package drafts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// Guardrail is a file of forbids that holds in a workdir.
type Guardrail struct {
	File
	Name string `json:"name"`
	// Owner is "organisation", "workspace", or "above" for a directory that holds the workdir.
	// Only the workspace's can be changed here.
	Owner string `json:"owner"`
	// Error says why it stops every run, if it does.
	Error string `json:"error,omitempty"`
	Rules int    `json:"rules"`
}

// Guardrails lists those of a workdir, the ones that do not load too.
func Guardrails(workdir string) []Guardrail {
	all := []Guardrail{}
	for i, dir := range plan.GuardrailDirs(workdir) {
		owner := [...]string{"organisation", "workspace", "above"}[min(i, 2)]
		entries, _ := os.ReadDir(dir) // most directories have none
		for _, entry := range entries {
			if isCedarName(entry.Name()) {
				all = append(all, readGuardrail(dir, entry, owner))
			}
		}
	}
	return all
}

func isCedarName(name string) bool {
	return !strings.HasPrefix(name, ".") && strings.EqualFold(filepath.Ext(name), ".cedar")
}

func readGuardrail(dir string, entry os.DirEntry, owner string) Guardrail {
	g := Guardrail{File: File{Path: filepath.Join(dir, entry.Name())}, Name: entry.Name(), Owner: owner}
	// A checkout could otherwise have us show any file of the user's.
	if owner != "organisation" && !entry.Type().IsRegular() {
		g.Error = "it is not a regular file"
		return g
	}
	file, err := readSaved(g.Path)
	if err != nil {
		g.Error = err.Error()
		return g
	}
	g.File = file.forEditing()
	report := CheckGuardrail(g.Name, g.Text)
	g.Rules = report.Rules.Cedar
	if !report.Valid {
		g.Error = report.Errors[0].String()
	}
	return g
}

// CheckGuardrail is Draft.Check for a guardrail's text.
func CheckGuardrail(name, text string) Report {
	r := newReport()
	if len(text) > policies.MaxGuardrailBytes {
		return r.failing(fmt.Errorf("a guardrail has at most %d KiB", policies.MaxGuardrailBytes>>10))
	}
	rules, err := toolrules.Compile(&policies.ToolPolicy{Guardrails: []policies.RuleFile{{Name: name, Text: text}}})
	if err != nil {
		return r.failing(err)
	}
	r.Valid = true
	r.Warnings = append(r.Warnings, rules.Warnings...)
	r.Rules.Cedar = len(rules.Outlines())
	return r
}

func checkName(name string) error {
	const longest = 100
	if !isCedarName(name) || len(name) > longest || strings.Contains(name, "/") || records.Printable(name) != name {
		return Invalid(fmt.Sprintf("%.100q cannot name a guardrail: give a plain name that ends in .cedar", name))
	}
	return nil
}

// SaveGuardrail writes one of the workspace's, if it is valid and has not changed since it was read.
func SaveGuardrail(workdir, name, text, version string) (Guardrail, error) {
	if report := CheckGuardrail(name, text); !report.Valid {
		return Guardrail{}, policies.Problems(report.Errors)
	}
	// One more would stop every run here.
	if version == "" && len(Guardrails(workdir)) >= policies.MaxGuardrails {
		return Guardrail{}, Invalid(fmt.Sprintf("a run can have at most %d guardrail files; add this rule to one of them", policies.MaxGuardrails))
	}
	after, err := replaceGuardrail(workdir, name, version, func(before saved) []byte { return before.respell(text) })
	return Guardrail{File: after.forEditing(), Name: name, Owner: "workspace", Rules: CheckGuardrail(name, text).Rules.Cedar}, err
}

// DeleteGuardrail removes one of the workspace's, if it has not changed since it was read.
func DeleteGuardrail(workdir, name, version string) error {
	if version == "" {
		return Invalid("give the version of the guardrail to delete, as the list has it")
	}
	_, err := replaceGuardrail(workdir, name, version, func(saved) []byte { return nil })
	return err
}

func replaceGuardrail(workdir, name, version string, next func(before saved) []byte) (saved, error) {
	if err := checkName(name); err != nil {
		return saved{}, err
	}
	// Through a root, so that a link in a checkout cannot lead the write out of it.
	top, err := os.OpenRoot(workdir)
	if err != nil {
		return saved{}, err
	}
	defer top.Close()
	if err := top.MkdirAll(plan.WorkspaceGuardrails, 0o755); err != nil {
		return saved{}, err
	}
	dir, err := top.OpenRoot(plan.WorkspaceGuardrails)
	if err != nil {
		return saved{}, err
	}
	defer dir.Close()

	before, err := readSaved(filepath.Join(workdir, plan.WorkspaceGuardrails, name))
	if err != nil {
		return saved{}, err
	}
	if before.version() != version {
		return saved{}, fmt.Errorf("%s: %w", name, policyfile.ErrChanged)
	}
	after := saved{policies.Source{Name: before.Name, Text: next(before)}}
	return after, policyfile.Replace(dir, name, before.Text, after.Text)
}
