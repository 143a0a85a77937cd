package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup2"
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
// It does not use cgroup2.NewManager, which writes to every ancestor.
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
	var resources cgroup2.Resources
	if slices.Contains(keys, keyMemory) {
		// Killing the whole group leaves no half of a pipeline running on.
		resources.Memory = &cgroup2.Memory{Max: &limits.Memory, OOMGroup: new(true)}
		var info unix.Sysinfo_t
		if n.has("memory.swap.max") {
			resources.Memory.Swap = new(int64)
		} else if unix.Sysinfo(&info) != nil || info.Totalswap > 0 {
			return errors.New("the kernel does not account for swap, which would extend the memory limit (boot with swapaccount=1)")
		}
	}
	if slices.Contains(keys, keyPids) {
		resources.Pids = &cgroup2.Pids{Max: limits.pidsMax()}
	}
	if slices.Contains(keys, keyCPUs) {
		quota, period := limits.quota()
		resources.CPU = &cgroup2.CPU{Max: cgroup2.NewCPUMax(&quota, &period)}
	}
	manager, err := cgroup2.Load("/"+filepath.Base(n.dir), cgroup2.WithMountpoint(filepath.Dir(n.dir)))
	if err != nil {
		return err
	}
	return manager.Update(&resources)
}
