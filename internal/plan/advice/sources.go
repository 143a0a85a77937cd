package advice

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/netrules"
	"github.com/sandboxd/sandboxd/policies"
)

// source is a preset that allows downloads, with its endpoints on this host.
type source struct {
	preset    string
	programs  string // globs for the file names of those that it is of use to
	endpoints []policies.Endpoint
}

func loadSources() []source {
	var usable []source
	for _, s := range []source{
		{preset: "pypi", programs: "*"},
		{preset: "npm", programs: "*"},
		{preset: "go-modules", programs: "*"},
		{preset: "cargo", programs: "*"},
		{preset: "maven", programs: "*"},
		{preset: "rubygems", programs: "*"},
		{preset: "huggingface", programs: "*"},
		{preset: "github-clone", programs: "git git-remote-http*"},
		{preset: "apt", programs: "http https"}, // apt's own helpers
	} {
		policy, err := policies.Load(DefaultPreset, s.preset)
		if err != nil {
			continue // its client is not set up here
		}
		for _, entry := range policy.Network {
			s.endpoints = append(s.endpoints, entry.Endpoints...)
		}
		usable = append(usable, s)
	}
	return usable
}

// presetFor returns the preset that is made for a connection, if any, and the
// reference that gives it to that program alone.
func (a *Adviser) presetFor(c netrules.Connection) (name, reference string) {
	// In a reference these would start another parameter, or a glob.
	if strings.ContainsAny(c.Binary, ",*") {
		return "", ""
	}
	for _, s := range a.sources() {
		if matchesAny(s.programs, filepath.Base(c.Binary)) && covers(s.endpoints, c) && !a.overlaps(s.endpoints, c) {
			return s.preset, s.preset + ":binary=" + c.Binary
		}
	}
	return "", ""
}

// overlaps reports whether the policy has its own say about c's destination or
// another of a preset's. The preset could clash with that, or get round it.
func (a *Adviser) overlaps(endpoints []policies.Endpoint, c netrules.Connection) bool {
	current, err := a.network()
	if err != nil || current.Lists(c.Host, c.Port) {
		return true
	}
	return slices.ContainsFunc(endpoints, func(e policies.Endpoint) bool {
		host, err := netrules.ParseHost(e.Host)
		if err != nil {
			return false // a wildcard
		}
		other := netrules.Connection{Binary: c.Binary, Host: host, Port: e.Ports[0]}
		return current.Lists(other.Host, other.Port) || a.UsesCredential(other, nil)
	})
}
