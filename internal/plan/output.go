package plan

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/sandboxd/sandboxd/fsrules"
)

// maxManifestBytes bounds what is read of a project file.
const maxManifestBytes = 1 << 20

// rootOutput is a directory that a program makes at the root of its project.
type rootOutput struct {
	name string
	// marks maps each file that makes a directory the root to what it must hold.
	marks map[string]string
	// variable, set to prefix and a directory, sends the output there instead.
	variable, prefix string
}

func rootOutputs() []rootOutput {
	return []rootOutput{
		{name: "target", variable: "CARGO_TARGET_DIR", marks: map[string]string{"Cargo.toml": "[workspace"}},
		{name: ".ruff_cache", variable: "RUFF_CACHE_DIR", marks: map[string]string{"pyproject.toml": "[tool.ruff", "ruff.toml": "", ".ruff.toml": ""}},
		{name: ".pytest_cache", variable: "PYTEST_ADDOPTS", prefix: "-o cache_dir=",
			marks: map[string]string{"pyproject.toml": "[tool.pytest", "pytest.ini": "", "tox.ini": "[pytest]", "setup.cfg": "[tool:pytest]"}},
	}
}

// RedirectOutput gives another place to the programs that would write at a root
// above the workdir. A grant there would let the tool change what the user runs
// for the project's other parts. home is the tool's private one.
func (p *Plan) RedirectOutput(env Environment, rules *fsrules.Rules, home string) {
	workdir := fsrules.Resolve(p.Host.Workdir)
	place := home
	if p.cache != "" {
		place = p.cache
	}
	for _, output := range rootOutputs() {
		_, set := env[output.variable]
		root := output.rootAround(workdir)
		if set || root == "" || root == workdir || rules.DecideNew(root+"/"+output.name, fsrules.Directory).Allowed {
			continue
		}
		dir := place + "/" + output.name
		if output.prefix != "" {
			dir = "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'" // options are split as by a shell
		}
		env[output.variable] = output.prefix + dir
	}
}

// rootAround returns the nearest root at or above dir, or "".
func (o rootOutput) rootAround(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		for file, mark := range o.marks {
			text := readRegular(dir+"/"+file, maxManifestBytes)
			if text != nil && bytes.Contains(text, []byte(mark)) {
				return dir
			}
		}
	}
	return ""
}
