package fsrules

import (
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/internal/glob"
	"github.com/sandboxd/sandboxd/policies"
)

type fix struct {
	Version    int `yaml:"version"`
	Filesystem struct {
		ReadOnly  []string `yaml:"read_only,omitempty,flow"`
		ReadWrite []string `yaml:"read_write,omitempty,flow"`
	} `yaml:"filesystem_policy,omitempty"`
	Exec struct {
		Allow []string `yaml:"allow,omitempty,flow"`
	} `yaml:"exec,omitempty"`
}

// Fix returns the smallest addition to the policy that would allow the
// operation, or "" where only removing a restriction would.
func (d Decision) Fix() string {
	f := fix{Version: 1}
	if d.lacks.program {
		f.Exec.Allow = []string{glob.Escape(d.path)}
	}
	switch {
	case d.lacks == lacks{}:
		return ""
	case !d.lacks.grant:
	case d.op == Read || d.op == Exec:
		f.Filesystem.ReadOnly = []string{d.path}
	case d.op == Write || d.op == Metadata:
		f.Filesystem.ReadWrite = []string{d.path}
	default:
		f.Filesystem.ReadWrite = []string{parent(d.path)}
	}
	if paths := f.Filesystem.ReadWrite; len(paths) > 0 && len(paths[0]) <= 1 || d.path == "/" {
		return "" // the root is no sensible grant
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if encoder.Encode(f) != nil {
		return ""
	}
	// Some paths cannot be written in a policy, such as one with a line break.
	if _, err := policies.Parse("fix", []byte(text.String())); err != nil {
		return ""
	}
	return text.String()
}
