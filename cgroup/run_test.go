package cgroup

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/internal/base/proc"
)

// patience only turns a hang into a failure; no test depends on being fast.
const patience = 90 * time.Second

// wantMechanism is what the host is known to give. When it is set, a test that
// gets anything else fails instead of skipping.
func wantMechanism() string { return os.Getenv("SANDBOXD_TEST_MECHANISM") }

func testParent() string { return os.Getenv("SANDBOXD_TEST_CGROUP") }

type newGroup func(*testing.T, Limits) *Group

func backedGroup(t *testing.T, limits Limits) *Group {
	t.Helper()
	return groupUnder(t, limits, testParent())
}

func groupUnder(t *testing.T, limits Limits, parent string) *Group {
	t.Helper()
	g, err := New("test-"+rand.Text(), limits, parent)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := g.Close(); err != nil {
			t.Error(err)
		}
		wantGone(t, g.Paths())
	})
	if wantMechanism() == "" && len(g.Watched()) > 0 {
		t.Skip("missing: a writable cgroup")
	}
	return g
}

// watchedGroup is what New gives on a host with no cgroups.
func watchedGroup(t *testing.T, limits Limits) *Group {
	t.Helper()
	g := &Group{limits: limits}
	if err := g.nest(nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

func bothWays(t *testing.T, test func(*testing.T, newGroup)) {
	t.Run("cgroup", func(t *testing.T) { test(t, backedGroup) })
	// The VM makes a pass for each mechanism and user, and watching is the same in all.
	if wantMechanism() == "" || wantMechanism() == "v2" && os.Geteuid() != 0 {
		t.Run("watched", func(t *testing.T) { test(t, watchedGroup) })
	}
}

func wantGone(t *testing.T, paths []string) {
	t.Helper()
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s remains", path)
		}
	}
}

// run is a shell script held to a Group as the launcher would hold it.
type run struct {
	*testing.T
	group        *Group
	tree         proc.Tree
	tool         int
	stdin        io.Writer
	output, news *bufio.Reader
	hits         chan Hit
	stopWatching func()
}

// start runs script, in which $T is this binary, under Watch.
func start(t *testing.T, g *Group, script string) *run {
	t.Helper()
	r := hold(t, g, script)
	r.watch()
	r.release()
	return r
}

// hold starts and attaches the tool, and leaves it waiting for release.
func hold(t *testing.T, g *Group, script string) *run {
	t.Helper()
	pipe := func() (*os.File, *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { r.Close(); w.Close() })
		return r, w
	}
	lifeR, lifeW := pipe()
	newsR, newsW := pipe()
	outR, outW := pipe()
	_ = newsR.SetReadDeadline(time.Now().Add(patience))
	_ = outR.SetReadDeadline(time.Now().Add(patience))

	how, entry := "write", g.Entry().Files
	if g.Entry().Dir != nil {
		how, entry = "clone", []*os.File{g.Entry().Dir}
	}
	self := must(os.Executable())
	guardian := exec.Command(self, "guardian", how, strconv.Itoa(len(entry)), script)
	guardian.Env = append(os.Environ(), "T="+self, "GOMAXPROCS=2")
	guardian.Stdout, guardian.Stderr = outW, t.Output()
	guardian.ExtraFiles = append([]*os.File{lifeR, newsW}, entry...)
	r := &run{T: t, group: g, stdin: must(guardian.StdinPipe()), output: bufio.NewReader(outR), news: bufio.NewReader(newsR), hits: make(chan Hit, 16)}
	if err := guardian.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lifeW.Close(); _ = guardian.Wait() })
	newsW.Close()
	outW.Close()

	r.tree, r.tool = proc.Tree(guardian.Process.Pid), r.nextNumber()
	r.expect("held")
	if err := g.Attach(int(r.tree), r.tool); err != nil {
		t.Fatal(err)
	}
	want := wantMechanism()
	if want == "systemd" && g.scope == nil && v2Controllers(g.limits.keys()) == nil {
		want = "v2" // CPU time needs no controller, so root can nest anywhere
	}
	if want != "" && g.backing != nil && (g.mechanism() != want || g.Advice() != "") {
		t.Fatalf("mechanism %q, want %q: %s", g.mechanism(), want, g.Advice())
	}
	return r
}

func (r *run) release() { fmt.Fprintln(r.stdin) }

func (r *run) watch() {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { r.group.Watch(ctx, func(h Hit) { r.hits <- h }) })
	r.stopWatching = func() { cancel(); watching.Wait() }
	r.Cleanup(r.stopWatching)
}

func (r *run) nextNumber() (n int) {
	r.Helper()
	if _, err := fmt.Fscanln(r.news, &n); err != nil {
		r.Fatalf("no word from the guardian: %v", err)
	}
	return n
}

func (r *run) wantExit(want int) {
	r.Helper()
	if got := r.nextNumber(); got != want {
		r.Fatalf("exit status %d, want %d", got, want)
	}
}

// wantEmpty waits for the guardian to have reaped the whole tree.
func (r *run) wantEmpty() {
	r.Helper()
	if _, err := io.Copy(io.Discard, r.news); err != nil {
		r.Fatalf("the tree lives on: %v", err)
	}
}

func (r *run) expect(want string) {
	r.Helper()
	if got, err := r.output.ReadString('\n'); got != want+"\n" {
		r.Fatalf("output %q (%v), want %q", got, err, want)
	}
}

func (r *run) wantHit(key string, limit int64, fatal bool) {
	r.Helper()
	select {
	case h := <-r.hits:
		if h.Key != key || h.Limit != limit || h.Used < limit || h.Fatal != fatal {
			r.Fatalf("got %+v, want %s at %d, fatal %v", h, key, limit, fatal)
		}
	case <-time.After(patience):
		r.Fatalf("%s was never hit", key)
	}
}

// wantNoHit ends the watch, with its last check.
func (r *run) wantNoHit() {
	r.Helper()
	r.stopWatching()
	if len(r.hits) > 0 {
		r.Fatalf("unexpected %+v", <-r.hits)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
