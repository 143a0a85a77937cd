package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// v2Controllers returns what the limits need. Every v2 cgroup counts CPU time.
func v2Controllers(keys []string) []string {
	var controllers []string
	for _, key := range keys {
		if key != keyCPUTime {
			controllers = append(controllers, v1Controller(key))
		}
	}
	return controllers
}

func controllerList(keys []string) string { return strings.Join(v2Controllers(keys), " or ") }

// keysListed returns the keys whose controllers a file of dir lists.
func keysListed(dir, file string, keys []string) []string {
	listed := node{dir: dir}.words(file)
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return key != keyCPUTime && !slices.Contains(listed, v1Controller(key))
	})
}

// enabledKeys returns the limits that a child of dir can back as things stand.
func enabledKeys(dir string, keys []string) []string {
	return keysListed(dir, "cgroup.subtree_control", keys)
}

// enable gives the children of a delegated cgroup the controllers for keys.
// It writes to no ancestor, as those are not ours.
func enable(dir string, keys []string) error {
	missing := without(keys, enabledKeys(dir, keys))
	if len(missing) == 0 {
		return nil
	}
	n := node{dir: dir, v2: true}
	if absent := without(missing, keysListed(dir, "cgroup.controllers", missing)); len(absent) > 0 {
		return fmt.Errorf("it was not given the %s controller (see its cgroup.controllers)", controllerList(absent))
	}
	if !n.has("cgroup.type") {
		return errors.New("it is the root, where enabling a controller changes the whole host; name a cgroup beneath it")
	}
	if len(n.words("cgroup.procs")) > 0 {
		return errors.New("it holds processes, so its children cannot have controllers; name an empty cgroup")
	}
	return n.write("cgroup.subtree_control", "+"+strings.Join(v2Controllers(missing), " +"))
}

// mayMoveInto applies the kernel's rule for moving a process early, when the
// error can still name the file.
func mayMoveInto(m mount, dir string) error {
	own, err := m.ownDir()
	if err != nil {
		return nil // the kernel will decide, and a tool that cannot join does not start
	}
	common := dir
	for !paths.Within(own, common) {
		common = filepath.Dir(common)
	}
	procs := filepath.Join(common, "cgroup.procs")
	if err := unix.Faccessat(unix.AT_FDCWD, procs, unix.W_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("moving a process there from %s takes write access to %s: %w; start sandboxd inside the same delegated subtree", own, procs, err)
	}
	return nil
}

// createV2 makes the run's cgroup and the way into it.
func (g *Group) createV2(parent string, keys []string) error {
	// Being able to mkdir there does not imply being able to move a child.
	if err := unix.Faccessat(unix.AT_FDCWD, filepath.Join(parent, "cgroup.procs"), unix.W_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("%s is not delegated to this user: %w", parent, err)
	}
	n, err := g.nodeV2(parent, keys)
	if err != nil {
		return err
	}
	dir, err := n.open(".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return errors.Join(err, unix.Rmdir(n.dir))
	}
	procs, err := n.open("cgroup.procs", unix.O_WRONLY)
	if err != nil {
		return errors.Join(err, dir.Close(), unix.Rmdir(n.dir))
	}
	g.entry = Entry{Dir: dir, Files: []*os.File{procs}}
	g.adopt(n, keys)
	return nil
}

func (g *Group) adopt(n node, keys []string) {
	g.nodes = append(g.nodes, n)
	for _, key := range keys {
		g.backing[key] = n
	}
}

// nodeV2 makes a cgroup with the limits for keys, or leaves nothing.
func (g *Group) nodeV2(parent string, keys []string) (node, error) {
	n := node{dir: filepath.Join(parent, g.name), v2: true}
	if err := os.Mkdir(n.dir, 0o755); err != nil {
		return node{}, err
	}
	if err := limitV2(n, g.limits, keys); err != nil {
		return node{}, errors.Join(err, unix.Rmdir(n.dir))
	}
	return n, nil
}

func limitV2(n node, limits Limits, keys []string) error {
	if kind := strings.Join(n.words("cgroup.type"), " "); kind != "domain" {
		return fmt.Errorf("%s is of type %q and cannot hold processes", n.dir, kind)
	}
	if slices.Contains(keys, keyMemory) {
		if err := limitMemoryV2(n, limits.Memory); err != nil {
			return err
		}
	}
	if slices.Contains(keys, keyPids) {
		if err := n.set("pids.max", limits.pidsMax()); err != nil {
			return err
		}
	}
	if slices.Contains(keys, keyCPUs) {
		quota, period := limits.quota()
		return n.write("cpu.max", fmt.Sprintf("%d %d", quota, period))
	}
	return nil
}

func limitMemoryV2(n node, bytes int64) error {
	if err := forbidSwap(n); err != nil {
		return err
	}
	if err := n.set("memory.max", bytes); err != nil {
		return err
	}
	// Killing the whole group leaves no half of a pipeline running on.
	return n.set("memory.oom.group", 1)
}

func forbidSwap(n node) error {
	if n.has("memory.swap.max") {
		return n.set("memory.swap.max", 0)
	}
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil || info.Totalswap > 0 {
		return errors.New("the kernel does not account for swap, which would extend the memory limit (boot with swapaccount=1)")
	}
	return nil
}
