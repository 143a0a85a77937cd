package process

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/fsrules"
	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/files"
	"github.com/sandboxd/sandboxd/internal/sandbox/broker/trap"
	"github.com/sandboxd/sandboxd/netrules"
)

const (
	maxAncestors = 64
	maxVariables = 4096
	maxImages    = 65536
	// maxLoaderBytes bounds the LD_ variables that are judged at one exec.
	maxLoaderBytes = 16 << 10
)

// image is a program file as it was at one moment.
type image struct {
	path    string
	inode   files.Inode
	changed unix.Timespec
}

// lineage knows which programs a process is and descends from. Hosts are a
// hard boundary; this is best effort.
type lineage struct {
	active bool
	// births holds the program that each process was forked from, noted at its
	// first exec. Its parent's present program would not do: `evil & exec git`
	// would make git the ancestor of evil.
	births  map[int]birth
	pruneAt int
	// pinned holds each listed program as it was at the start or at first use.
	pinned map[string]image
	// preloaded holds programs that were started with code of the tool's own.
	// It goes by file and lasts the run, so no fork or failed exec sheds it.
	preloaded map[files.Inode]string
}

type birth struct {
	start uint64
	from  image
}

func (l *lineage) init(rules *netrules.Rules, reloads bool) {
	l.active = reloads || !rules.Empty()
	if !l.active {
		return
	}
	l.pinned = map[string]image{}
	for _, path := range rules.Binaries() {
		if found := imageAt(path, path); found.path != "" {
			l.pinned[path] = found
		}
	}
}

// forCommand returns a lineage that knows only the programs pinned at the start.
// No process passes from one command to another, so they need share no more.
func (l *lineage) forCommand() lineage {
	if !l.active {
		return lineage{}
	}
	return lineage{active: true, births: map[int]birth{}, pinned: maps.Clone(l.pinned), preloaded: map[files.Inode]string{}}
}

func imageAt(link, path string) image {
	var stat unix.Stat_t
	if unix.Stat(link, &stat) != nil {
		return image{}
	}
	return image{path, files.InodeOf(&stat), stat.Ctim}
}

func (c *Call) image() image { return imageAt(proc.Path(c.TID(), "exe"), c.Binary()) }

func (l *lineage) noteBirth(c *Call) {
	if !l.active {
		return
	}
	stat, err := proc.ReadStat(c.PID())
	if known, ok := l.births[c.PID()]; err != nil || ok && known.start == stat.Start {
		return
	}
	b := birth{start: stat.Start}
	// The first process was forked from us. What it runs now is what it is
	// about to leave, which is no ancestor of it.
	if c.PID() != c.command.First {
		b.from = c.image()
	}
	if len(l.births) > l.pruneAt {
		maps.DeleteFunc(l.births, func(pid int, _ birth) bool { return errors.Is(unix.Access(proc.Path(pid, ""), 0), unix.ENOENT) })
		l.pruneAt = 2*len(l.births) + 1024
	}
	l.births[c.PID()] = b
}

// loaderVariables returns the LD_ variables of an execve's environment.
func (c *Call) loaderVariables(address uint64) (found []string) {
	var word [8]byte
	room := maxLoaderBytes
	tooMuch := []string{"LD_PRELOAD=$unread"}
	for n := uint64(0); address != 0; n++ {
		err := c.Read(address+8*n, word[:])
		if err != nil || word == [8]byte{} {
			break
		}
		if n == maxVariables {
			return tooMuch
		}
		var prefix [3]byte
		text := binary.NativeEndian.Uint64(word[:])
		if c.Read(text, prefix[:]) == nil && string(prefix[:]) == "LD_" {
			variable, err := c.String(text, room)
			if err != nil {
				return tooMuch
			}
			found = append(found, variable)
			room = room - len(variable)
		}
	}
	return found
}

// notePreload judges the environment at exec, as a preloaded library can erase
// its traces afterwards.
func (l *lineage) notePreload(c *Call, program *files.File, env func() []string) {
	if !l.active {
		return
	}
	for _, variable := range env() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" || name != "LD_PRELOAD" && name != "LD_AUDIT" && name != "LD_LIBRARY_PATH" {
			continue
		}
		for item := range strings.SplitSeq(strings.NewReplacer(" ", ":", ";", ":").Replace(value), ":") {
			// A bare library name is looked up on the system's path.
			searched := name != "LD_LIBRARY_PATH" && !strings.ContainsAny(item, "/$")
			if !searched && c.toolMayWrite(item) {
				l.preloaded[files.InodeOf(&program.Stat)] = name
				if len(l.preloaded) > maxImages {
					c.sandbox.Failed(fmt.Errorf("more than %d programs were started with %s", maxImages, name))
				}
			}
		}
	}
}

func (c *Call) toolMayWrite(path string) bool {
	if strings.Contains(path, "$") || paths.Within(path, "/proc") || paths.Within(path, "/dev") {
		return true
	}
	if !strings.HasPrefix(path, "/") {
		cwd, _ := trap.ReadlinkAt(unix.AT_FDCWD, proc.Path(c.TID(), "cwd"))
		path = cwd + "/" + path
	}
	return c.MayWrite(fsrules.Resolve(path))
}

// chain returns the caller's program and then those that it descends from.
func (l *lineage) chain(c *Call) []image {
	chain := []image{c.image()}
	for pid := c.PID(); l.active && pid > 1 && pid != int(c.command.Tree) && len(chain) <= maxAncestors; {
		stat, err := proc.ReadStat(pid)
		if err != nil {
			break
		}
		if b := l.births[pid]; b.start == stat.Start && b.from.path != "" {
			chain = append(chain, b.from)
		}
		pid = stat.Parent
	}
	return chain
}

// distrust says why a program has lost its grants, or "" if it has not.
func (l *lineage) distrust(program image) string {
	if variable, ok := l.preloaded[program.inode]; ok {
		return fmt.Sprintf("%q was started in this run with %s naming a path that the tool can write", program.path, variable)
	}
	pinned, ok := l.pinned[program.path]
	if !ok && len(l.pinned) < maxImages {
		l.pinned[program.path] = program
		pinned = program
	}
	if pinned != program {
		return fmt.Sprintf("%q has changed during this run", program.path)
	}
	return ""
}

// DecideConnection judges a connection by the caller.
func (c *Call) DecideConnection(rules *netrules.Rules, host netrules.Host, port uint16) netrules.Decision {
	l := &c.command.lineage
	ask := func(programs []image) netrules.Decision {
		conn := netrules.Connection{Binary: programs[0].path, Host: host, Port: port}
		for _, ancestor := range programs[1:] {
			conn.Ancestors = append(conn.Ancestors, ancestor.path)
		}
		return rules.Decide(conn)
	}
	chain := l.chain(c)
	listed := ask(chain)
	if !listed.Allowed {
		return listed
	}
	var trusted []image
	var why string
	for i, program := range chain {
		if reason := l.distrust(program); reason == "" {
			trusted = append(trusted, program)
		} else if ask(chain[i : i+1]).Allowed {
			why = reason
		}
	}
	if why == "" {
		return listed
	}
	if len(trusted) > 0 {
		if d := ask(trusted); d.Allowed {
			return d
		}
	}
	return netrules.Decision{Policies: listed.Policies, Reason: fmt.Sprintf("%s, so it has lost its grant for %s.", why, net.JoinHostPort(host.String(), strconv.Itoa(int(port))))}
}
