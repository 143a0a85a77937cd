package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// node is one cgroup directory. Reading a file that it lacks gives zero.
type node struct {
	dir string
	v2  bool
}

// openNode checks that dir is a cgroup.
func openNode(dir string) (node, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir+"/", &stat); err != nil {
		return node{}, err
	}
	if stat.Type != unix.CGROUP_SUPER_MAGIC && stat.Type != unix.CGROUP2_SUPER_MAGIC {
		return node{}, errors.New("not a cgroup")
	}
	return node{dir: dir, v2: stat.Type == unix.CGROUP2_SUPER_MAGIC}, nil
}

// open bypasses os.OpenFile, which would add the file to Go's poller and make
// it non-blocking.
func (n node) open(name string, flags int) (*os.File, error) {
	path := filepath.Join(n.dir, name)
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (n node) write(name, value string) error {
	f, err := n.open(name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}

func (n node) set(name string, value int64) error {
	return n.write(name, strconv.FormatInt(value, 10))
}

func (n node) has(name string) bool {
	return unix.Access(filepath.Join(n.dir, name), unix.F_OK) == nil
}

func (n node) words(name string) []string {
	return strings.Fields(readText(filepath.Join(n.dir, name)))
}

// number reads a file that holds one number; "max" is not one.
func (n node) number(name string) (int64, bool) {
	v, err := strconv.ParseInt(strings.Join(n.words(name), " "), 10, 64)
	return v, err == nil
}

// field reads one value from a file of "key value" lines.
func (n node) field(name, key string) int64 {
	words := n.words(name)
	for i := 0; i+1 < len(words); i += 2 {
		if words[i] == key {
			v, _ := strconv.ParseInt(words[i+1], 10, 64)
			return v
		}
	}
	return 0
}

func (n node) cpuTime() time.Duration {
	if n.v2 {
		return time.Duration(n.field("cpu.stat", "usage_usec")) * time.Microsecond
	}
	ns, _ := n.number("cpuacct.usage")
	return time.Duration(ns)
}

func (n node) peakMemory() int64 {
	name := "memory.max_usage_in_bytes"
	if n.v2 {
		name = "memory.peak" // Linux 5.19
	}
	peak, _ := n.number(name)
	return peak
}

// refusedForks returns how many forks this cgroup's own limit has refused.
func (n node) refusedForks(limit int64) int64 {
	refused := n.field("pids.events", "max")
	if refused == 0 {
		return 0
	}
	// On v1, and on v2 in older kernels, an ancestor's refusals count here too.
	if peak, known := n.number("pids.peak"); known && peak < limit {
		return 0
	}
	return refused
}
