// Package proc reads process facts from /proc and acts on process trees.
//
// A tree is everything beneath a root that is a subreaper: no descendant can
// leave it, whatever it does with sessions and double forks.
package proc

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, which Linux fixes at 1/100 s.
const tick = 10 * time.Millisecond

// Stat is what /proc/PID/stat says about a process.
type Stat struct {
	State    byte
	Parent   int
	Group    int
	Session  int
	Terminal uint64        // device number of the controlling terminal, or 0
	CPU      time.Duration // its own threads
	ChildCPU time.Duration // children that it has waited for
	Faults   int64         // page faults of its own threads
	Resident int64         // pages
	Threads  int
	Start    uint64 // with the pid, names one process for good
}

// ReadStat reads the stat file of a process or thread.
func ReadStat(pid int) (Stat, error) {
	data, err := Read(pid, "stat")
	if err != nil {
		return Stat{}, err
	}
	return parseStat(data)
}

func parseStat(data []byte) (Stat, error) {
	// The process chooses its name, which may hold ") S 1". Only the last
	// parenthesis is the kernel's.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 22 {
		return Stat{}, fmt.Errorf("short stat line %q", data)
	}
	// Numbered as in proc_pid_stat(5).
	field := func(n int) int64 {
		v, _ := strconv.ParseInt(fields[n-3], 10, 64)
		return v
	}
	return Stat{
		State:    fields[0][0],
		Parent:   int(field(4)),
		Group:    int(field(5)),
		Session:  int(field(6)),
		Terminal: uint64(field(7)),
		CPU:      time.Duration(field(14)+field(15)) * tick,
		ChildCPU: time.Duration(field(16)+field(17)) * tick,
		Faults:   field(10) + field(12),
		Resident: field(24),
		Threads:  int(field(20)),
		Start:    uint64(field(22)),
	}, nil
}

// Fields is a file of "Name: value" lines, such as status or fdinfo/N.
type Fields []byte

// Number returns the first word of the named line, read in the given base.
func (f Fields) Number(name string, base int) (uint64, bool) {
	for line := range bytes.Lines(f) {
		if rest, ok := bytes.CutPrefix(line, []byte(name+":")); ok {
			word := bytes.TrimSpace(rest)
			if end := bytes.IndexAny(word, " \t"); end >= 0 {
				word = word[:end]
			}
			n, err := strconv.ParseUint(string(word), base, 64)
			return n, err == nil
		}
	}
	return 0, false
}

// Path returns the path of a file in a process's /proc entry.
func Path(pid int, name string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + name
}

// Read returns a file of a process's /proc entry.
func Read(pid int, name string) (Fields, error) { return ReadFile(Path(pid, name)) }

// ReadFile returns a file in /proc. It avoids os.ReadFile, whose poller and
// stat calls would double the cost on the broker's hot path.
func ReadFile(path string) (Fields, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	data := make([]byte, 0, 2048)
	for {
		data = slices.Grow(data, 1)
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if err != nil {
			return nil, err
		}
		if n == 0 {
			return data, nil
		}
		data = data[:len(data)+n]
	}
}
