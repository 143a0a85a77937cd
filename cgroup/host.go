package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandboxd/sandboxd/internal/base/paths"
)

// mount is a mounted cgroup hierarchy.
type mount struct {
	point   string
	root    string // the cgroup that appears at point; not "/" in some containers
	v2      bool
	options []string // on v1, these include its controllers
	own     string   // the caller's cgroup in this hierarchy
}

type host []mount

// Mounts returns where cgroup file systems are mounted. A tool that can write
// beneath one can leave its cgroup or raise its limits.
func Mounts() []string {
	var points []string
	for _, m := range parseHost(readText("/proc/self/mountinfo"), "") {
		points = append(points, m.point)
	}
	return points
}

func readHost() host {
	return parseHost(readText("/proc/self/mountinfo"), readText("/proc/self/cgroup"))
}

// parseHost reads the formats of proc_pid_mountinfo(5) and /proc/PID/cgroup.
func parseHost(mountTable, membership string) host {
	var h host
	for _, info := range cgroupMounts(mountTable) {
		m := mount{
			point:   info.Mountpoint,
			root:    info.Root,
			v2:      info.FSType == "cgroup2",
			options: strings.Split(info.VFSOptions, ","),
		}
		m.own = m.cgroupIn(membership)
		// A later mount hides an earlier one at the same place.
		h = slices.DeleteFunc(h, func(earlier mount) bool { return earlier.point == m.point })
		h = append(h, m)
	}
	return h
}

// cgroupMounts parses each line on its own. The library gives up on a whole
// table for one line that it cannot read, and a cgroup mount that we missed
// would not be guarded from the tool.
func cgroupMounts(mountTable string) []*mountinfo.Info {
	var all []*mountinfo.Info
	for line := range strings.Lines(mountTable) {
		if !strings.Contains(line, " - cgroup") {
			continue
		}
		parsed, _ := mountinfo.GetMountsFromReader(strings.NewReader(line), mountinfo.FSTypeFilter("cgroup", "cgroup2"))
		all = append(all, parsed...)
	}
	return all
}

// cgroupIn picks this hierarchy's path out of a /proc/PID/cgroup file.
func (m mount) cgroupIn(membership string) string {
	for line := range strings.Lines(membership) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) < 3 {
			continue
		}
		if m.isHierarchy(parts[0], parts[1]) {
			return parts[2]
		}
	}
	return ""
}

// isHierarchy reports whether the first two fields of a line of /proc/PID/cgroup mean this mount.
func (m mount) isHierarchy(id, controllers string) bool {
	if m.v2 {
		return id == "0"
	}
	first, _, _ := strings.Cut(controllers, ",")
	return slices.Contains(m.options, first)
}

func (m mount) ownDir() (string, error) { return m.dirOf(m.own) }

// dirOf returns the directory of a cgroup path.
func (m mount) dirOf(path string) (string, error) {
	// A path outside our cgroup namespace starts with "/..". Cleaning that
	// away would name another cgroup, outside the caller's limits.
	if filepath.Clean(path) != path || !paths.Within(path, m.root) {
		return "", fmt.Errorf("cgroup %q is not visible under %s", path, m.point)
	}
	return filepath.Join(m.point, strings.TrimPrefix(path, m.root)), nil
}

// pathOf is the inverse of dirOf.
func (m mount) pathOf(dir string) string {
	return filepath.Join(m.root, strings.TrimPrefix(dir, m.point))
}

// find prefers a mount that shows the caller's own cgroup.
func (h host) find(match func(mount) bool) (found mount, ok bool) {
	for _, m := range h {
		if match(m) {
			if _, err := m.ownDir(); err == nil {
				return m, true
			}
			found = m
			ok = true
		}
	}
	return found, ok
}

func (h host) unified() (mount, bool) {
	return h.find(func(m mount) bool { return m.v2 })
}

// legacy returns the v1 hierarchy that backs a limit.
func (h host) legacy(key string) (mount, bool) {
	return h.find(func(m mount) bool { return !m.v2 && slices.Contains(m.options, v1Controller(key)) })
}

func (h host) onV1(key string) bool {
	_, ok := h.legacy(key)
	return ok
}

// locate resolves a directory and returns the hierarchy that it is in.
func (h host) locate(path string) (mount, string, error) {
	dir, err := filepath.Abs(path)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return mount{}, "", err
	}
	if _, err := openNode(dir); err != nil {
		return mount{}, "", err
	}
	for _, m := range slices.Backward(h) {
		if paths.Within(dir, m.point) {
			return m, dir, nil
		}
	}
	return mount{}, "", errors.New("not under a cgroup mount")
}

// readText returns a file's content, or nothing if it cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
