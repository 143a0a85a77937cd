// Package grant is an addition to a policy, as a value. Fixes and learned
// proposals are built from it and rendered here, so that a name which a tool
// chose reaches a file only through the encoder and stays text.
package grant

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sandboxd/sandboxd/policies"
)

// Grant has the shape of a policy file that only allows things.
type Grant struct {
	Presets  []string         `yaml:"presets,omitempty,flow"`
	Files    Files            `yaml:"filesystem_policy,omitempty"`
	Exec     Exec             `yaml:"exec,omitempty"`
	Network  map[string]Entry `yaml:"network_policies,omitempty"`
	Sockets  Sockets          `yaml:"sockets,omitempty"`
	Syscalls Syscalls         `yaml:"syscalls,omitempty"`
}

// Empty reports whether nothing is granted.
func (g Grant) Empty() bool {
	others := len(g.Presets) + len(g.Exec.Allow) + len(g.Network) + len(g.Sockets.Unix) + len(g.Sockets.Listen) + len(g.Syscalls.Allow)
	return g.Files.Empty() && others == 0
}

// IfWritable returns the grant, or an empty one if no policy file could say it.
func (g Grant) IfWritable() Grant {
	if g.Fix() == "" {
		return Grant{}
	}
	return g
}

// Sockets is the sockets section.
type Sockets struct {
	Unix   []string `yaml:"unix,omitempty,flow"`
	Listen []uint16 `yaml:"listen,omitempty,flow"`
}

// Syscalls is the syscalls section.
type Syscalls struct {
	Allow []string `yaml:"allow,omitempty,flow"`
}

// Files is filesystem_policy.
type Files struct {
	ReadOnly  []string `yaml:"read_only,omitempty,flow"`
	ReadWrite []string `yaml:"read_write,omitempty,flow"`
}

// Empty reports whether no path is granted.
func (f Files) Empty() bool { return len(f.ReadOnly)+len(f.ReadWrite) == 0 }

// Exec is the exec section.
type Exec struct {
	Allow []string `yaml:"allow,omitempty,flow"`
}

// Entry is one item of network_policies.
type Entry struct {
	Endpoints []Endpoint `yaml:"endpoints"`
	Binaries  []Binary   `yaml:"binaries"`
}

// Endpoint is an endpoint that may have port in place of ports.
type Endpoint struct {
	policies.Endpoint `yaml:",inline"`
	Port              uint16 `yaml:"port,omitempty"`
}

// Binary is a path, or a glob if it contains "*".
type Binary struct {
	Path string `yaml:"path"`
}

// Endpoints returns those of every entry, each with its Ports.
func (g Grant) Endpoints() []policies.Endpoint {
	var all []policies.Endpoint
	for _, entry := range g.Network {
		for _, e := range entry.Endpoints {
			if e.Port != 0 {
				e.Ports = []uint16{e.Port}
			}
			all = append(all, e.Endpoint)
		}
	}
	return all
}

type file struct {
	Version int `yaml:"version"`
	Grant   `yaml:",inline"`
}

// Fix renders the grant as a whole policy file. It returns "" if the grant is
// empty, or if the file would not load, as when a path has a line break.
func (g Grant) Fix() string {
	if g.Empty() {
		return ""
	}
	text, err := encode(file{Version: 1, Grant: g})
	if err != nil {
		return ""
	}
	if _, err := policies.Parse("fix", []byte(text)); err != nil {
		return ""
	}
	return text
}

// Proposal renders the grant as a whole policy file with one path a line, for a
// person to review.
func (g Grant) Proposal() (string, error) {
	var root yaml.Node
	if err := root.Encode(file{Version: 1, Grant: g}); err != nil {
		return "", err
	}
	for _, section := range root.Content {
		for _, list := range section.Content {
			list.Style &^= yaml.FlowStyle
		}
	}
	return encode(&root)
}

func encode(document any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return "", err
	}
	err := encoder.Close()
	return text.String(), err
}

// OfFix returns the grant in a record's fix, which is empty if that is not YAML.
func OfFix(fix string) Grant {
	var f file
	if yaml.Unmarshal([]byte(fix), &f) != nil {
		return Grant{}
	}
	return f.Grant
}

// Entries returns the network entries as the policy would hold them, or nil if it could not.
func (g Grant) Entries() []policies.Entry {
	policy, err := policies.Parse("fix", []byte(Grant{Network: g.Network}.Fix()))
	if err != nil {
		return nil
	}
	return policy.Network
}

// Join returns a grant of the paths and entries of both.
func (g Grant) Join(other Grant) Grant {
	g.Presets = union(g.Presets, other.Presets)
	g.Files.ReadOnly = union(g.Files.ReadOnly, other.Files.ReadOnly)
	g.Files.ReadWrite = union(g.Files.ReadWrite, other.Files.ReadWrite)
	g.Network = maps.Clone(g.Network)
	for _, stem := range slices.Sorted(maps.Keys(other.Network)) {
		g.addEntry(stem, other.Network[stem])
	}
	return g
}

// addEntry never joins two entries, as each one's binaries would reach the other's endpoints.
func (g *Grant) addEntry(stem string, entry Entry) {
	if g.Network == nil {
		g.Network = map[string]Entry{}
	}
	key := stem
	for n := 2; ; n++ {
		existing, taken := g.Network[key]
		if !taken || reflect.DeepEqual(existing, entry) {
			break
		}
		key = stem + "_" + strconv.Itoa(n)
	}
	g.Network[key] = entry
}

func union(list, more []string) []string {
	all := slices.Concat(list, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// Names reports whether a path is among those granted, as it is spelled.
func (f Files) Names(path string) bool {
	return slices.Contains(f.ReadOnly, path) || slices.Contains(f.ReadWrite, path)
}
