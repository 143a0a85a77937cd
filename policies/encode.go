package policies

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// YAML returns the effective policy, defaults included, as one policy file that
// loads back to the same settings. Equal policies give equal bytes.
func (p *Policy) YAML() ([]byte, error) { return encodeYAML(p.document()) }

func encodeYAML(document any) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return nil, fmt.Errorf("encode policy: %w", err)
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("encode policy: %w", err)
	}
	return out.Bytes(), nil
}

// MarshalJSON returns the same document as YAML does.
func (p *Policy) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(p.document())
	return escapeInvisible(text), err
}

// Redacted returns a shallow copy for records, in which the values of
// environment.set and each middleware's config are hidden.
func (p *Policy) Redacted() *Policy {
	redacted := *p
	redacted.Middlewares = redactMiddlewares(p.Middlewares)
	redacted.Environment.Set = make(map[string]string, len(p.Environment.Set))
	for name := range p.Environment.Set {
		redacted.Environment.Set[name] = "[redacted]"
	}
	return &redacted
}

// document is a Policy in the file's shape.
type document struct {
	Version    int      `json:"version" yaml:"version"`
	Presets    []string `json:"presets,omitempty" yaml:"presets,omitempty,flow"`
	Filesystem struct {
		IncludeWorkdir bool     `json:"include_workdir" yaml:"include_workdir"`
		ReadOnly       []string `json:"read_only" yaml:"read_only"`
		ReadPublic     []string `json:"read_public,omitempty" yaml:"read_public,omitempty"`
		ReadWrite      []string `json:"read_write" yaml:"read_write"`
		SharedTmp      bool     `json:"shared_tmp,omitempty" yaml:"shared_tmp,omitempty"`
	} `json:"filesystem_policy" yaml:"filesystem_policy"`
	Landlock struct {
		Compatibility string `json:"compatibility" yaml:"compatibility"`
	} `json:"landlock" yaml:"landlock"`
	Process struct {
		User  string `json:"run_as_user,omitempty" yaml:"run_as_user,omitempty"`
		Group string `json:"run_as_group,omitempty" yaml:"run_as_group,omitempty"`
	} `json:"process,omitzero" yaml:"process,omitempty"`
	Network     map[string]entryDocument      `json:"network_policies" yaml:"network_policies"`
	DeniedHosts []string                      `json:"denied_hosts,omitempty" yaml:"denied_hosts,omitempty"`
	Credentials map[string]credentialDocument `json:"credentials,omitempty" yaml:"credentials,omitempty"`
	Limits      limitsDocument                `json:"limits,omitzero" yaml:"limits,omitempty"`

	Middlewares lazyJSON[map[string]Middleware] `json:"network_middlewares,omitzero" yaml:"network_middlewares,omitempty"`

	Environment struct {
		Pass []string          `json:"pass,omitempty" yaml:"pass,omitempty"`
		Set  map[string]quoted `json:"set,omitempty" yaml:"set,omitempty"`
		Path []string          `json:"path,omitempty" yaml:"path,omitempty"`
	} `json:"environment,omitzero" yaml:"environment,omitempty"`
	Protect struct {
		ReadOnly []string `json:"read_only,omitempty" yaml:"read_only,omitempty"`
		Hidden   []string `json:"hidden,omitempty" yaml:"hidden,omitempty"`
		Except   []string `json:"except,omitempty" yaml:"except,omitempty"`
	} `json:"protect,omitzero" yaml:"protect,omitempty"`
	Exec struct {
		Allow *[]string `json:"allow,omitempty" yaml:"allow,omitempty"` // empty differs from absent
		Shell bool      `json:"shell" yaml:"shell"`
	} `json:"exec" yaml:"exec"`
	Syscalls struct {
		Allow []string `json:"allow,omitempty" yaml:"allow,omitempty"`
	} `json:"syscalls,omitzero" yaml:"syscalls,omitempty"`
	Sockets struct {
		Listen   Ports    `json:"listen,omitempty" yaml:"listen,omitempty,flow"`
		Unix     []string `json:"unix,omitempty" yaml:"unix,omitempty"`
		SSHAgent bool     `json:"ssh_agent,omitempty" yaml:"ssh_agent,omitempty"`
	} `json:"sockets,omitzero" yaml:"sockets,omitempty"`
	Watch       string `json:"watch" yaml:"watch"`
	OnViolation string `json:"on_violation" yaml:"on_violation"`
	Undo        any    `json:"undo,omitempty" yaml:"undo,omitempty"`

	Tools      lazyJSON[map[string]Tool] `json:"tools,omitzero" yaml:"tools,omitempty"`
	ToolPolicy lazyJSON[*ToolPolicy]     `json:"tool_policy,omitzero" yaml:"tool_policy,omitempty"`
	Approvals  struct {
		Mode       ApprovalMode `json:"mode,omitempty" yaml:"mode,omitempty"`
		Wait       string       `json:"wait,omitempty" yaml:"wait,omitempty"`
		Classifier []quoted     `json:"classifier,omitempty" yaml:"classifier,omitempty,flow"`
		Notify     []quoted     `json:"notify,omitempty" yaml:"notify,omitempty,flow"`
	} `json:"approvals,omitzero" yaml:"approvals,omitempty"`
	MCP struct {
		Shell bool `json:"shell" yaml:"shell"`
	} `json:"mcp,omitzero" yaml:"mcp,omitempty"`
}

type entryDocument struct {
	Name      string               `json:"name" yaml:"name"`
	Endpoints lazyJSON[[]Endpoint] `json:"endpoints" yaml:"endpoints"`
	Binaries  []binaryDocument     `json:"binaries" yaml:"binaries"`
}

// lazyJSON encodes itself so that encoding/json studies T only if there is
// one, which would otherwise slow every launch.
type lazyJSON[T any] struct{ Value T }

func (l lazyJSON[T]) MarshalJSON() ([]byte, error) { return json.Marshal(l.Value) }
func (l lazyJSON[T]) MarshalYAML() (any, error)    { return l.Value, nil }

type credentialDocument struct {
	FromEnv     string   `json:"from_env,omitempty" yaml:"from_env,omitempty"`
	FromFile    string   `json:"from_file,omitempty" yaml:"from_file,omitempty"`
	FromCommand []quoted `json:"from_command,omitempty" yaml:"from_command,omitempty,flow"`
	JSONField   string   `json:"json_field,omitempty" yaml:"json_field,omitempty"`
	Lifetime    string   `json:"lifetime,omitempty" yaml:"lifetime,omitempty"`
	Provider    string   `json:"provider,omitempty" yaml:"provider,omitempty"`
	Endpoints   []string `json:"endpoints,omitempty" yaml:"endpoints,omitempty,flow"`
}

type binaryDocument struct {
	Path string `json:"path" yaml:"path"`
}

type limitsDocument struct {
	Timeout  string  `json:"timeout,omitempty" yaml:"timeout,omitempty"`
	CPUTime  string  `json:"cpu_time,omitempty" yaml:"cpu_time,omitempty"`
	Idle     string  `json:"idle,omitempty" yaml:"idle,omitempty"`
	CPUs     float64 `json:"cpus,omitempty" yaml:"cpus,omitempty"`
	Memory   string  `json:"memory,omitempty" yaml:"memory,omitempty"`
	Pids     int64   `json:"pids,omitempty" yaml:"pids,omitempty"`
	Output   string  `json:"output,omitempty" yaml:"output,omitempty"`
	FileSize string  `json:"file_size,omitempty" yaml:"file_size,omitempty"`
}

// quoted is text that may span lines. yaml.v3 would write it as a block, which
// does not always read back the same when lines start with white space.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

func (p *Policy) document() *document {
	d := &document{Version: 1, Watch: p.Watch.String(), OnViolation: p.OnViolation.String()}
	d.MCP.Shell = p.MCPShell
	d.Undo = p.Undo.document()
	d.Filesystem.IncludeWorkdir = p.Filesystem.IncludeWorkdir
	d.Filesystem.ReadOnly = orEmpty(texts(p.Filesystem.ReadOnly))
	d.Filesystem.ReadPublic = texts(p.Filesystem.ReadPublic)
	d.Filesystem.ReadWrite = orEmpty(texts(p.Filesystem.ReadWrite))
	d.Filesystem.SharedTmp = p.Filesystem.SharedTmp
	d.Landlock.Compatibility = "best_effort"
	if p.Landlock.HardRequirement {
		d.Landlock.Compatibility = "hard_requirement"
	}
	d.Process.User = p.Process.RunAsUser
	d.Process.Group = p.Process.RunAsGroup
	d.Network = make(map[string]entryDocument, len(p.Network))
	for _, entry := range p.Network {
		binaries := make([]binaryDocument, len(entry.Binaries))
		for i, b := range entry.Binaries {
			binaries[i].Path = b.Text
		}
		d.Network[entry.Key] = entryDocument{Name: entry.Name, Endpoints: lazyJSON[[]Endpoint]{orEmpty(entry.Endpoints)}, Binaries: binaries}
	}
	for _, denied := range p.DeniedHosts {
		d.DeniedHosts = append(d.DeniedHosts, denied.Text)
	}
	d.Credentials = make(map[string]credentialDocument, len(p.Credentials))
	for _, c := range p.Credentials {
		written := credentialDocument{FromEnv: c.FromEnv, FromFile: c.FromFile.Text, Provider: c.Provider}
		for _, word := range c.FromCommand {
			written.FromCommand = append(written.FromCommand, quoted(word))
		}
		written.JSONField = c.JSONField
		written.Lifetime = spell(c.Lifetime, time.Duration.String)
		for _, e := range c.Endpoints {
			written.Endpoints = append(written.Endpoints, e.spellBinding())
		}
		d.Credentials[c.Name] = written
	}
	d.Middlewares.Value = middlewaresByKey(p.Middlewares)
	d.Limits = limitsDocument{
		Timeout:  spell(p.Limits.Timeout, time.Duration.String),
		CPUTime:  spell(p.Limits.CPUTime, time.Duration.String),
		Idle:     spell(p.Limits.Idle, time.Duration.String),
		CPUs:     p.Limits.CPUs,
		Memory:   spell(p.Limits.Memory, formatSize),
		Pids:     p.Limits.Pids,
		Output:   spell(p.Limits.Output, formatSize),
		FileSize: spell(p.Limits.FileSize, formatSize),
	}
	d.Environment.Pass = p.Environment.Pass
	d.Environment.Path = texts(p.Environment.Path)
	for name, text := range p.Environment.Set {
		if d.Environment.Set == nil {
			d.Environment.Set = map[string]quoted{}
		}
		d.Environment.Set[name] = quoted(text)
	}
	d.setProtect(p.Protect)
	d.Exec.Shell = !p.Exec.NoShell
	if p.Exec.Restricted {
		d.Exec.Allow = new(orEmpty(texts(p.Exec.Allow)))
	}
	d.Syscalls.Allow = p.Syscalls.Allow
	d.Sockets.Listen = p.Sockets.Listen
	d.Sockets.Unix = texts(p.Sockets.Unix)
	d.Sockets.SSHAgent = p.Sockets.SSHAgent
	for _, t := range p.Tools {
		if d.Tools.Value == nil {
			d.Tools.Value = map[string]Tool{}
		}
		d.Tools.Value[t.Name] = t
	}
	if p.Gated() || p.ToolPolicy.Agent != "" {
		d.ToolPolicy.Value = new(p.ToolPolicy)
		d.ToolPolicy.Value.Agent = p.Agent()
	}
	d.Approvals.Mode = p.Approvals.Mode
	for _, word := range p.Approvals.Classifier {
		d.Approvals.Classifier = append(d.Approvals.Classifier, quoted(word))
	}
	for _, word := range p.Approvals.Notify {
		d.Approvals.Notify = append(d.Approvals.Notify, quoted(word))
	}
	d.Approvals.Wait = spell(p.Approvals.Wait, time.Duration.String)
	return d
}

// setProtect names a preset in place of its rules if there is an except, which
// would not lift them once they were written out.
func (d *document) setProtect(protect Protect) {
	spellOut := func(rules []Path) (written []string) {
		for _, rule := range rules {
			if rule.Optional && len(protect.Except) > 0 {
				preset, _, _ := strings.Cut(rule.Source, ":")
				d.Presets = union(d.Presets, preset)
			} else {
				written = append(written, rule.Text)
			}
		}
		return written
	}
	d.Protect.ReadOnly = spellOut(protect.ReadOnly)
	d.Protect.Hidden = spellOut(protect.Hidden)
	d.Protect.Except = texts(protect.Except)
}

func texts(paths []Path) []string {
	var all []string
	for _, p := range paths {
		all = append(all, p.Text)
	}
	return all
}

// orEmpty makes JSON say [] where it would say null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func spell[T time.Duration | int64](limit T, format func(T) string) string {
	if limit == 0 {
		return ""
	}
	return format(limit)
}
