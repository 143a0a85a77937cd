package server

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/plan"
	"github.com/sandboxd/sandboxd/internal/sandbox"
	"github.com/sandboxd/sandboxd/internal/tools/toolrules"
	"github.com/sandboxd/sandboxd/launcher"
	"github.com/sandboxd/sandboxd/policies"
)

const (
	// settleTime is how long a file must have held still. Half of one can be
	// valid and lack its deny rules, and two writes in one clock tick look alike.
	settleTime   = 100 * time.Millisecond
	settleRounds = 30

	defaultName = "default"
)

// catalog is the policies of one directory, as their files now are.
type catalog struct {
	dir string
	// byDefault are the sources of defaultName, if it has any. root is where its project is looked for.
	byDefault []string
	root      string
	ceilings  []string
	mu        sync.Mutex
	loaded    map[string]*entry // by file name
	// meters outlast edits to their files, or an edit would renew every allowance.
	meters map[string]*launcher.Rates
}

// entry does not change once it is made.
type entry struct {
	sources  []string
	policy   *policies.Policy
	err      error
	files    []string
	versions []paths.Version
	settled  bool
}

// get returns a copy of a policy, whose Files also name what the other policies
// are made of. The launcher keeps a run from changing any of those.
func (c *catalog) get(name string) (*policies.Policy, error) {
	if name == "" || name[0] == '.' || strings.ContainsAny(name, "/\x00") {
		return nil, badRequest.because("policy must be the name of a file in the policies directory, not %.80q", name)
	}
	for range settleRounds {
		loaded, err := c.refresh()
		if err != nil {
			return nil, err
		}
		// The name is only ever a key, so it cannot lead out of the directory.
		var e *entry
		for _, ending := range [...]string{"", ".yaml", ".yml"} {
			if e == nil {
				e = loaded[name+ending]
			}
		}
		switch {
		case e == nil:
			return nil, notFound.because("there is no policy called %.80q", name)
		case e.settled && e.err != nil:
			return nil, invalidPolicy.because("%v", e.err)
		case e.settled:
			policy := *e.policy
			policy.Files = slices.Concat(policy.Files, c.guarded(loaded))
			return c.underCeilings(&policy)
		}
		time.Sleep(settleTime)
	}
	return nil, invalidPolicy.because("the files of the policy %.80q keep changing", name)
}

// underCeilings comes before a request's timeout, which then only tightens a ceiling's too.
func (c *catalog) underCeilings(policy *policies.Policy) (*policies.Policy, error) {
	policy, err := policy.WithCeilings(c.ceilings...)
	if err == nil {
		policy, err = plan.UnderCeilings(policy)
	}
	if err != nil {
		return nil, invalidPolicy.because("%v", err)
	}
	return policy, nil
}

// meter returns what counts the rates of a policy that get has returned. It goes by the
// file, since "agent" and "agent.yaml" name the same one.
func (c *catalog) meter(policy *policies.Policy) *launcher.Rates {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meters == nil {
		c.meters = map[string]*launcher.Rates{}
	}
	if c.meters[policy.File()] == nil {
		c.meters[policy.File()] = &launcher.Rates{}
	}
	return c.meters[policy.File()]
}

// guarded lists the directory, and the files that it does not cover: rules kept
// elsewhere, and whatever is reached through a link.
func (c *catalog) guarded(loaded map[string]*entry) []string {
	var paths []string
	if c.dir != "" {
		paths = append(paths, c.dir)
	}
	real := fsrules.Resolve(c.dir)
	for _, e := range loaded {
		for _, file := range e.files {
			if rest, inside := strings.CutPrefix(file, c.dir+"/"); c.dir == "" || !inside || fsrules.Resolve(file) != real+"/"+rest {
				paths = append(paths, file)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// refresh looks at every policy, not only the one in use, to know what to guard.
func (c *catalog) refresh() (map[string]*entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names, err := os.ReadDir(c.dir)
	if err != nil && c.dir != "" {
		return nil, err
	}
	loaded := make(map[string]*entry, len(names))
	for _, file := range names {
		name := file.Name()
		if ending := filepath.Ext(name); name[0] == '.' || ending != ".yaml" && ending != ".yml" {
			continue
		}
		e := c.loaded[name]
		if e == nil || !e.settled || !slices.Equal(e.versions, paths.Versions(e.files)) {
			path := filepath.Join(c.dir, name)
			e = load([]string{path}, path)
		}
		loaded[name] = e
	}
	if c.byDefault != nil {
		loaded[defaultName] = c.refreshDefault()
	}
	c.loaded = loaded
	return loaded, nil
}

// refreshDefault asks for the sources anew, as a project's policy can lose its user's trust.
func (c *catalog) refreshDefault() *entry {
	sources, err := sandbox.PolicySources(c.byDefault, c.root)
	if err != nil {
		return &entry{err: err, settled: true}
	}
	e := c.loaded[defaultName]
	if e == nil || e.err != nil || !e.settled || !slices.Equal(e.sources, sources) || !slices.Equal(e.versions, paths.Versions(e.files)) {
		return load(sources)
	}
	return e
}

// read loads the policy, and notes each file that could change the outcome.
func (e *entry) read() error {
	for _, path := range e.files {
		// Reading a FIFO would hold up every client.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return invalidPolicy.because("%s is not a regular file", path)
		}
	}
	policy, err := policies.Load(e.sources...)
	if err != nil {
		for _, source := range e.sources {
			partial, _ := policies.Examine(source)
			e.files = append(e.files, partial.Files...) // the mistake may be in one of these
		}
		return err
	}
	e.policy = policy
	e.files = append(e.files, policy.Files...)
	_, err = toolrules.Compile(&policy.ToolPolicy) // Load leaves Cedar unparsed
	return err
}

func load(sources []string, files ...string) *entry {
	start := time.Now()
	e := &entry{sources: sources, files: files}
	e.err = e.read()
	e.files = slices.Compact(e.files)
	// Taken after reading, so a write during it counts as recent. A time far
	// ahead is another machine's clock.
	e.versions = paths.Versions(e.files)
	e.settled = !slices.ContainsFunc(e.versions, func(v paths.Version) bool {
		changed := time.Unix(v.Changed.Unix())
		return changed.After(start.Add(-settleTime)) && time.Until(changed) < settleTime
	})
	return e
}
