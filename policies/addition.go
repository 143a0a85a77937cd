package policies

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Addition is what a sandbox can be granted while it runs. The rest of a policy is
// built into the kernel's rules, or into the processes, when they start.
type Addition struct {
	ReadOnly, ReadWrite, ReadPublic []Path
	Network                         []Entry
	// Variables are set for the commands that start from then on.
	Variables map[string]string
	Clients   Clients
}

const addableKeys = "version preset presets filesystem_policy network_policies environment"

const addableHint = "a running sandbox takes only paths, network_policies and environment.set; for the rest, change the policy and start afresh"

// Addition returns what a source would add to the policy. Any error is a Problems.
func (p *Policy) Addition(source Source) (*Addition, error) {
	l, problems := source.read()
	l.file = "" // it does not name the agent
	layers, unfilled := withPresets([]*layer{l})
	problems = slices.Concat(problems, unfilled, unaddableKeys(source))
	if len(problems) > 0 {
		return nil, problems
	}
	before, _ := merge([]*layer{p.asLayer()})
	after, problems := merge(append([]*layer{p.asLayer()}, layers...))
	if len(problems) > 0 {
		return nil, problems
	}

	a := &Addition{
		ReadOnly:   newPaths(before.Filesystem.ReadOnly, after.Filesystem.ReadOnly),
		ReadWrite:  newPaths(before.Filesystem.ReadWrite, after.Filesystem.ReadWrite),
		ReadPublic: newPaths(before.Filesystem.ReadPublic, after.Filesystem.ReadPublic),
		Variables:  map[string]string{},
	}
	for _, each := range layers {
		a.Network = append(a.Network, each.Network...)
		a.Clients.add(each.Clients)
	}
	for name, value := range after.Environment.Set {
		// One that names a place needs a directory which is made at the start.
		if have, isSet := before.Environment.Set[name]; (!isSet || have != value) && !strings.Contains(value, "${") {
			a.Variables[name] = value
		}
	}
	if len(a.Network) > 0 && p.Offline {
		return nil, Problems{l.at.problem("this grants network_policies, which the no-network preset forbids", "")}
	}
	expected, err := before.With(a)
	if err != nil {
		return nil, err
	}
	if keys := differingSections(expected, after); keys != "" {
		return nil, Problems{{File: source.Name, Message: "this cannot be granted, as it changes " + keys, Hint: addableHint}}
	}
	return a, nil
}

// asLayer copies what merging would write to.
func (p *Policy) asLayer() *layer {
	l := &layer{Policy: *p, hasFilesystem: true}
	l.Environment.Set = map[string]string{}
	maps.Copy(l.Environment.Set, p.Environment.Set)
	return l
}

// unaddableKeys also finds those that merging would pass over, such as a higher limit.
func unaddableKeys(source Source) (problems Problems) {
	if source.Text == nil {
		return nil
	}
	d := &decoder{file: source.Name}
	root := d.parse(source.Text)
	for i := 0; root != nil && i < len(root.Content); i += 2 {
		key := root.Content[i]
		if !slices.Contains(strings.Fields(addableKeys), key.Value) {
			problems = append(problems, d.at(key).problem(fmt.Sprintf("%.80s cannot be granted", key.Value), addableHint))
		}
	}
	return problems
}

func newPaths(before, after []Path) []Path {
	return slices.DeleteFunc(slices.Clone(after), func(p Path) bool {
		return slices.ContainsFunc(before, func(old Path) bool { return old.Text == p.Text })
	})
}

// differingSections names the top-level keys whose values differ.
func differingSections(a, b *Policy) string {
	sectionsOf := func(p *Policy) (sections map[string]json.RawMessage) {
		text, _ := p.MarshalJSON() // a policy that has loaded encodes
		_ = json.Unmarshal(text, &sections)
		return sections
	}
	ours := sectionsOf(a)
	theirs := sectionsOf(b)
	either := maps.Clone(ours)
	maps.Copy(either, theirs)
	maps.DeleteFunc(either, func(key string, _ json.RawMessage) bool { return bytes.Equal(ours[key], theirs[key]) })
	return strings.Join(slices.Sorted(maps.Keys(either)), " and ")
}

// With returns a copy of the policy that grants the additions too. Any error is a Problems.
func (p *Policy) With(additions ...*Addition) (*Policy, error) {
	if len(additions) == 0 {
		return p, nil
	}
	l := p.asLayer()
	files := &l.Filesystem
	l.Network = slices.Clone(p.Network)
	for _, a := range additions {
		files.ReadOnly = unionPaths(slices.Clone(files.ReadOnly), a.ReadOnly)
		files.ReadWrite = unionPaths(slices.Clone(files.ReadWrite), a.ReadWrite)
		files.ReadPublic = unionPaths(slices.Clone(files.ReadPublic), a.ReadPublic)
		maps.Copy(l.Environment.Set, a.Variables)
		l.addEntries(a.Network)
	}
	if problems := checkOverlaps(l.Network); len(problems) > 0 {
		return nil, problems
	}
	slices.SortFunc(l.Network, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) })
	return &l.Policy, nil
}
