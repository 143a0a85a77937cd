package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/policies"
)

// Settings hold for a whole session. A call that joins one must agree with it in
// each that is not zero.
type Settings struct {
	Policies     []string // files and presets
	Ceilings     []string // likewise
	Workdir      string
	Memory       int64 // takes the place of limits.memory
	Hosts        map[string][]netip.Addr
	CgroupParent string
	NoFallback   bool
	Reload       bool
}

type wireSettings struct {
	Policies, Ceilings    []exact
	Workdir, CgroupParent exact // absolute
	Memory                int64
	Hosts                 map[string][]netip.Addr
	NoFallback, Reload    bool
	// Loaded is what a joining call made of Policies. The first call leaves them
	// to the supervisor, since a pipe can be read only once.
	Loaded *loadedPolicy
}

// loadedPolicy is a policy in the form in which two are compared.
type loadedPolicy struct {
	Sections map[string]json.RawMessage
	Files    []exact
}

func (s Settings) forWire() (*wireSettings, error) {
	workdir, err := absoluteIfGiven(s.Workdir)
	if err != nil {
		return nil, err
	}
	cgroupParent, err := absoluteIfGiven(s.CgroupParent)
	return &wireSettings{
		Policies:     convert[exact](s.Policies),
		Ceilings:     convert[exact](s.Ceilings),
		Workdir:      exact(workdir),
		CgroupParent: exact(cgroupParent),
		Memory:       s.Memory,
		Hosts:        s.Hosts,
		NoFallback:   s.NoFallback,
		Reload:       s.Reload,
	}, err
}

func absoluteIfGiven(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

// load fills in Loaded, and returns the policy with any --memory applied.
func (s *wireSettings) load() (*policies.Policy, error) {
	policy, err := policies.Load(convert[string](s.Policies)...)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(policy)
	if err != nil {
		return nil, err
	}
	s.Loaded = &loadedPolicy{Files: convert[exact](policy.Files)}
	if s.Memory > 0 {
		policy.Limits.Memory = s.Memory
	}
	policy, err = policy.WithCeilings(convert[string](s.Ceilings)...)
	if err != nil {
		return nil, err
	}
	return policy, json.Unmarshal(text, &s.Loaded.Sections)
}

// differences lists what a call asks for that the session s does not have.
func (s *wireSettings) differences(call *wireSettings) []string {
	var found []string
	note := func(differs bool, format string, args ...any) {
		if differs {
			found = append(found, fmt.Sprintf(format, args...))
		}
	}
	if call.Loaded != nil {
		sections := s.differingSections(call.Loaded)
		note(len(sections) > 0, "its policy, %s when it started, differs from this one in %s",
			strings.Join(s.policyNames(), " and "), strings.Join(sections, ", "))
	}
	note(call.Workdir != "" && !isSameFile(s.Workdir, call.Workdir), "its workdir is %q, not %q", s.Workdir, call.Workdir)
	note(call.Memory != 0 && call.Memory != s.Memory, "its memory limit is not this --memory")
	note(!hasPins(s.Hosts, call.Hosts), "it was started without this --add-host")
	note(call.CgroupParent != "" && call.CgroupParent != s.CgroupParent, "it was started without this --cgroup-parent")
	for _, ceiling := range call.Ceilings {
		note(!slices.ContainsFunc(s.Ceilings, func(own exact) bool { return isSameFile(own, ceiling) }), "it was started without --ceiling %s", ceiling)
	}
	note(call.NoFallback && !s.NoFallback, "it was started without --no-fallback")
	note(call.Reload && !s.Reload, "it was started without --reload")
	return found
}

func (s *wireSettings) differingSections(theirs *loadedPolicy) []string {
	keys := maps.Clone(s.Loaded.Sections)
	maps.Copy(keys, theirs.Sections)
	// These follow the files by themselves.
	if s.Reload && slices.Equal(s.Loaded.Files, theirs.Files) {
		delete(keys, "network_policies")
		delete(keys, "credentials")
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool {
		return bytes.Equal(s.Loaded.Sections[key], theirs.Sections[key])
	})
}

// policyNames leaves out a preset's parameters, which may hold a password.
func (s *wireSettings) policyNames() []string {
	if len(s.Policies) == 0 {
		return []string{"strict"}
	}
	var names []string
	for _, source := range s.Policies {
		name, _, _ := strings.Cut(string(source), ":")
		names = append(names, name)
	}
	return names
}

func isSameFile(a, b exact) bool {
	first, errFirst := os.Stat(string(a))
	second, errSecond := os.Stat(string(b))
	return a == b || errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func hasPins(have, wanted map[string][]netip.Addr) bool {
	for name, addresses := range wanted {
		if !slices.Equal(have[name], addresses) {
			return false
		}
	}
	return true
}
