package cgroup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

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

func (g *Group) limitV1(n node, key string) error {
	switch key {
	case keyMemory:
		return g.limitMemoryV1(n)
	case keyPids:
		return n.set("pids.max", g.limits.pidsMax())
	case keyCPUs:
		return g.limitCPUsV1(n)
	}
	return nil
}

func (g *Group) limitMemoryV1(n node) (err error) {
	// Events first: a limit without them would kill and leave no record.
	g.oom, err = openOOMEvents(n.dir)
	if err != nil {
		return err
	}
	if err := n.set("memory.limit_in_bytes", g.limits.Memory); err != nil {
		return err
	}
	// This counts memory and swap together, so it cannot be set below the other.
	const withSwap = "memory.memsw.limit_in_bytes"
	if n.has(withSwap) {
		if err := n.set(withSwap, g.limits.Memory); err != nil {
			return err
		}
	}
	// This keeps the group out of swap where memsw is absent.
	return n.set("memory.swappiness", 0)
}

func (g *Group) limitCPUsV1(n node) error {
	quota, period := g.limits.quota()
	if err := n.set("cpu.cfs_period_us", int64(period)); err != nil {
		return err
	}
	err := n.set("cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		return nil // v1 refuses a share above an ancestor's, which then binds instead
	}
	return err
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

// openOOMEvent returns an eventfd that counts the times that dir ran out of memory.
func openOOMEvent(dir string) (int, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return -1, fmt.Errorf("create an eventfd: %w", err)
	}
	if err := (node{dir: dir}).signalOOM(fd); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("watch %s for lack of memory: %w", dir, err)
	}
	return fd, nil
}

func (n node) signalOOM(eventfd int) error {
	control, err := n.open("memory.oom_control", unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer control.Close()
	return n.write("cgroup.event_control", fmt.Sprintf("%d %d", eventfd, control.Fd()))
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
