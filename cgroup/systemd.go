package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

const (
	systemdName    = "org.freedesktop.systemd1"
	systemdPath    = "/org/freedesktop/systemd1"
	systemdManager = "org.freedesktop.systemd1.Manager"
	systemdTimeout = 5 * time.Second
)

// anchorScript keeps a scope alive. systemd removes a scope as soon as it is
// empty, and with it the evidence that the tool died for lack of memory. The
// scope is also outside the caller's unit, whose stop kills supervisor and
// guardian at once, so the anchor kills the tool when its pipe closes.
const anchorScript = `read -r kill || exit; read -r _; echo 1 >"$kill"`

// scope is a transient systemd unit that is delegated to us:
//
//	sandboxd-NAME.scope/   the caller's own limits
//	    anchor/            one shell
//	    sandboxd-NAME/     the run's limits, and the tool
type scope struct {
	bus     string
	unified mount
	own     string // the caller's cgroup directory

	anchor *exec.Cmd
	pipe   io.WriteCloser
}

// findSystemd returns a scope that is yet to be started, if there is a bus to
// ask on.
func findSystemd(unified mount, own string) (*scope, error) {
	variable := "DBUS_SYSTEM_BUS_ADDRESS"
	socket := "/run/dbus/system_bus_socket"
	if uid := os.Geteuid(); uid != 0 {
		variable = "DBUS_SESSION_BUS_ADDRESS"
		socket = filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(uid)), "bus")
	}
	bus := os.Getenv(variable)
	if bus == "" {
		if err := unix.Access(socket, unix.W_OK); err != nil {
			return nil, fmt.Errorf("there is no systemd to ask at %s: %w", socket, err)
		}
		bus = "unix:path=" + dbus.EscapeBusAddressValue(socket)
	}
	// Our pids would name other processes to a systemd on another machine.
	if !strings.HasPrefix(bus, "unix:") || strings.Contains(bus, ";") {
		return nil, fmt.Errorf("%s is not one Unix socket", variable)
	}
	// The same goes for a host's bus that is mounted into a container.
	if unix.Access("/run/systemd/system", unix.F_OK) != nil {
		return nil, errors.New("systemd is not running")
	}
	return &scope{bus: bus, unified: unified, own: own}, nil
}

// joinScope moves the tool, if any, into a cgroup from systemd. Whatever fails
// stays watched.
func (g *Group) joinScope(tool ...int) {
	if g.scope == nil {
		return
	}
	if err := g.startScope(tool); err != nil {
		g.scope.release()
		g.advice = adviseV2(fmt.Errorf("systemd gave no scope: %w", err))
	}
}

func (g *Group) startScope(tool []int) error {
	dir, err := g.scope.start(g.name+".scope", tool)
	if err != nil {
		return err
	}
	// The scope itself must be empty before its children can have controllers.
	holder := node{dir: filepath.Join(dir, "anchor"), v2: true}
	if err := os.Mkdir(holder.dir, 0o755); err != nil {
		return err
	}
	if err := holder.admit(append(tool, g.scope.anchor.Process.Pid)); err != nil {
		return err
	}
	keys := keysListed(dir, "cgroup.controllers", g.limits.keys())
	if err := enable(dir, keys); err != nil {
		return err
	}
	n, err := g.nodeV2(dir, keys)
	if err != nil {
		return err
	}
	if err := n.admit(tool); err != nil {
		return errors.Join(err, unix.Rmdir(n.dir))
	}
	g.adopt(n, keys)
	g.advice = adviseDelegate(without(g.limits.keys(), keys))
	// If the anchor is gone already, only its second line of defence is lost.
	_, _ = fmt.Fprintln(g.scope.pipe, filepath.Join(n.dir, "cgroup.kill"))
	return nil
}

func (n node) admit(pids []int) error {
	for _, pid := range pids {
		if err := n.write("cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// start has systemd put the anchor and the tool in a new unit, and returns the
// unit's directory.
func (s *scope) start(unit string, tool []int) (string, error) {
	anchor := exec.Command("/bin/sh", "-c", anchorScript, "sandboxd-anchor")
	anchor.Dir = "/"
	anchor.Env = []string{}
	anchor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	pipe, err := anchor.StdinPipe()
	if err != nil {
		return "", err
	}
	if err := anchor.Start(); err != nil {
		return "", err
	}
	s.anchor = anchor
	s.pipe = pipe

	pids := []uint32{uint32(anchor.Process.Pid)}
	for _, pid := range tool {
		pids = append(pids, uint32(pid))
	}
	properties := append(s.callerLimits(),
		property{"Description", dbus.MakeVariant("sandboxd run")},
		property{"PIDs", dbus.MakeVariant(pids)},
		property{"Delegate", dbus.MakeVariant(true)},
		property{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
	)
	if err := startUnit(s.bus, unit, properties); err != nil {
		return "", err
	}
	// Believe the kernel, not the bus, about where the processes are.
	dir, err := s.unified.dirOf(s.unified.cgroupIn(readText(proc.Path(anchor.Process.Pid, "cgroup"))))
	if err == nil && filepath.Base(dir) != unit {
		err = fmt.Errorf("its process is in %s, not in %s", dir, unit)
	}
	return dir, err
}

// release lets the scope empty, upon which systemd removes it.
func (s *scope) release() {
	if s != nil && s.anchor != nil {
		s.pipe.Close()
		_ = s.anchor.Process.Kill()
		_ = s.anchor.Wait()
		s.anchor = nil
	}
}

type property struct {
	Name  string
	Value dbus.Variant
}

// callerLimits returns the tightest limits on the caller's cgroup and its
// ancestors. The scope is not beneath them, so without a copy a sandboxed tool
// could use more than the program that started it.
func (s *scope) callerLimits() []property {
	var properties []property
	for _, limit := range []struct{ property, file string }{
		{"MemoryMax", "memory.max"},
		{"MemoryHigh", "memory.high"},
		{"MemorySwapMax", "memory.swap.max"},
		{"TasksMax", "pids.max"},
		{"CPUQuotaPerSecUSec", "cpu.max"},
	} {
		tightest := uint64(math.MaxUint64) // systemd's "infinity"
		for dir := s.own; paths.Within(dir, s.unified.point) && dir != "/"; dir = filepath.Dir(dir) {
			var value, period uint64
			switch n, _ := fmt.Sscan(readText(filepath.Join(dir, limit.file)), &value, &period); {
			case n == 1:
				tightest = min(tightest, value)
			case n == 2 && period > 0:
				tightest = min(tightest, value*1_000_000/period)
			}
		}
		properties = append(properties, property{limit.property, dbus.MakeVariant(tightest)})
	}
	return properties
}

// startUnit starts a transient unit and waits for its job.
func startUnit(bus, unit string, properties []property) error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	conn, err := dbus.Connect(bus, dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(strconv.Itoa(os.Geteuid()))))
	if err != nil {
		return err
	}
	defer conn.Close()

	signals := make(chan *dbus.Signal, 16)
	conn.Signal(signals)
	err = conn.AddMatchSignalContext(ctx, dbus.WithMatchSender(systemdName), dbus.WithMatchInterface(systemdManager), dbus.WithMatchMember("JobRemoved"))
	if err != nil {
		return err
	}
	type auxiliaryUnit struct {
		Name       string
		Properties []property
	}
	var job dbus.ObjectPath
	err = conn.Object(systemdName, systemdPath).
		CallWithContext(ctx, systemdManager+".StartTransientUnit", dbus.FlagNoAutoStart, unit, "fail", properties, []auxiliaryUnit{}).
		Store(&job)
	if err != nil {
		return err
	}
	// The channel closes with the connection, at the deadline at the latest.
	for signal := range signals {
		var (
			id           uint32
			removed      dbus.ObjectPath
			name, result string
		)
		if dbus.Store(signal.Body, &id, &removed, &name, &result) != nil || removed != job {
			continue
		}
		if result != "done" {
			return fmt.Errorf("starting %s: %s", unit, result)
		}
		return nil
	}
	return fmt.Errorf("starting %s: no answer within %v", unit, systemdTimeout)
}
