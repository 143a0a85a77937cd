package setup

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/plan/project"
)

// What init has changed is kept in the state directory. A file that is still as init left
// it goes back to exactly what it was. From any other, only our hooks are taken out.

func (p *Plan) memory() string {
	return filepath.Join(p.state, "init", fmt.Sprintf("%x.json", sha256.Sum256([]byte(p.Project))))
}

func (p *Plan) remembered() (changes []Change) {
	text, _ := os.ReadFile(p.memory())
	_ = json.Unmarshal(text, &changes) // without it, the hooks can still be found
	return changes
}

func (p *Plan) remember() error {
	changes := p.remembered()
	for _, c := range p.Changes {
		i := slices.IndexFunc(changes, func(old Change) bool { return old.Path == c.Path })
		switch {
		case i < 0:
			changes = append(changes, c)
		case same(changes[i].After, c.Before):
			changes[i].After = c.After
		default:
			changes[i] = c
		}
	}
	text, err := json.Marshal(changes)
	return errors.Join(err, os.MkdirAll(filepath.Dir(p.memory()), 0o700), os.WriteFile(p.memory(), text, 0o600))
}

func (p *Plan) forget() error {
	if err := os.Remove(p.memory()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// PlanRemoval works out how to take back what init did to a project.
func PlanRemoval(workdir string) (*Plan, error) {
	p, err := newPlan(workdir)
	if err != nil {
		return nil, err
	}
	p.removal = true
	for _, h := range harnesses() {
		if err := p.planUnhook(h); err != nil {
			return nil, fmt.Errorf("%s: %w", h.settings, err)
		}
	}
	if now, err := p.read(excludeFile); err == nil {
		p.change(excludeFile, now, p.restored(excludeFile, now))
	}
	now, err := p.read(project.PolicyFile)
	if err != nil {
		return nil, err
	}
	before := p.restored(project.PolicyFile, now)
	p.change(project.PolicyFile, now, before)
	if before != nil {
		p.Notes = append(p.Notes, project.PolicyFile+" stays, as it is not what init wrote. Remove it yourself if you do not want it.")
	}
	return p, nil
}

// restored returns what a file held before init, if it is still as init left it, and otherwise now.
func (p *Plan) restored(name string, now *string) *string {
	for _, c := range p.remembered() {
		if c.Path == name && same(c.After, now) {
			return c.Before
		}
	}
	return now
}

func (p *Plan) planUnhook(h harness) error {
	now, err := p.read(h.settings)
	if err != nil {
		return err
	}
	wanted := p.restored(h.settings, now)
	if wanted != nil && strings.Contains(*wanted, " hook "+h.name+" ") {
		s, err := parseSettings(*wanted)
		if err != nil {
			return err
		}
		s.removeHooks(h.name)
		wanted = new(s.String())
	}
	p.change(h.settings, now, wanted)
	return nil
}

func (p *Plan) applyRemoval() error {
	if err := p.write(); err != nil {
		return err
	}
	// A policy that stays goes on being used, and not being refused.
	if _, err := os.Lstat(p.policyFile()); err == nil {
		return p.forget()
	}
	return errors.Join(p.trust().Revoke(p.policyFile()), p.forget())
}
