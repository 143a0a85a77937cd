// Package setup is "sandboxd init": it works out a policy for a project and the settings
// that put each harness under it, writes them, and can take them back.
//
// The project is not trusted. Its files only choose among our own presets, and no link
// in it leads a write out of it.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/plan/policyfile"
	"github.com/sandboxd/sandboxd/internal/plan/project"
	"github.com/sandboxd/sandboxd/internal/sandbox/scratch"
	"github.com/sandboxd/sandboxd/internal/tools/policydiff"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/policies"
	"github.com/sandboxd/sandboxd/records"
)

// maxFileBytes bounds the settings that are read.
const maxFileBytes = 4 << 20

// Plan is what would be changed.
type Plan struct {
	Project   string   `json:"project"`
	Found     []string `json:"found"`
	Harnesses []string `json:"harnesses"`
	Changes   []Change `json:"changes"`
	// Trusts is what a policy that is there already allows, if it would now be trusted.
	Trusts    string   `json:"trusts,omitempty"`
	Notes     []string `json:"notes"`
	NextSteps []string `json:"next_steps"`

	state   string
	removal bool
	// shown is the policy that Trusts describes.
	shown *policies.Policy
}

// Change is one file's. A nil text means that there is no such file.
type Change struct {
	Path   string  `json:"path"` // from the project
	Before *string `json:"before"`
	After  *string `json:"after"`
}

func newPlan(workdir string) (*Plan, error) {
	dir, err := filepath.Abs(workdir)
	if err != nil {
		return nil, err
	}
	dir = fsrules.Resolve(dir)
	home, _ := os.UserHomeDir()
	home = fsrules.Resolve(home)
	if workdir == "" {
		dir = topOf(dir, home)
	}
	if _, err := os.Stat(dir + "/."); err != nil {
		return nil, err
	}
	if dir == "/" || dir == home || slices.Contains(fsrules.TmpDirs(), dir) {
		return nil, fmt.Errorf("%s is no project, and an agent could change all of it; run this in a project's directory", dir)
	}
	state, err := scratch.State()
	return &Plan{Project: dir, Found: []string{}, Harnesses: []string{}, Changes: []Change{}, Notes: []string{}, NextSteps: []string{}, state: state}, err
}

// topOf passes over a repository of dotfiles in the home directory.
func topOf(dir, home string) string {
	for above := dir; above != "/" && above != home; above = filepath.Dir(above) {
		for _, mark := range []string{project.PolicyFile, ".git"} {
			if _, err := os.Lstat(filepath.Join(above, mark)); err == nil {
				return above
			}
		}
	}
	return dir
}

// PlanSetup looks at a project. With no harnesses named, it takes those that are installed.
func PlanSetup(workdir string, named []string) (*Plan, error) {
	p, err := newPlan(workdir)
	if err != nil {
		return nil, err
	}
	chosen, err := chooseHarnesses(named)
	if err != nil {
		return nil, err
	}
	if err := p.planPolicy(); err != nil {
		return nil, err
	}
	for _, h := range chosen {
		if err := p.planHook(h); err != nil {
			return nil, fmt.Errorf("%s: %w", h.settings, err)
		}
	}
	p.planExcludes()
	p.NextSteps = append(p.NextSteps,
		`"sandboxd run -- COMMAND" now uses this policy here, and "sandboxd console" shows what has run.`,
		`"sandboxd init --undo" takes all this back.`)
	return p, nil
}

func (p *Plan) policyFile() string { return filepath.Join(p.Project, project.PolicyFile) }

func (p *Plan) trust() project.Trust { return project.Trust{State: p.state} }

func (p *Plan) planPolicy() error {
	existing, err := p.read(project.PolicyFile)
	if err != nil {
		return err
	}
	if existing == nil {
		p.change(project.PolicyFile, nil, new(p.proposePolicy()))
		return nil
	}
	if p.trust().Check(p.policyFile()) == nil {
		return nil
	}
	p.shown, err = project.Load(p.policyFile())
	if err == nil {
		p.Trusts, err = BeyondStrict(p.shown, p.Project)
	}
	return err
}

// BeyondStrict says what a policy allows that the default does not.
func BeyondStrict(policy *policies.Policy, workdir string) (string, error) {
	strict, err := policies.Load()
	if err != nil {
		return "", err
	}
	if _, err := toolrules.Compile(&policy.ToolPolicy); err != nil {
		return "", err
	}
	wider := policydiff.Outline(policydiff.Between(policy.File(), strict, policy, workdir).Wider)
	// A classifier only makes decisions stricter, so it is no widening. But it is a stranger's command.
	if command := policy.Approvals.Classifier; command != nil {
		wider += "approvals\n  + run unconfined, for each action: " + records.Printable(strings.Join(command, " ")) + "\n"
	}
	if wider == "" {
		return "It allows nothing beyond strict.\n", nil
	}
	return "Beyond strict, it allows:\n" + wider, nil
}

// read returns nil for a file that is not there.
func (p *Plan) read(name string) (*string, error) {
	path := filepath.Join(p.Project, name)
	info, err := os.Lstat(path)
	switch {
	case fsrules.Resolve(path) != path && fsrules.Resolve(path) != "":
		return nil, fmt.Errorf("%s leads elsewhere, through a link", path)
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s is not a regular file of up to %d MiB", path, maxFileBytes>>20)
	}
	text, err := os.ReadFile(path)
	return new(string(text)), err
}

func same(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

func (p *Plan) change(name string, before, after *string) {
	if !same(before, after) {
		p.Changes = append(p.Changes, Change{name, before, after})
	}
}

// IsEmpty reports whether there is nothing to do.
func (p *Plan) IsEmpty() bool { return len(p.Changes) == 0 && p.shown == nil }

// Describe lays the plan out for a person.
func (p *Plan) Describe() string {
	var out strings.Builder
	say := func(text string) {
		for line := range strings.Lines(text) {
			out.WriteString(records.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")) + "\n")
		}
	}
	say("Project: " + p.Project)
	if len(p.Found) > 0 {
		say("Found: " + strings.Join(p.Found, ", "))
	}
	if !p.removal {
		say("Harnesses: " + cmp.Or(strings.Join(p.Harnesses, ", "), "none"))
	}
	for _, c := range p.Changes {
		switch {
		case c.After == nil:
			say("\nRemove " + c.Path)
		case c.Before == nil:
			say("\nWrite " + c.Path + ":\n\n    " + strings.ReplaceAll(strings.TrimSpace(*c.After), "\n", "\n    "))
		default:
			say("\nChange " + c.Path + ":\n\n" + udiff.Unified(c.Path, c.Path, *c.Before, *c.After))
		}
	}
	if p.shown != nil {
		say("\nTrust " + project.PolicyFile + ", which is there already and stays as it is. " + p.Trusts)
	}
	for _, note := range p.Notes {
		say("\nNote: " + note)
	}
	if p.IsEmpty() {
		say("\nThere is nothing to change.")
	}
	return out.String() + "\n"
}

// Apply makes the changes. It stops at a file that has changed since the plan was made.
func (p *Plan) Apply() error {
	if p.removal {
		return p.applyRemoval()
	}
	// First, so that a set-up which breaks off can be taken back too.
	if err := p.remember(); err != nil {
		return err
	}
	if err := p.write(); err != nil {
		return err
	}
	accepted := p.shown
	if i := slices.IndexFunc(p.Changes, func(c Change) bool { return c.Path == project.PolicyFile }); i >= 0 {
		var err error
		accepted, err = policies.Source{Name: p.policyFile(), Text: []byte(*p.Changes[i].After)}.Load()
		if err != nil {
			return err
		}
	}
	if accepted == nil {
		return nil
	}
	return p.trust().Accept(accepted)
}

func (p *Plan) write() error {
	root, err := os.OpenRoot(p.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, c := range p.Changes {
		if err := c.writeIn(root); err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
	}
	return nil
}

func (c Change) writeIn(root *os.Root) error {
	parent := filepath.Dir(c.Path)
	if err := root.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	dir, err := root.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := policyfile.Replace(dir, filepath.Base(c.Path), bytesOf(c.Before), bytesOf(c.After)); err != nil {
		return err
	}
	if c.After == nil {
		_ = root.Remove(parent) // unless it holds something else
	}
	return nil
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}
