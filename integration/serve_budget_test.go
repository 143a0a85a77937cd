package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// hoarder takes one kind of thing until it is refused, and prints how many it
// got. Its own limit never stops it, as it hands each batch to a child.
const hoarder = `import os, socket, sys, time
kind, port = sys.argv[1], int(sys.argv[2])
def connection():
    s = socket.create_connection(("127.0.0.1", port))
    s.sendall(b"a line of plain text\n")
    return s
def listener():
    s = socket.socket(socket.AF_UNIX)
    s.bind("%s/%d" % (os.environ["TMPDIR"], count))
    s.listen()
    return s
def datagram(): return socket.socket(type=socket.SOCK_DGRAM)
def terminal(): return os.fdopen(os.open("/dev/ptmx", os.O_RDWR))
def unconnected(): return socket.socket()
held, count = [], 0
try:
    while True:
        held.append(globals()[kind]())
        count += 1
        if len(held) == 200:
            if os.fork() == 0: time.sleep(600)
            held = []
except OSError:
    print(count, flush=True)
exec(sys.argv[3])
`

// limitDescriptors starts sandboxd with a low hard limit.
func (b *box) limitDescriptors(limit int) {
	b.wrap = append([]string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}, b.wrap...)
}

// hoarding returns a policy for the hoarder, and how to make a script that runs it and then more Python.
func (b *box) hoarding() (policy string, script func(kind, then string) string) {
	python := b.need("python3")
	m := b.mockTCP(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	program := b.write(b.work+"/hoard.py", hoarder)
	policy = fmt.Sprintf("network_policies: {a: {endpoints: [{host: 127.0.0.1, port: %s}], binaries: [{path: %q}]}}", m.port, python)
	return policy, func(kind, then string) string {
		return fmt.Sprintf("%s -B %s %s %s '%s'", python, program, kind, m.port, then)
	}
}

func TestRunAtItsBudgetStillHasItsFilesJudged(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.limitDescriptors(512)
	policy, script := b.hoarding()
	b.use("%s", policy)
	secret := b.write(b.outside+"/secret", "secret")
	for kind, atLeast := range map[string]int{"connection": 190, "listener": 380, "datagram": 125, "unconnected": 380, "terminal": 380} {
		r := b.run("-c", script(kind, fmt.Sprintf(`open("allowed", "w"); open(%q)`, secret)))
		r.blocked("limit", "descriptors", "")
		r.blocked("file", "read", secret)
		if got, _ := strconv.Atoi(strings.TrimSpace(r.Stdout)); got < atLeast || !r.RecordsComplete {
			t.Errorf("%s: want %d or more, and complete records; got %s", kind, atLeast, r)
		}
		b.must(os.Remove(b.work + "/allowed"))
	}
}

func TestClosedConnectionsGoBackToTheBudget(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.limitDescriptors(256)
	python := b.need("python3")
	m := b.mockTCP(mockGreet)
	b.allow(python, "127.0.0.1", m)
	b.run(python, "-Bc", `import socket, sys
for _ in range(500):
    socket.socket(type=socket.SOCK_DGRAM).close()
    socket.create_connection(("127.0.0.1", sys.argv[1]), 60).makefile().read()`, m.port).clean()
}

func TestKillEndsARunWhoseCallCannotBeJudged(t *testing.T) {
	t.Parallel()
	eachUser(t, func(b *box) {
		python := b.need("python3")
		// The kernel will not tell the broker the name of a path of over 4,096 bytes.
		// One name that is too long is an ordinary error.
		const script = `import os, sys
try:
    for _ in range(int(sys.argv[1])):
        os.makedirs("d" * 250, exist_ok=True)
        os.chdir("d" * 250)
    open("too long a name" * 20)
except OSError: pass
print("alive")`
		if r := b.run(python, "-Bc", script, "18").prints("alive\n"); r.RecordsComplete {
			b.Errorf("want incomplete records, got %s", r)
		}
		b.use("on_violation: kill")
		b.run(python, "-Bc", script, "2").clean().prints("alive\n")
		b.run(python, "-Bc", script, "18").ends(126, "policy_violation").prints("").blocked("limit", "unjudged", "")
	})
}

func TestKillHoldsWithManyConnectionsOpen(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.limitDescriptors(1024)
	python := b.need("python3")
	m := b.mockTCP(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	b.allow(python, "127.0.0.1", m)
	b.use("on_violation: kill")
	secret := b.write(b.outside+"/secret", "secret")
	r := b.run(python, "-Bc", `import socket, sys
held = [socket.create_connection(("127.0.0.1", sys.argv[1])) for _ in range(400)]
print("connected", flush=True)
try: open(sys.argv[2])
except OSError: print("alive")`, m.port, secret)
	r.ends(126, "policy_violation").prints("connected\n").blocked("file", "read", secret)
}

func TestGreedyRunsLeaveTheServerToOthers(t *testing.T) {
	t.Parallel()
	b := newBox(t, os.Geteuid())
	b.limitDescriptors(1024)
	policy, script := b.hoarding()
	s := b.serve("--max-runs", "7", "--max-queue", "1")
	s.define("greedy", policy)
	var greedy []func(string) streamLine
	for range 6 {
		next, _ := s.stream("greedy", script("connection", `while not os.path.exists("released"): time.sleep(0.05)`))
		next("stdout")
		greedy = append(greedy, next)
	}
	s.expect("GET /v1/health", "", http.StatusOK, `"ok"`)
	secret := b.write(b.outside+"/secret", "secret")
	r := s.sh("greedy", script("connection", "")+"; echo fine >note; cat note "+secret)
	r.blocked("file", "read", secret)
	if connections, _ := strconv.Atoi(strings.TrimSuffix(r.Stdout, "\nfine\n")); connections < 5 {
		t.Errorf("want some connections and a file, got %s", r)
	}
	s.release()
	for _, next := range greedy {
		s.result(string(next("result").Result)).blocked("limit", "descriptors", "")
	}
}

func TestHealthSaysWhenDescriptorsRunOut(t *testing.T) {
	b := newBox(t, os.Geteuid())
	s := b.serve()
	var usual unix.Rlimit
	b.must(unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_NOFILE, nil, &usual))
	b.must(unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 40, Max: usual.Max}, nil))
	s.expect("GET /v1/health", "", http.StatusServiceUnavailable, `"exhausted"`)
	b.must(unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_NOFILE, &usual, nil))
	s.expect("GET /v1/health", "", http.StatusOK, `"ok"`)
}
