package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// removeTimeout bounds the wait for killed processes to leave their cgroup.
const removeTimeout = 5 * time.Second

// Kill sends SIGKILL to the tree, without waiting or reaping. Where there is a
// cgroup, no fork can outrun it. With no limits it does nothing.
func (g *Group) Kill() {
	// Killing may forbid forks, and those refusals are not the tool's doing.
	g.countRefusedForks()
	g.mu.Lock()
	g.killed = true
	g.mu.Unlock()

	if len(g.nodes) == 0 {
		g.tree.walk(func(pid int) { _ = g.tree.root.Signal(pid, unix.SIGKILL) })
	}
	killAll(g.nodes)
}

// killAll reaps nothing, as the caller may be waiting for a child.
func killAll(nodes []node) {
	var rest []node
	for _, n := range nodes {
		if !n.v2 || n.write("cgroup.kill", "1") != nil { // Linux 5.14
			_ = n.write("pids.max", "0")
			rest = append(rest, n)
		}
	}
	for _, n := range rest {
		// A fork that was under way can add a member after we have listed them.
		done := map[int]bool{}
		for range 16 {
			fresh := slices.DeleteFunc(n.members(), func(pid int) bool { return done[pid] })
			if len(fresh) == 0 {
				break
			}
			for batch := range slices.Chunk(fresh, 128) {
				n.killMembers(batch)
			}
			for _, pid := range fresh {
				done[pid] = true
			}
		}
	}
}

// killMembers takes pidfds and only then checks membership, so that a reused
// pid cannot send the signal to a stranger.
func (n node) killMembers(pids []int) {
	pidfds := map[int]int{}
	for _, pid := range pids {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			defer unix.Close(fd)
			pidfds[pid] = fd
		}
	}
	for _, pid := range n.members() {
		if fd, ok := pidfds[pid]; ok {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
		}
	}
}

// subtree returns the cgroup and all beneath it, children first.
func (n node) subtree() []node {
	var nodes []node
	entries, _ := os.ReadDir(n.dir)
	for _, entry := range entries {
		if entry.IsDir() {
			nodes = append(nodes, node{dir: filepath.Join(n.dir, entry.Name()), v2: n.v2}.subtree()...)
		}
	}
	return append(nodes, n)
}

func (n node) members() []int {
	var pids []int
	for _, sub := range n.subtree() {
		for _, word := range sub.words("cgroup.procs") {
			if pid, _ := strconv.Atoi(word); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// rmdir removes the cgroup and all beneath it, if they are empty.
func (n node) rmdir() error {
	err := unix.Rmdir(n.dir)
	if errors.Is(err, unix.EBUSY) {
		for _, sub := range n.subtree() {
			err = unix.Rmdir(sub.dir)
		}
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove cgroup %s: %w", n.dir, err)
	}
	return nil
}

func removeAll(nodes []node) error {
	deadline := time.Now().Add(removeTimeout)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		var failures error
		for _, n := range nodes {
			failures = errors.Join(failures, n.rmdir())
		}
		if !errors.Is(failures, unix.EBUSY) || time.Now().After(deadline) {
			return failures
		}
		killAll(nodes)
		time.Sleep(pause)
	}
}

// Remove kills the members of cgroups that Group.Paths once named, and removes
// them. Those that are gone are skipped. The list has been on disk, so any path
// that is not a cgroup named sandboxd-* is refused.
func Remove(paths []string) error {
	var (
		nodes   []node
		refused error
	)
	for _, path := range paths {
		n, err := openLeftover(path)
		if err == nil {
			nodes = append(nodes, n)
		} else if !errors.Is(err, fs.ErrNotExist) {
			refused = errors.Join(refused, fmt.Errorf("refusing to remove %q: %w", path, err))
		}
	}
	return errors.Join(refused, removeAll(nodes))
}

func openLeftover(path string) (node, error) {
	if !filepath.IsAbs(path) || !strings.HasPrefix(filepath.Base(path), namePrefix) {
		return node{}, errors.New("not an absolute path to " + namePrefix + "*")
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return node{}, err
	}
	// A link with our kind of name could point at anyone's cgroup.
	if resolved != path {
		return node{}, fmt.Errorf("it leads to %q", resolved)
	}
	n, err := openNode(path)
	if err == nil && slices.Contains(n.members(), os.Getpid()) {
		err = errors.New("this process is in it")
	}
	return n, err
}
