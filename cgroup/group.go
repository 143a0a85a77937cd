// Package cgroup limits, measures and kills the process tree of one run.
//
// Each limit is backed by a cgroup where the host gives one, and otherwise by
// watching /proc, which acts after the fact; [Group.Watched] says which. The
// calling process is never moved and no host-wide setting is changed.
//
// The tool is not trusted. Its cgroup's files belong to its own user, so the
// caller must keep [Mounts] unwritable for it, or it can lift its limits.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// namePrefix marks the cgroups that Remove may touch.
const namePrefix = "sandboxd-"

// The policy file's names for the limits.
const (
	keyMemory  = "memory"
	keyPids    = "pids"
	keyCPUs    = "cpus"
	keyCPUTime = "cpu_time"
)

// Limits bound a whole process tree. Zero means unlimited.
type Limits struct {
	Memory  int64 // bytes; swap does not extend it
	Pids    int64 // processes and threads
	CPUs    float64
	CPUTime time.Duration
}

// keys lists the limits that are set.
func (l Limits) keys() []string {
	var keys []string
	add := func(key string, set bool) {
		if set {
			keys = append(keys, key)
		}
	}
	add(keyMemory, l.Memory > 0)
	add(keyPids, l.Pids > 0)
	add(keyCPUs, l.CPUs > 0)
	add(keyCPUTime, l.CPUTime > 0)
	return keys
}

// quota returns CPUs as microseconds of run time in each period, within the
// range that the kernel accepts.
func (l Limits) quota() (quota int64, period uint64) {
	period = 100_000
	if l.CPUs < 0.01 {
		period = 1_000_000
	}
	return int64(min(max(math.Round(l.CPUs*float64(period)), 1000), 1<<40)), period
}

// pidsMax returns Pids capped at PID_MAX_LIMIT, above which the kernel refuses it.
func (l Limits) pidsMax() int64 { return min(l.Pids, 4<<20) }

// Entry is how the tool joins its cgroups before exec, so that none of its
// code runs outside them. The files are close-on-exec and belong to the Group.
type Entry struct {
	// Dir is a v2 directory for CLONE_INTO_CGROUP, or nil.
	Dir *os.File
	// Files is the way in if Dir is nil or clone3 is refused: the child writes
	// "0" to each, while it has one thread and before it drops root.
	Files []*os.File
}

// Usage is what a tree has consumed. A field is zero where it is unknown.
type Usage struct {
	CPU        time.Duration
	PeakMemory int64 // bytes
}

// Group holds one run to its limits. Once Attach has returned, its methods may
// be called concurrently.
type Group struct {
	name   string
	limits Limits
	entry  Entry

	nodes   []node          // the cgroups that we made
	backing map[string]node // by key; a limit that is absent is watched
	oom     *oomEvents      // v1 only
	scope   *scope          // set if the cgroup is to come from systemd
	advice  string

	tree     tree
	places   func() []string // see CountFiles
	watcher  *watcher        // nil if no limit is watched
	throttle throttle

	wake chan struct{} // nil unless the group is shared

	// counting is held from reading the cgroups' counters until what they show has been reported.
	counting         sync.Mutex
	refusalsReported int64

	mu           sync.Mutex
	killed       bool
	refusedForks int64
	reported     []string // the keys of the limits that were hit
	usage        Usage
}

// New prepares the cgroups for a run, called sandboxd-NAME, beneath parent or,
// if that is empty, beneath the caller's own. A parent that cannot back every
// limit is an error; without one, what cannot be backed is watched. With no
// limits, New does no I/O.
func New(name string, limits Limits, parent string) (*Group, error) {
	if limits.Memory < 0 || limits.Pids < 0 || limits.CPUs < 0 || math.IsNaN(limits.CPUs) || limits.CPUTime < 0 {
		return nil, fmt.Errorf("invalid limits %+v", limits)
	}
	g := &Group{name: namePrefix + strings.TrimPrefix(name, namePrefix), limits: limits, backing: map[string]node{}}
	if limits == (Limits{}) {
		return g, nil
	}
	if !validName(name) {
		return nil, fmt.Errorf("cgroup name %q: want 1 to 200 letters, digits, dots, dashes or underscores", name)
	}
	if err := g.create(parent); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *Group) create(parent string) error {
	if parent == "" {
		return g.nest(readHost())
	}
	if err := g.createUnder(readHost(), parent); err != nil {
		return fmt.Errorf("cgroup parent %s: %w", parent, err)
	}
	return nil
}

// validName admits what is both one path element and a systemd unit name.
func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && len(name) <= 200 && strings.Trim(name, allowed) == ""
}

// nest gets what it can without being given a parent. It fails only if the
// name is taken: sharing a cgroup would let one run's end kill another.
func (g *Group) nest(h host) error {
	keys := g.limits.keys()
	if slices.ContainsFunc(keys, h.onV1) {
		err := g.createV1(h, func(m mount) (string, error) { return m.ownDir() })
		if err != nil {
			g.advice = adviseV1(err)
		}
		return onlyExist(err)
	}
	unified, ok := h.unified()
	if !ok {
		g.advice = adviceNoMount
		return nil
	}
	own, err := unified.ownDir()
	if err != nil {
		g.advice = adviseV2(err)
		return nil
	}

	// Controllers are used only if already enabled. Our own cgroup holds us, so
	// the kernel would refuse memory and turn it threaded for pids or cpu;
	// and if it is the root, enabling one changes the whole host.
	usable := enabledKeys(own, keys)
	why := fmt.Errorf("%s gives its children no %s controller", own, controllerList(without(keys, usable)))
	if len(usable) == len(keys) {
		why = g.createV2(own, keys)
		if why == nil || errors.Is(why, fs.ErrExist) {
			return why
		}
	}
	g.scope, err = findSystemd(unified, own)
	if err == nil {
		return nil
	}
	g.advice = adviseV2(fmt.Errorf("%w, and %w", why, err))
	if len(usable) == len(keys) {
		return nil
	}
	// Even with no controller, a cgroup counts CPU time and can be killed.
	return onlyExist(g.createV2(own, usable))
}

// createUnder backs every limit beneath the directory that the operator chose.
func (g *Group) createUnder(h host, parent string) error {
	m, dir, err := h.locate(parent)
	if err != nil {
		return err
	}
	if !m.v2 {
		return g.createV1(h, func(other mount) (string, error) { return other.dirOf(m.pathOf(dir)) })
	}
	if err := mayMoveInto(m, dir); err != nil {
		return err
	}
	if err := enable(dir, g.limits.keys()); err != nil {
		return err
	}
	return g.createV2(dir, g.limits.keys())
}

func onlyExist(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

// Entry returns the way into the cgroups. It is empty if there are none yet.
func (g *Group) Entry() Entry { return g.entry }

// Attach starts what needs a process. The tool must be held just before its
// exec, with one thread, and be a child of guardian, which is a subreaper.
func (g *Group) Attach(guardian, tool int) error {
	if g.limits == (Limits{}) {
		return nil
	}
	var err error
	g.tree, err = findTree(guardian)
	if err != nil {
		return err
	}
	// A wrong pid would move or stop a stranger, or watch an empty tree.
	if !g.tree.root.Has(tool) {
		return fmt.Errorf("attach limits: process %d is not beneath process %d", tool, guardian)
	}
	if g.shared() {
		g.tree.spawner = tool
	}
	g.joinScope(tool)
	if watched := g.Watched(); len(watched) > 0 {
		g.watcher = g.newWatcher(tool, watched)
	}
	return nil
}

// Watched returns the keys (memory, pids, cpus, cpu_time) of the limits that
// no cgroup backs. It is final once Attach has returned.
func (g *Group) Watched() []string {
	var watched []string
	for _, key := range g.limits.keys() {
		if _, ok := g.backing[key]; !ok {
			watched = append(watched, key)
		}
	}
	return watched
}

// Advice says why a limit is only watched and what would give it a cgroup. It
// is empty if none is.
func (g *Group) Advice() string {
	if len(g.Watched()) == 0 {
		return ""
	}
	return g.advice
}

// Paths returns the cgroups made so far, for Remove. One that comes from
// systemd appears only after Attach.
func (g *Group) Paths() []string {
	var paths []string
	for _, n := range g.nodes {
		paths = append(paths, n.dir)
	}
	return paths
}

// Usage returns what the tree has used so far. After Close it returns the
// last figures read.
func (g *Group) Usage() Usage {
	var now Usage
	for _, n := range g.nodes {
		now.CPU = max(now.CPU, n.cpuTime())
		now.PeakMemory = max(now.PeakMemory, n.peakMemory())
	}
	return g.raiseUsage(now)
}

func (g *Group) raiseUsage(now Usage) Usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.usage = Usage{CPU: max(g.usage.CPU, now.CPU), PeakMemory: max(g.usage.PeakMemory, now.PeakMemory)}
	return g.usage
}

// Close kills whatever is left in the cgroups and removes them. Watch must
// have returned.
func (g *Group) Close() error {
	for _, f := range g.entry.Files {
		f.Close()
	}
	if g.entry.Dir != nil {
		g.entry.Dir.Close()
	}
	g.entry = Entry{}
	g.oom.close()
	g.watcher.close()
	err := removeAll(g.nodes)
	g.scope.release()
	return err
}
