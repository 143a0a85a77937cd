package cgroup

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/paths"
	"github.com/sandboxd/sandboxd/internal/base/proc"
)

var everyLimit = Limits{Memory: 256 * mib, Pids: 64, CPUs: 1, CPUTime: time.Minute}

func TestNoLimitsNeedNothing(t *testing.T) {
	g, err := New("idle", Limits{}, "/does/not/exist")
	if err != nil {
		t.Fatal(err)
	}
	g.Kill()
	if err := errors.Join(g.Attach(0, 0), g.Close()); err != nil || g.Paths() != nil || g.Watched() != nil || g.Usage() != (Usage{}) {
		t.Errorf("got %+v, %v", g, err)
	}
}

func TestNewRefusesBadInput(t *testing.T) {
	for _, c := range []struct {
		name   string
		limits Limits
		parent string
	}{
		{"a/../../b", everyLimit, ""},
		{"", everyLimit, ""},
		{"a", Limits{Memory: -1}, ""},
		{"a", Limits{CPUs: math.NaN()}, ""},
		{"a", everyLimit, t.TempDir()},
		{"a", everyLimit, "/does/not/exist"},
	} {
		if g, err := New(c.name, c.limits, c.parent); err == nil {
			g.Close()
			t.Errorf("accepted %+v", c)
		}
	}
}

func TestOnlyTheToolJoins(t *testing.T) {
	for _, how := range []string{"preferred", "without clone3"} {
		t.Run(how, func(t *testing.T) {
			before := readText("/proc/self/cgroup")
			g := backedGroup(t, everyLimit)
			if how == "without clone3" && g.entry.Dir != nil {
				g.entry.Dir.Close()
				g.entry.Dir = nil
			}
			r := hold(t, g, "true")
			for _, n := range g.nodes {
				if got := n.members(); !slices.Equal(got, []int{r.tool}) {
					t.Errorf("%s holds %v, want only %d", n.dir, got, r.tool)
				}
				if !slices.ContainsFunc(Mounts(), func(point string) bool { return paths.Within(n.dir, point) }) {
					t.Errorf("%s is under none of %v", n.dir, Mounts())
				}
			}
			if after := readText("/proc/self/cgroup"); after != before {
				t.Errorf("the caller moved from\n%sto\n%s", before, after)
			}
		})
	}
}

func TestAttachRefusesAStranger(t *testing.T) {
	r := hold(t, watchedGroup(t, everyLimit), "true")
	if err := watchedGroup(t, everyLimit).Attach(int(r.tree), os.Getpid()); err == nil {
		t.Error("attached a process that is not in the tree")
	}
}

// existingGroup is a Group whose cgroups can be used without Attach.
func existingGroup(t *testing.T, limits Limits) *Group {
	g := backedGroup(t, limits)
	if len(g.nodes) == 0 {
		t.Skip("missing: a cgroup that exists before Attach")
	}
	return g
}

func TestTakenNameIsRefused(t *testing.T) {
	g := existingGroup(t, everyLimit)
	if _, err := New(g.name, everyLimit, testParent()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	for _, path := range g.Paths() {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

func TestOccupiedParentIsLeftAlone(t *testing.T) {
	outer := existingGroup(t, Limits{Pids: 8})
	n := outer.nodes[0]
	if !n.v2 {
		t.Skip("missing: cgroup v2 controllers")
	}
	hold(t, outer, "true")
	if _, err := New("inner", Limits{Pids: 4}, n.dir); err == nil || !strings.Contains(err.Error(), "holds processes") {
		t.Errorf("got %v", err)
	}
	if kind := n.words("cgroup.type"); !slices.Equal(kind, []string{"domain"}) {
		t.Errorf("the parent became %v", kind)
	}
}

func TestRemoveClearsLeftovers(t *testing.T) {
	r := start(t, backedGroup(t, everyLimit), "(setsid sleep 600 &); echo ready; sleep 600")
	r.expect("ready")
	r.wantNoHit()
	for range 2 {
		if err := Remove(r.group.Paths()); err != nil {
			t.Fatal(err)
		}
	}
	r.wantExit(137)
	r.wantEmpty()
	wantGone(t, r.group.Paths())
}

func TestRemoveRefusesOtherPaths(t *testing.T) {
	g := backedGroup(t, Limits{Pids: 8})
	r := hold(t, g, "true")
	plain, link := filepath.Join(t.TempDir(), "sandboxd-plain"), filepath.Join(t.TempDir(), "sandboxd-link")
	other := filepath.Join(g.Paths()[0], "other")
	if err := errors.Join(os.Mkdir(plain, 0o755), os.Mkdir(other, 0o755), os.Symlink(g.Paths()[0], link)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{plain, link, other, other + "/..", "sandboxd-relative"} {
		if err := Remove([]string{path}); err == nil {
			t.Errorf("accepted %s", path)
		}
	}
	for _, path := range []string{plain, link, other} {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	r.release()
	r.wantExit(0)
}

func TestProbe(t *testing.T) {
	s := Probe(testParent())
	if s.Err != nil || (len(s.Watched) > 0) != (s.Advice != "") {
		t.Errorf("got %+v", s)
	}
	if want := wantMechanism(); want != "" && (s.Mechanism != want || s.Watched != nil) {
		t.Errorf("got %+v, want %s", s, want)
	}
	if s := Probe(t.TempDir()); s.Err == nil || s.Mechanism != "none" {
		t.Errorf("a plain directory gave %+v", s)
	}
}

func needSystemd(t *testing.T) {
	if wantMechanism() != "systemd" {
		t.Skip("missing: a systemd to test against (the VM has one)")
	}
}

func TestScopeKeepsTheCallersLimits(t *testing.T) {
	needSystemd(t)
	g := backedGroup(t, Limits{Pids: 8})
	r := hold(t, g, "true")
	unit, own := node{dir: filepath.Dir(g.Paths()[0])}, node{dir: g.scope.own}
	for _, file := range []string{"memory.max", "pids.max", "cpu.max"} {
		if got, want := unit.words(file), own.words(file); !slices.Equal(got, want) || slices.Contains(want, "max") {
			t.Errorf("%s is %v, and the caller's %v; want the same number", file, got, want)
		}
	}
	r.release()
	r.wantEmpty()
	if err := g.Close(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "systemd removes the scope", func() bool { return !unit.has(".") })
}

func TestScopeDiesWithTheSupervisor(t *testing.T) {
	needSystemd(t)
	r := hold(t, backedGroup(t, Limits{Pids: 8}), "true")
	r.group.scope.pipe.Close()
	r.wantExit(137)
}

func TestFailedScopeIsWatched(t *testing.T) {
	g := watchedGroup(t, Limits{Memory: 64 * mib})
	g.scope = &scope{bus: "unix:path=" + filepath.Join(t.TempDir(), "bus"), own: "/"}
	r := start(t, g, "$T hold 128")
	if !strings.Contains(g.Advice(), "systemd gave no scope") {
		t.Errorf("advice %q", g.Advice())
	}
	r.wantHit("memory", 64*mib, true)
	proc.Tree(os.Getpid()).Walk(func(pid int) {
		if strings.Contains(readText(proc.Path(pid, "cmdline")), "sandboxd-anchor") {
			t.Error("the anchor remains")
		}
	})
}

func TestParseHost(t *testing.T) {
	h := parseHost(`1 0 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw
2 1 0:2 /docker/a /sys/fs/cgroup/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct
3 1 0:3 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
an odd line - cgroup
4 1 0:4 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids
5 1 0:5 / /mnt/my\040groups rw - cgroup2  rw
`, "4:cpu,cpuacct:/docker/a/job\n3:memory:/docker/ab\n2:pids:/../outside\n0::/a:b\n")

	for key, want := range map[string]string{
		keyCPUs:    "/sys/fs/cgroup/cpu,cpuacct/job",
		keyCPUTime: "/sys/fs/cgroup/cpu,cpuacct/job",
		keyMemory:  "", // a sibling of what is mounted
		keyPids:    "", // outside the namespace
	} {
		m, ok := h.legacy(key)
		if got, _ := m.ownDir(); !ok || got != want {
			t.Errorf("%s: got %q, %v, want %q", key, got, ok, want)
		}
	}
	m, _ := h.unified()
	if got, err := m.ownDir(); got != "/mnt/my groups/a:b" {
		t.Errorf("v2: got %q, %v", got, err)
	}
}

func BenchmarkNewAndClose(b *testing.B) {
	for b.Loop() {
		if err := must(New("bench", everyLimit, testParent())).Close(); err != nil {
			b.Fatal(err)
		}
	}
}
