package setup

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/internal/harness/hook"
	"github.com/sandboxd/sandboxd/internal/plan/project"
)

// harness is where one keeps a project's hooks. The user's own files would not do, as a
// hook names one workdir, and those serve every project.
type harness struct {
	name, title, settings string
	next                  string
}

func harnesses() []harness {
	return []harness{
		{"claude", "Claude Code", ".claude/settings.local.json", `Start "claude" here as usual.`},
		{"codex", "Codex", ".codex/hooks.json",
			`Codex runs its tools unconfined until you trust this folder and, in /hooks, the hook. Then start "codex -s danger-full-access", as its own sandbox cannot hold ours.`},
		{"gemini", "Gemini CLI", ".gemini/settings.json", `Gemini CLI runs its tools unconfined until you trust this folder, which it asks when you start "gemini".`},
	}
}

func (h harness) isInstalled() bool {
	home, _ := os.UserHomeDir()
	_, notOnPath := exec.LookPath(h.name)
	_, noSettings := os.Stat(filepath.Join(home, "."+h.name))
	return notOnPath == nil || home != "" && noSettings == nil
}

func chooseHarnesses(named []string) ([]harness, error) {
	for _, name := range named {
		if name != "none" && !slices.ContainsFunc(harnesses(), func(h harness) bool { return h.name == name }) {
			return nil, fmt.Errorf("there is no harness called %.80q; name claude, codex, gemini or none", name)
		}
	}
	return slices.DeleteFunc(harnesses(), func(h harness) bool {
		return !slices.Contains(named, h.name) && (named != nil || !h.isInstalled())
	}), nil
}

func (p *Plan) planHook(h harness) error {
	p.Harnesses = append(p.Harnesses, h.title)
	var wanted bytes.Buffer
	if err := hook.ProjectSettings(h.name, p.Project, &wanted); err != nil {
		return err
	}
	before, err := p.read(h.settings)
	if err != nil {
		return err
	}
	after, err := withHook(before, wanted.Bytes(), h.name)
	if err != nil {
		return err
	}
	p.change(h.settings, before, &after)
	p.NextSteps = append(p.NextSteps, h.next+` "sandboxd doctor" checks that the hook is in force.`)
	return nil
}

const excludeFile = ".git/info/exclude"

// planExcludes keeps new settings out of commits, since they name this machine's paths.
func (p *Plan) planExcludes() {
	before, err := p.read(excludeFile)
	if _, noRepository := os.Stat(filepath.Join(p.Project, ".git/HEAD")); err != nil || noRepository != nil {
		return
	}
	text := ""
	if before != nil {
		text = *before
	}
	for _, c := range p.Changes {
		if c.Before != nil || c.Path == project.PolicyFile || slices.Contains(strings.Fields(text), "/"+c.Path) {
			continue
		}
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += "/" + c.Path + "\n"
	}
	if text != "" {
		p.change(excludeFile, before, &text)
	}
}
