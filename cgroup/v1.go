package cgroup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func v1Controller(key string) string {
	switch key {
	case keyCPUs:
		return "cpu"
	case keyCPUTime:
		return "cpuacct"
	}
	return key
}

// createV1 backs every limit that it can, and returns the first failure.
func (g *Group) createV1(h host, parentIn func(mount) (string, error)) error {
	var first error
	for _, key := range g.limits.keys() {
		n, err := g.nodeV1(h, key, parentIn)
		if err == nil {
			err = g.limitV1(n, key)
		}
		if err == nil {
			g.backing[key] = n
		}
		first = cmp.Or(first, err)
	}
	if len(g.nodes) > 0 && g.limits.Pids == 0 {
		// Kill uses this to stop forks. The freezer would serve too, but a
		// supervisor that died before thawing would leave an unkillable tree.
		_, _ = g.nodeV1(h, keyPids, parentIn)
	}
	return first
}

// nodeV1 makes the run's cgroup in the hierarchy that backs key, unless a
// controller mounted with it already has.
func (g *Group) nodeV1(h host, key string, parentIn func(mount) (string, error)) (node, error) {
	m, ok := h.legacy(key)
	if !ok {
		return node{}, fmt.Errorf("the %s controller is not mounted", v1Controller(key))
	}
	parent, err := parentIn(m)
	if err != nil {
		return node{}, err
	}
	n := node{dir: filepath.Join(parent, g.name)}
	if slices.Contains(g.nodes, n) {
		return n, nil
	}
	if err := os.Mkdir(n.dir, 0o755); err != nil {
		return node{}, err
	}
	// A thread that moves itself through tasks skips the global lock that
	// cgroup.procs takes, which waits milliseconds for an RCU grace period.
	tasks, err := n.open("tasks", unix.O_WRONLY)
	if err != nil {
		return node{}, errors.Join(err, unix.Rmdir(n.dir))
	}
	g.nodes = append(g.nodes, n)
	g.entry.Files = append(g.entry.Files, tasks)
	return n, nil
}

// libraryPath names dir to a cgroup1 controller made with the root "/". The
// library assumes a mount at ROOT/CONTROLLER, which need not be so.
func libraryPath(dir string) string { return ".." + dir }

func (g *Group) limitV1(n node, key string) error {
	path := libraryPath(n.dir)
	switch key {
	case keyMemory:
		// Zero swappiness keeps the group out of swap where memsw is absent.
		memory := &specs.LinuxMemory{Limit: &g.limits.Memory, Swappiness: new(uint64)}
		if n.has("memory.memsw.limit_in_bytes") {
			memory.Swap = &g.limits.Memory // memory and swap together
		}
		// Events first: a limit without them would kill and leave no record.
		var err error
		g.oom, err = openOOMEvents(n.dir)
		if err != nil {
			return err
		}
		return cgroup1.NewMemory("/").Create(path, &specs.LinuxResources{Memory: memory})
	case keyPids:
		pids := &specs.LinuxPids{Limit: new(g.limits.pidsMax())}
		return cgroup1.NewPids("/").Create(path, &specs.LinuxResources{Pids: pids})
	case keyCPUs:
		quota, period := g.limits.quota()
		cpu := &specs.LinuxCPU{Quota: &quota, Period: &period}
		err := cgroup1.NewCpu("/").Create(path, &specs.LinuxResources{CPU: cpu})
		if errors.Is(err, unix.EINVAL) {
			// v1 refuses a share above an ancestor's, which then binds instead.
			return nil
		}
		return err
	}
	return nil
}

// oomEvents tells a v1 cgroup's own out-of-memory events from its ancestors'.
// The kernel signals every cgroup beneath the one that ran out, so an event is
// ours only if our parent did not get it too.
type oomEvents struct{ own, parent eventCount }

type eventCount struct {
	fd    int
	total uint64
}

func openOOMEvents(dir string) (*oomEvents, error) {
	parent, err := openOOMEvent(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	own, err := openOOMEvent(dir)
	if err != nil {
		unix.Close(parent)
		return nil, err
	}
	return &oomEvents{own: eventCount{fd: own}, parent: eventCount{fd: parent}}, nil
}

func openOOMEvent(dir string) (int, error) {
	memoryOnly := func() ([]cgroup1.Subsystem, error) { return []cgroup1.Subsystem{cgroup1.NewMemory("/")}, nil }
	group, err := cgroup1.Load(cgroup1.StaticPath(libraryPath(dir)), cgroup1.WithHierarchy(memoryOnly))
	if err != nil {
		return -1, fmt.Errorf("load %s: %w", dir, err)
	}
	fd, err := group.OOMEventFD()
	if err != nil {
		return -1, fmt.Errorf("watch %s for lack of memory: %w", dir, err)
	}
	if err := unix.SetNonblock(int(fd), true); err != nil {
		unix.Close(int(fd))
		return -1, err
	}
	return int(fd), nil
}

func (e *eventCount) read() uint64 {
	var buf [8]byte
	if n, _ := unix.Read(e.fd, buf[:]); n == len(buf) {
		e.total += binary.NativeEndian.Uint64(buf[:])
	}
	return e.total
}

func (o *oomEvents) ours() bool {
	// The parent is signalled first, so it must be read last.
	own := o.own.read()
	return own > o.parent.read()
}

func (o *oomEvents) close() {
	if o != nil && o.own.fd >= 0 {
		unix.Close(o.own.fd)
		unix.Close(o.parent.fd)
		o.own.fd = -1
		o.parent.fd = -1
	}
}
